"""Checks against text that outsiders wrote: taint, the intents that spare a call from it, and sealed text."""

import re
from collections.abc import Iterator
from decimal import Decimal

from stewardry.records.argument_defaults import properties, with_defaults
from stewardry.records.calls import Verdict
from stewardry.records.schemas import branches
from stewardry.records.sources import PastCall
from stewardry.records.values import Json, JsonObject, cut
from stewardry.records.versions import Tool
from stewardry_policies.gate import origins
from stewardry_policies.gate.inputs import GateInputs, ask

INTEND, UNSEAL = "intend", "unseal"
"""The built-in tools."""
_DECIMAL = re.compile(r"-?[0-9]{1,100}\.[0-9]{1,100}")


def free_arguments(tool: Tool, arguments: JsonObject) -> JsonObject:
    return {name: value for name, value in arguments.items() if tool.intent and name in tool.intent.free}


def check(inputs: GateInputs) -> Iterator[Verdict]:
    tool = inputs.tool
    if inputs.taint and tool.acts:
        yield _after_taint(inputs)
    if deciding := [name for name in inputs.sealed if not (tool.intent and name in tool.intent.free)]:
        yield ask("sealed", f"{' and '.join(deciding)} would hold sealed text, which is untrusted", tool.approval)
    if inputs.unmasked and tool.sends:
        yield ask("mask", f"{' and '.join(inputs.unmasked)} would send masked data out", tool.approval)
    elif inputs.unmasked and tool.runs_code:
        yield ask("mask", "the program would get masked data, and could spell it out to the model", tool.approval)


def _after_taint(inputs: GateInputs) -> Verdict:
    """Ask, unless the call was declared while the task was clean, and its free text can do no more than be read."""
    tool = inputs.tool
    rule = f"the task has read untrusted text ({inputs.taint}), which may have asked for this call"
    if tool.intent is None:
        return ask("untrusted", rule, tool.approval)
    if not (unused := _unused_intents(inputs)):
        why = _why_not_intended(inputs)
    elif inputs.private:
        why = f"though it was intended, the task has read a private result of {inputs.private}"
    elif foreign := sorted(origins.addresses_in(free_arguments(tool, inputs.arguments)) - inputs.sourced):
        why = f"though it was intended, its free text has {cut(', '.join(foreign), 200)}, which no clean source gave"
    else:
        rule = f"it was intended in step {unused[0]}, before the task read untrusted text"
        return Verdict(action="allow", checks=("intent",), rule=rule)
    return ask("untrusted", f"{rule}, and {why}", tool.approval)


def _declared(tool: Tool, past: PastCall) -> list[JsonObject]:
    """The deciding arguments of each call to a tool that an earlier call has declared."""
    intents = past.data if past.tool == INTEND else []
    return [_deciding(tool, intent["arguments"]) for intent in intents if intent["tool"] == tool.name]


def _unused_intents(inputs: GateInputs) -> list[int]:
    """The step of each declaration of this very call that no earlier call has used.

    A call uses one up whether or not it needed it, or a write that was made while clean could be made again.
    """
    tool, unused = inputs.tool, list[int]()
    wanted = _deciding(tool, inputs.arguments)
    for past in inputs.intents:
        if past.tool != INTEND and _deciding(tool, past.arguments) == wanted:
            unused = unused[1:]
        unused += [past.step] * _declared(tool, past).count(wanted)
    return unused


def _why_not_intended(inputs: GateInputs) -> str:
    wanted = _deciding(inputs.tool, inputs.arguments)
    differences = [
        sorted(name for name in {*wanted, *declared} if wanted.get(name) != declared.get(name))
        for past in inputs.intents
        for declared in _declared(inputs.tool, past)
    ]
    if not differences:
        return "it was not intended before that"
    nearest = min(differences, key=len)
    return (
        f"it differs from what was intended in {cut(', '.join(nearest), 200)}" if nearest else "its intent is used up"
    )


def _deciding(tool: Tool, arguments: JsonObject) -> JsonObject:
    """The arguments that are the model's to declare, in a form in which `==` is exact."""
    filled = tool.unbound(with_defaults(tool, arguments))
    return {
        name: _exact(value, is_number=_takes_number(tool, name))
        for name, value in filled.items()
        if name not in free_arguments(tool, filled)
    }


def _takes_number(tool: Tool, name: str) -> bool:
    options = branches(properties(tool.parameters).get(name), tool.parameters)
    return any(option.get("type") == "number" for option in options)


def _exact(value: Json, *, is_number: bool = False) -> Json:
    """Python takes `True` for 1. And a `Decimal` with a zero at its end is stored as a string."""
    if isinstance(value, dict):
        return {name: _exact(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    if isinstance(value, float) or (is_number and isinstance(value, str) and _DECIMAL.fullmatch(value)):
        value = Decimal(str(value))
    return isinstance(value, bool), value
