"""What is wrong with a policy, found before any task runs under it. A guard with a typo in it guards nothing."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import get_args

from stewardry.config.policy import (
    SCOPES,
    CheckRecovery,
    Compensation,
    ImpactTool,
    Mode,
    Policy,
    Precheck,
    Risk,
    Rule,
    ToolPolicy,
    argument,
)
from stewardry.config.triggers import Trigger
from stewardry.config.validation import suggest
from stewardry.records.values import cut
from stewardry.records.versions import Tool
from stewardry_policies import facts, filters, masking
from stewardry_policies.cel import expressions
from stewardry_policies.gate import earlier_writes, grounding, rules
from stewardry_policies.gate.untrusted_text import INTEND, UNSEAL
from stewardry_policies.lint.summaries import some_of
from stewardry_policies.tool_policy import PLACEHOLDER, ToolSpec, implied_risk, matches

_FOR_WRITES = ("once_per", "precheck", "undo", "mode")


def mistakes(
    policy: Policy,
    listed: Mapping[str, ToolSpec],
    permitted: Mapping[str, Tool],
    *,
    partial: bool = False,
    triggers: Mapping[str, Trigger] | None = None,
) -> list[str]:
    """Every error in a policy, each as a sentence.

    With `partial`, some tools are not known yet, so only the errors that do not depend on the tools are found.
    """
    linter = _Linter(policy, listed, permitted, triggers or {})
    return list(dict.fromkeys([*linter.patterns(), *(() if partial else linter.read())]))


def _arguments(tool: Tool | ToolSpec) -> list[str]:
    return list(tool.parameters.get("properties", {}))


def _remedy(name: str, known: Collection[str], what: str) -> str:
    return suggest(name, known) or (f"the {what} are {cut(', '.join(known), 500)}" if known else f"there are no {what}")


def _unknown_arguments(where: str, names: Iterable[str], tool: Tool) -> Iterator[str]:
    for name in names:
        if name not in (known := _arguments(tool)):
            yield f"{where} has {name}, which is not an argument of {tool.name}; {_remedy(name, known, 'arguments')}"


class _Linter:
    def __init__(
        self,
        policy: Policy,
        listed: Mapping[str, ToolSpec],
        permitted: Mapping[str, Tool],
        triggers: Mapping[str, Trigger],
    ) -> None:
        self._policy, self._listed, self._tools, self._triggers = policy, listed, permitted, triggers
        lifts = [*(trigger.facts for trigger in triggers.values()), *(tool.facts for tool in permitted.values())]
        self._facts = {name: lift.key is None for definitions in lifts for name, lift in definitions.items()}

    def read(self) -> Iterator[str]:
        policy = self._policy
        for key, tool_policy in policy.tools.items():
            yield from self._entry(key, tool_policy)
        for tool in self._tools.values():
            yield from self._terms(f"policy.tools.{tool.name}", tool)
            yield from self._guards(f"policy.tools.{tool.name}", tool)
        for number, rule in enumerate(policy.rules):
            yield from self._rule(f"policy.rules[{number}]", rule)
        for name, trigger in self._triggers.items():
            if (fact := trigger.match_fact) and fact not in self._facts:
                remedy = _remedy(fact, self._facts, "facts")
                yield f"triggers.{name}.match_fact is {fact}, which nothing gives; {remedy}"
            for fact in (fact for fact, lift in trigger.facts.items() if self._facts[fact] != (lift.key is None)):
                yield f"triggers.{name}.facts.{fact} is lifted both with a key and without; choose one"
        for name, phase in policy.phases.items():
            where = f"policy.phases.{name}"
            yield from self._unknown_tools(f"{where}.tools", phase.tools, patterns=True)
            yield from self._expression(f"{where}.when", phase.when, rules.FOR_TASK, condition=True)
            for other in (other for other in phase.next if other not in policy.phases):
                yield f"{where}.next has {other}, which is not a phase; {_remedy(other, policy.phases, 'phases')}"
        yield from self._unknown_tools(
            "policy.grounded_answer", grounding.tools_of(policy.grounded_answer or (), self._tools)
        )

    def patterns(self) -> Iterator[str]:
        for side, side_filters in self._policy.filters:
            faults = ((number, filters.fault(text_filter.match)) for number, text_filter in enumerate(side_filters))
            yield from (f"policy.filters.{side}[{number}].match {fault}" for number, fault in faults if fault)
        for region in (region for region in self._policy.mask.regions if not masking.known_region(region)):
            yield f"policy.mask.regions has {region}, which is not a country's code in capitals, such as GB"

    def _entry(self, key: str, tool_policy: ToolPolicy) -> Iterator[str]:
        if key in self._listed:
            return
        if not any(wildcard in key for wildcard in "*?["):
            remedy = _remedy(key, self._listed, "tools") if self._listed else "add its source under tools"
            yield f"policy.tools.{key} matches no tool; {remedy}"
            return
        known = {name for tool in self._listed.values() if matches(tool.name, [key]) for name in _arguments(tool)}
        for name in (name for name in tool_policy.bind or () if name not in known):
            remedy = _remedy(name, known, "arguments")
            yield f"policy.tools.{key}.bind has {name}, which none of those tools takes; {remedy}"

    def _terms(self, where: str, tool: Tool) -> Iterator[str]:
        exact, arguments = self._policy.tools.get(tool.name, ToolPolicy()), _arguments(tool)
        if isinstance(tool.recovery, CheckRecovery):
            yield from self._not_a_read(f"{where}.recovery.check", tool.recovery.check)
        if isinstance(tool.impact, ImpactTool):
            yield from self._not_a_read(f"{where}.impact.tool", tool.impact.tool)
            if tool.impact.tool in self._tools and self._tools[tool.impact.tool].sends:
                yield f"{where}.impact.tool has sends: true, and would send the arguments before anyone approves them"
        for name in PLACEHOLDER.findall(tool.impact) if isinstance(tool.impact, str) else ():
            if arguments and name not in arguments:
                remedy = _remedy(name, arguments, "arguments")
                yield f"{where}.impact has {{{name}}}, which is not an argument of the tool; {remedy}"
        if tool.writes and exact.cache:
            yield f"{where}.cache is for reads, and this tool writes; remove it"
        for key in (key for key in _FOR_WRITES if not tool.writes and getattr(exact, key)):
            yield f"{where}.{key} is for writes, and this tool has the risk read; remove it"
        if tool.subagent and tool.subagent.delegate and not tool.writes:
            yield f"{where}.risk cannot be read, since a delegate acts under its own policy; the lowest is write"
        if tool.subagent and (tool.once_per or tool.precheck or tool.undo or earlier_writes.looks_back(tool)):
            yield f"{where} is a sub-agent, so once_per, precheck, undo and totals cannot hold; set them on its tools"
        if tool.effect and not tool.writes:
            yield f"{where}.risk cannot be read, since the tool has the effect {tool.effect}; the lowest is write"
        if tool.key_argument and tool.key_argument not in arguments:
            remedy = _remedy(tool.key_argument, arguments, "arguments")
            yield f"{where}.key_argument {tool.key_argument} is not an argument of the tool; {remedy}"

    def _guards(self, where: str, tool: Tool) -> Iterator[str]:
        yield from _unknown_arguments(f"{where}.bind", tool.bind, tool)
        yield from _unknown_arguments(f"{where}.grounded", tool.grounded, tool)
        yield from _unknown_arguments(f"{where}.once_per", map(argument, tool.once_per), tool)
        if intent := self._policy.tools.get(tool.name, ToolPolicy()).intent:
            yield from _unknown_arguments(f"{where}.intent.free", intent.free, tool)
        for builtin in (name for name, used in [(INTEND, tool.intent), (UNSEAL, tool.sealed)] if used):
            if builtin in self._tools:
                yield f"{where} needs the built-in tool {builtin}, and one of the agent's own has that name; rename it"
        for name, source in tool.bind.items():
            yield from self._expression(f"{where}.bind.{name}", source, ("user", "input", "tenant"))
        for name, sources in tool.grounded.items():
            yield from self._unknown_tools(f"{where}.grounded.{name}", grounding.tools_of(sources, self._tools))
        for name, lift in tool.facts.items():
            yield from self._expression(f"{where}.facts.{name}", lift.value, facts.FOR_VALUE)
            yield from self._expression(f"{where}.facts.{name}.key", lift.key, facts.FOR_KEY, [tool])
            if self._facts[name] != (lift.key is None):
                yield f"{where}.facts.{name} is lifted both with a key and without; choose one"
        for required in tool.requires:
            yield from self._unknown_tools(f"{where}.requires", [required.tool])
            if required.tool == tool.name:
                yield f"{where}.requires names the tool itself, so it could never run"
            for either_tool in filter(None, [tool, self._tools.get(required.tool)]):
                yield from _unknown_arguments(f"{where}.requires.same", required.same, either_tool)
        if tool.precheck:
            yield from self._not_a_read(f"{where}.precheck.tool", tool.precheck.tool)
            yield from self._call(f"{where}.precheck", tool, tool.precheck, ("args", *rules.FOR_TASK))
            variables = ("result", "args", *rules.FOR_TASK)
            yield from self._expression(
                f"{where}.precheck.holds", tool.precheck.holds, variables, [tool], condition=True
            )
        if tool.undo:
            yield from self._unknown_tools(f"{where}.undo", [tool.undo.tool])
            yield from self._call(f"{where}.undo", tool, tool.undo, ("args", "result", "user"))
            if tool.undo.tool in self._tools and not self._tools[tool.undo.tool].writes:
                yield f"{where}.undo names {tool.undo.tool}, which is a read, so it can undo nothing"

    def _call(self, where: str, tool: Tool, call: Precheck | Compensation, variables: Sequence[str]) -> Iterator[str]:
        """The mistakes in a precheck or a compensation: a call that the runtime makes on behalf of another."""
        for name, source in (call.arguments or {}).items():
            yield from self._expression(f"{where}.arguments.{name}", source, variables, [tool])
        if called := self._tools.get(call.tool):
            yield from _unknown_arguments(f"{where}.arguments", call.arguments or (), called)
            supplied = [*(_arguments(tool) if call.arguments is None else call.arguments), *called.hidden]
            for name in (name for name in called.parameters.get("required", []) if name not in supplied):
                yield f"{where} gives {called.name} no {name}, which it requires; set it under arguments"

    def _rule(self, where: str, rule: Rule) -> Iterator[str]:
        yield from self._unknown_tools(f"{where}.tool", rule.tool, patterns=True)
        tools = [tool for name, tool in self._tools.items() if matches(name, rule.tool)]
        if rule.over is not None:
            if tools and not (tools := [tool for tool in tools if tool.writes]):
                yield f"{where}.over adds up writes, and its tools only read; use max_calls for those"
            for tool in tools:
                summed = [argument(rule.sum).split(".")[0]] if rule.sum else []
                keys = [argument(name) for name in rule.per if name not in SCOPES]
                yield from _unknown_arguments(f"{where}.sum", summed, tool)
                yield from (
                    f"{mistake} (or task, user or day)" for mistake in _unknown_arguments(f"{where}.per", keys, tool)
                )
        variables = rules.FOR_CALL if rule.tool else rules.FOR_TASK
        yield from self._expression(f"{where}.when", rule.when, variables, tools, condition=True)

    def _expression(
        self,
        where: str,
        source: str | None,
        variables: Sequence[str],
        tools: Sequence[Tool] = (),
        *,
        condition: bool = False,
    ) -> Iterator[str]:
        if source is None:
            return
        if fault := expressions.fault(source, variables, condition=condition):
            yield f"{where} {fault}"
            return
        for name in (name for name in expressions.fields(source, "facts") if name not in self._facts):
            yield f"{where} has facts.{name}, which no tool's facts give; {_remedy(name, self._facts, 'facts')}"
        for variable, known in (("phase", self._policy.phases), ("tool", self._tools)):
            for name in (text[1:-1] for text in expressions.literals(source, variable) if text[1:-1] not in known):
                yield f"{where} compares {variable} with {name}; {_remedy(name, known, f'{variable}s')}"
        for name, tested in expressions.fields(source, "args").items():
            yield from _never_equal(where, source, name, tools)
            lacking = [tool for tool in tools if name not in _arguments(tool) and not _takes_any(tool)]
            if lacking and len(lacking) == len(tools):
                yield from _unknown_arguments(where, [name], lacking[0])
            elif lacking and not tested and "tool" not in source:
                yield f"{where} would deny every call to {lacking[0].name}, which has no {name}; test has(args.{name})"

    def _unknown_tools(self, where: str, names: Iterable[str], *, patterns: bool = False) -> Iterator[str]:
        for name in names:
            if name not in self._tools and not (patterns and any(matches(tool, [name]) for tool in self._tools)):
                remedy = "give it a risk" if name in self._listed else _remedy(name, self._tools, "tools")
                yield f"{where} has {name}, which matches no tool of this agent; {remedy}"

    def _not_a_read(self, where: str, name: str) -> Iterator[str]:
        reads = [tool.name for tool in self._tools.values() if not (tool.writes or tool.subagent or tool.sleeps)]
        if name not in reads:
            yield f"{where} names {name}, which is not a read tool; {suggest(name, reads) or 'give it the risk read'}"


def about_arguments(where: str, source: str, tool: Tool) -> Iterator[str]:
    """The mistakes that would keep a condition on one tool's arguments from ever holding."""
    for name in expressions.fields(source, "args"):
        yield from _never_equal(where, source, name, [tool])
        yield from () if _takes_any(tool) else _unknown_arguments(where, [name], tool)


