"""The verdict on a call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from stewardry.agents import Mode
from stewardry.calls import Verdict
from stewardry.versions import Tool


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """The facts that the gate sees."""

    tool: Tool
    mode: Mode
    reported_in: int | None = None
    """The step in which this same write got an MCP error."""
    made_before: int = 0
    """How many calls to this tool the task has made."""


def _risk(proposal: Proposal) -> Verdict:
    action: Literal["ask", "allow"] = "ask" if proposal.tool.risk == "high" else "allow"
    return Verdict(action=action, rule=f"{proposal.tool.name} has the risk {proposal.tool.risk}")


def _mode(proposal: Proposal) -> Verdict | None:
    if not proposal.tool.writes or proposal.mode == "auto":
        return None
    if proposal.mode == "shadow":
        return Verdict(action="shadow", rule="the agent's mode is shadow, so writes are recorded and not run")
    return Verdict(action="ask", rule="the agent's mode is guarded, so every write asks")


def _reported_before(proposal: Proposal) -> Verdict | None:
    if proposal.reported_in is None or proposal.tool.errors == "final":
        return None
    rule = f"the same write got an error in step {proposal.reported_in}, which does not prove that it changed nothing"
    return Verdict(action="ask", rule=rule)


def _call_cap(proposal: Proposal) -> Verdict | None:
    cap = proposal.tool.max_calls
    if cap is None or proposal.made_before < cap:
        return None
    return Verdict(action="deny", rule=f"a task may call {proposal.tool.name} at most {cap} times (max_calls)")


_CHECKS: list[Callable[[Proposal], Verdict | None]] = [_call_cap, _reported_before, _risk, _mode]
_STRICTNESS = ["allow", "ask", "shadow", "deny"]


def strictest(*verdicts: Verdict) -> Verdict:
    """Of equally strict ones, the first."""
    return max(verdicts, key=lambda verdict: _STRICTNESS.index(verdict.action))


def judge(proposal: Proposal) -> Verdict:
    """The strictest verdict of any check, so that a check can only ever tighten."""
    return strictest(*(verdict for check in _CHECKS if (verdict := check(proposal))))


def may_ask(tool: Tool, mode: Mode) -> bool:
    """Whether a call to this tool can be expected to go to a person."""
    return judge(Proposal(tool=tool, mode=mode)).action == "ask"
