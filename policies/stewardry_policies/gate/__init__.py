"""The verdict on a call. Each check gives its own, and the strictest stands, so a check can only ever tighten."""

from collections.abc import Callable, Iterator

from stewardry.config.policy import Mode
from stewardry.records.calls import Verdict
from stewardry.records.versions import AgentVersion, Tool
from stewardry_policies import voting
from stewardry_policies.cel.errors import Unevaluable
from stewardry_policies.gate import access, earlier_writes, grounding, rules, untrusted_text
from stewardry_policies.gate.inputs import GateInputs, RuleVariables, ask, deny


def _risk(inputs: GateInputs) -> Iterator[Verdict]:
    tool = inputs.tool
    rule = f"{tool.name} has the risk {tool.risk}" + (f" (effect: {tool.effect})" if tool.effect else "")
    yield (
        ask("risk", rule, tool.approval)
        if tool.risk == "high"
        else Verdict(action="allow", checks=("risk",), rule=rule)
    )


def _mode(inputs: GateInputs) -> Iterator[Verdict]:
    tool = inputs.tool
    mode, whose = (tool.mode, "the tool's") if tool.mode else (inputs.mode, "the agent's")
    if tool.writes and mode == "shadow":
        rule = f"{whose} mode is shadow, so writes are recorded and not run"
        yield Verdict(action="shadow", checks=("mode",), rule=rule)
    if tool.writes and mode == "guarded":
        yield ask("mode", f"{whose} mode is guarded, so every write asks", tool.approval)


def _call_cap(inputs: GateInputs) -> Iterator[Verdict]:
    cap = inputs.tool.max_calls
    if cap is not None and inputs.made_before >= cap:
        yield deny("max_calls", f"a task may call {inputs.tool.name} at most {cap} times (max_calls)")


def _required(inputs: GateInputs) -> Iterator[Verdict]:
    for required in inputs.missing:
        first = required.tool + (f" with the same {' and '.join(required.same)}" if required.same else "")
        rule = f"{inputs.tool.name} requires a successful call to {first} before it"
        yield deny("requires", rule, f"Call {first} first.")


def _planned(inputs: GateInputs) -> Iterator[Verdict]:
    if inputs.plan == "none":
        yield deny("strategy", "there is no plan", "Call set_plan first.")
    if inputs.plan == "stale" and (inputs.tool.writes or inputs.tool.subagent):
        yield deny(
            "strategy", "a call has failed or been refused since the plan was made", "Call set_plan again first."
        )


_CHECKS: list[Callable[[GateInputs], Iterator[Verdict]]] = [
    access.check,
    _planned,
    _call_cap,
    _required,
    grounding.check,
    rules.check,
    earlier_writes.check,
    untrusted_text.check,
    earlier_writes.repeats,
    earlier_writes.lost,
    _risk,
    _mode,
]
_STRICTNESS = ["allow", "confirm", "ask", "shadow", "deny", "handover"]


def findings(inputs: GateInputs) -> list[Verdict]:
    """The verdicts of all the checks that have something to say about a call."""
    return [verdict for check in _CHECKS for verdict in check(inputs)]


def strictest(*verdicts: Verdict) -> Verdict:
    """The strictest of the verdicts, or the first of those that are equally strict.

    If that one asks, the result needs all that any of the asking verdicts needs, and has the first one's timers.
    """
    winner = max(verdicts, key=lambda verdict: _STRICTNESS.index(verdict.action))
    if not winner.asks:
        return winner
    asking = [verdict for verdict in verdicts if verdict.asks]
    return Verdict(
        action=winner.action,
        rule="; ".join(dict.fromkeys(verdict.rule for verdict in asking)),
        checks=tuple(dict.fromkeys(check for verdict in asking for check in verdict.checks)),
        needs=voting.together([verdict.needs for verdict in asking if verdict.needs]),
        terms=asking[0].terms,
    )


def judge(inputs: GateInputs) -> Verdict:
    return strictest(*findings(inputs))


def at_least(tool: Tool, mode: Mode) -> Verdict:
    """The mildest verdict that a call to this tool can get."""
    inputs = GateInputs(tool=tool, mode=mode)
    return strictest(*_risk(inputs), *_mode(inputs))


def is_offered(tool: Tool, variables: RuleVariables, *, granted: bool) -> bool:
    """Whether any call to a tool could be allowed for a task, as far as that depends on its phase and its user."""
    try:
        access.bound_arguments(tool, variables)
    except Unevaluable:
        return False
    return (granted or not access.unavailable(tool, variables.phase)) and not rules.deny_every_call(tool, variables)


def may_ask(tool: Tool, version: AgentVersion) -> bool:
    """Whether a call to this tool can be expected to go to a person."""
    if (mildest := at_least(tool, version.mode)).action != "allow":
        return mildest.asks
    taintable = tool.acts and (version.seals or any(other.untrusted for other in version.tools.values()))
    taintable = taintable or ((tool.sends or tool.runs_code) and bool(version.policy.mask.kinds))
    return taintable or bool(tool.once_per) or any(applied.rule.then in ("ask", "confirm") for applied in tool.rules)
