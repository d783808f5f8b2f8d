"""The verdict on a call. Each check gives its own, and the strictest stands, so a check can only ever tighten."""

from collections.abc import Callable, Iterator

from stewardry.config.policy import Mode
from stewardry.records.calls import Verdict
from stewardry.records.versions import AgentVersion, Tool
from stewardry_policies import voting
from stewardry_policies.gate import access, earlier_writes, grounding, rules
from stewardry_policies.gate.inputs import GateInputs, ask, deny


def _risk(proposal: GateInputs) -> Iterator[Verdict]:
    tool = proposal.tool
    rule = f"{tool.name} has the risk {tool.risk}" + (f" (effect: {tool.effect})" if tool.effect else "")
    yield (
        ask("risk", rule, tool.approval)
        if tool.risk == "high"
        else Verdict(action="allow", checks=("risk",), rule=rule)
    )


def _mode(proposal: GateInputs) -> Iterator[Verdict]:
    tool = proposal.tool
    mode, whose = (tool.mode, "the tool's") if tool.mode else (proposal.mode, "the agent's")
    if tool.writes and mode == "shadow":
        rule = f"{whose} mode is shadow, so writes are recorded and not run"
        yield Verdict(action="shadow", checks=("mode",), rule=rule)
    if tool.writes and mode == "guarded":
        yield ask("mode", f"{whose} mode is guarded, so every write asks", tool.approval)


def _taint(proposal: GateInputs) -> Iterator[Verdict]:
    if proposal.taint and proposal.tool.acts:
        rule = f"the task has read untrusted text ({proposal.taint}), which may have asked for this call"
        yield ask("untrusted", rule, proposal.tool.approval)


def _call_cap(proposal: GateInputs) -> Iterator[Verdict]:
    cap = proposal.tool.max_calls
    if cap is not None and proposal.made_before >= cap:
        yield deny("max_calls", f"a task may call {proposal.tool.name} at most {cap} times (max_calls)")


def _required(proposal: GateInputs) -> Iterator[Verdict]:
    for required in proposal.missing:
        first = required.tool + (f" with the same {' and '.join(required.same)}" if required.same else "")
        rule = f"{proposal.tool.name} requires a successful call to {first} before it"
        yield deny("requires", rule, f"Call {first} first.")


def _planned(proposal: GateInputs) -> Iterator[Verdict]:
    if proposal.plan == "none":
        yield deny("strategy", "there is no plan", "Call set_plan first.")
    if proposal.plan == "stale" and (proposal.tool.writes or proposal.tool.subagent):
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
    _taint,
    earlier_writes.repeats,
    earlier_writes.lost,
    _risk,
    _mode,
]
_STRICTNESS = ["allow", "confirm", "ask", "shadow", "deny", "handover"]


def findings(proposal: GateInputs) -> list[Verdict]:
    return [verdict for check in _CHECKS for verdict in check(proposal)]


def strictest(*verdicts: Verdict) -> Verdict:
    """Of equally strict ones, the first. If it asks, then all that any of them asks for, on the first one's timers."""
    verdict = max(verdicts, key=lambda each: _STRICTNESS.index(each.action))
    if not verdict.asks:
        return verdict
    asking = [each for each in verdicts if each.asks]
    return Verdict(
        action=verdict.action,
        rule="; ".join(dict.fromkeys(each.rule for each in asking)),
        checks=tuple(dict.fromkeys(check for each in asking for check in each.checks)),
        needs=voting.together([each.needs for each in asking if each.needs]),
        terms=asking[0].terms,
    )


def judge(proposal: GateInputs) -> Verdict:
    return strictest(*findings(proposal))


def at_least(tool: Tool, mode: Mode) -> Verdict:
    """The mildest verdict that a call to this tool can get."""
    proposal = GateInputs(tool=tool, mode=mode)
    return strictest(*_risk(proposal), *_mode(proposal))


def may_ask(tool: Tool, version: AgentVersion) -> bool:
    """Whether a call to this tool can be expected to go to a person."""
    if (mildest := at_least(tool, version.mode)).action != "allow":
        return mildest.asks
    taintable = tool.acts and any(other.untrusted for other in version.tools.values())
    return taintable or bool(tool.once_per) or any(each.rule.then in ("ask", "confirm") for each in tool.rules)