def _never_equal(where: str, source: str, name: str, tools: Sequence[Tool]) -> Iterator[str]:
    """Find comparisons of an argument with a literal of another type.

    Unlike types cannot be compared, so such a rule would deny every call.
    """
    schemas = (tool.parameters.get("properties", {}).get(name) for tool in tools)
    types = {str(schema.get("type")).replace("integer", "number") for schema in schemas if isinstance(schema, dict)}
    for literal in expressions.literals(source, f"args.{name}"):
        kind = "string" if literal[0] in "'\"" else "boolean" if literal[0] in "tf" else "number"
        if len(types) == 1 and types <= {"string", "number", "boolean"} - {kind}:
            yield f"{where} compares args.{name}, which is a {next(iter(types))}, with the {kind} {literal}"


def _takes_any(tool: Tool) -> bool:
    return bool(tool.parameters.get("additionalProperties", not _arguments(tool)))


def cautions(
    policy: Policy, mode: Mode, listed: Mapping[str, ToolSpec], permitted: Mapping[str, Tool]
) -> Iterator[str]:
    """Warnings about settings that are allowed, but are more often a mistake than meant."""
    for name, tool in permitted.items():
        if tool.recovery == "key" and not tool.key_argument and not listed[name].gets_key:
            yield f"{name} has recovery: key but takes no ToolContext, so it never sees the key. Can it run twice?"
        implied = implied_risk(listed[name], policy) or "read"
        if get_args(Risk).index(tool.risk) < get_args(Risk).index(implied):
            why = f"has the effect {tool.effect}, so it " if tool.effect else ""
            yield f"{name} {why}would have the risk {implied}. This file lowers that to {tool.risk}."
        if tool.writes and mode == "shadow" and tool.mode not in (None, "shadow"):
            yield f"{name} has the mode {tool.mode}, so its writes are really sent, though the agent is in shadow."
        yield from _about_outsiders(tool)
    if unused := [name for name, tool in permitted.items() if tool.phases == [] and not tool.withheld]:
        subject = "each of " * (len(unused) > 1) + some_of(unused)
        yield f"{subject} is in no phase, so it is never offered. If that is meant, set withheld: true."
    reached = {other for phase in policy.phases.values() for other in phase.next}
    for name in (name for name in list(policy.phases)[1:] if name not in reached):
        yield f"No phase has {name} as its next, so no task can enter it."


def _about_outsiders(tool: Tool) -> Iterator[str]:
    name = tool.name
    if (tool.untrusted or tool.sealed is True) and tool.facts:
        yield f"{name} is untrusted and gives facts. Lift only fields that an outsider cannot write."
    if tool.untrusted and tool.sealed:
        yield f"{name} is untrusted, so it taints though it has sealed fields. If those are all, set untrusted: false."
    for free in tool.intent.free if tool.intent else ():
        described = tool.parameters.get("properties", {}).get(free)
        if isinstance(described, dict) and described.get("type") in ("number", "integer", "boolean"):
            yield f"{name} has {free} as a free argument, so a hijacked model chooses it, though it is no mere wording."
