"""Which tools a task has, and which rows: withheld tools, phases, and arguments bound to the user."""

import re
from collections.abc import Iterator, Mapping

from stewardry.config.policy import Phase
from stewardry.records.argument_defaults import with_defaults
from stewardry.records.calls import Verdict
from stewardry.records.values import Json, JsonObject, as_text
from stewardry.records.versions import Tool
from stewardry_policies.cel import expressions
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate.inputs import GateInputs, RuleVariables, deny


def check(inputs: GateInputs) -> Iterator[Verdict]:
    """Deny a call to a tool that the task does not have, or one that changes an argument bound to the user."""
    tool = inputs.tool
    if not inputs.granted and (refusal := unavailable(tool, inputs.variables.phase)):
        yield refusal
    try:
        bound = bound_arguments(tool, inputs.variables)
    except Unevaluable as error:
        yield unbindable(tool, error)
        return
    for name, value in bound.items():
        if name not in inputs.arguments or not _equals_bound(tool, name, inputs.arguments[name], value):
            yield deny("bind", f"{name} is bound to {tool.bind[name]}, and cannot be changed")


def _equals_bound(tool: Tool, name: str, argument: Json, bound: Json) -> bool:
    """Whether an argument still has the value that it is bound to.

    The tool's schema may have turned "7" into 7 or 80 into 80.0, and filled in an object's defaults.
    """
    argument, bound = (with_defaults(tool, {name: value})[name] for value in (argument, bound))
    return as_text(argument) == as_text(bound) or bool(argument == bound)


def unavailable(tool: Tool, phase: str | None) -> Verdict | None:
    """The denial of a tool that is withheld or outside the phase, for a task without a grant. Otherwise None."""
    if tool.withheld:
        return deny("withheld", f"{tool.name} is withheld", "If you need it, escalate: a person can grant it.")
    if tool.phases is not None and phase is not None and phase not in tool.phases:
        hint = f"It belongs to {' and '.join(tool.phases)}." if tool.phases else None
        return deny("phases", f"the phase {phase} does not have {tool.name}", hint)
    return None


def bound_arguments(tool: Tool, variables: RuleVariables) -> JsonObject:
    """The values of a tool's bound arguments, filled from the task's user, input and tenant.

    Raises `Unevaluable`, also for an empty value, which many tools would take to mean every row.
    """
    bound = expressions.values(tool.bind, variables.for_bind)
    if empty := [name for name, value in bound.items() if value in (None, "", [], {})]:
        raise Unevaluable(f"{tool.bind[empty[0]]} is empty")
    return bound


def unbindable(tool: Tool, error: Unevaluable) -> Verdict:
    words = {word for expression in tool.bind.values() for word in re.findall(r"(?<![\w.])\w+", expression)}
    source = next((name for name in ("input", "tenant") if name in words), "user")
    return deny("bind", f"{', '.join(tool.bind)} of {tool.name} cannot be filled from this task's {source}: {error}")


def move(phases: Mapping[str, Phase], variables: RuleVariables, to: str) -> Verdict:
    """The verdict on the model's request to enter the phase `to`."""
    allowed = phases[variables.phase or ""].next
    if to not in allowed:
        hint = f"From here you can go to {' or '.join(allowed)}." if allowed else "This phase is the last."
        return deny("phases", f"the phase {variables.phase} does not lead to {to}", hint)
    condition = phases[to].when
    try:
        if condition and not expressions.holds(condition, variables.for_cel):
            return deny("phases", f"the phase {to} can be entered only when {condition}")
    except Unevaluable as error:
        return deny("phases", f"the phase {to} can be entered only when {condition}, and {error}")
    return Verdict(action="allow", checks=("phases",), rule=f"the phase {variables.phase} leads to {to}")
