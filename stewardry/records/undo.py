"""Which of a task's writes can be undone, and by whom."""

from collections.abc import Mapping
from typing import TypeGuard

from pydantic import Field

from stewardry.errors import Refused
from stewardry.records import voters
from stewardry.records.ballots import Ballot
from stewardry.records.signals import Roles, Signed
from stewardry.records.values import Json, JsonObject, Record
from stewardry.records.versions import AgentVersion, Tool


class SentWrite(Record):
    step: int
    tool: str
    arguments: JsonObject
    idempotency_key: str
    landed: bool
    """False if its outcome is unknown."""
    reported: bool = False
    """It got an MCP error, which proves that nothing changed only if the tool has `errors: final`."""
    result: Json = None


class Reversal(Record):
    """What an undo does about one write: it has either a `compensation` or an `obstacle`."""

    step: int
    tool: str
    arguments: JsonObject
    compensation: str | None = None
    obstacle: str | None = None
    idempotency_key: str | None = None
    takes: str | None = None
    """Who must agree to its compensation because of what the write itself took, in words."""
    asks: bool = False
    """The undo's starter is not enough for that, so the undo will ask for approval."""


class Undo(Record):
    task: str | None
    """The task that runs the compensations. None if there are none to run."""
    writes: list[Reversal]
    """The latest first."""
    refusal: str | None = None
    """In a dry run: why this person cannot start it."""
    roles: tuple[str, ...] = ()
    """All that `takes` names."""


class UndoStarter(Signed):
    """Who starts an undo through `Client`."""

    roles: Roles = Field(default_factory=list)
    signed: bool = False
    """The cockpit vouches for them."""


def takes_approval(took: Ballot | None, signed: bool) -> TypeGuard[Ballot]:
    """Whether undoing a write takes more than starting the undo. `signed`: the task demands signatures."""
    return took is not None and (signed or any(each.roles or each.quorum > 1 for each in took.needs.demands))


def suffices(starter: UndoStarter | None, took: Ballot, signed: bool) -> bool:
    """Whether the starter could have approved the write alone."""
    if starter is None or (signed and not starter.signed):
        return False
    vote = voters.vote_of(took, starter.by, starter.roles)
    return not voters.unmet(took.model_copy(update={"votes": (vote,)}))


def preview(
    writes: list[Reversal],
    took: Mapping[str, Ballot | None],
    version: AgentVersion | None,
    starter: UndoStarter,
    signed: bool,
) -> Undo:
    """What an undo by this person would do. `took` has what each write's approval demanded, by idempotency key.

    They may start it if they could have voted for one of the writes that take approval, or if its compensation goes
    to the inbox whoever starts it. The undo asks for whatever they cannot give alone.
    """
    shown, refusals, ballots = [], [], []
    for write in writes:
        ballot = took.get(write.idempotency_key or "")
        if not (write.compensation and takes_approval(ballot, signed)):
            shown.append(write)
            continue
        ballots.append(ballot)
        terms = {"takes": voters.awaits(ballot), "asks": not suffices(starter, ballot, signed)}
        shown.append(write.model_copy(update=terms))
        try:
            vote = voters.vote_of(ballot, starter.by, starter.roles)
            voters.ensure_entitled(ballot, vote, f"undo {write.tool} of step {write.step}")
        except Refused as refusal:
            refusals += [] if version and _asks_anyway(version, write.compensation) else [str(refusal)]
    roles = {role for ballot in ballots for each in ballot.needs.demands for role in voters.roles_for(each, ballot)}
    refused = refusals[0] if refusals and len(refusals) == len(ballots) else None
    return Undo(task=None, writes=shown, refusal=refused, roles=tuple(sorted(roles)))


def worth_listing(write: SentWrite, tools: Mapping[str, Tool]) -> bool:
    return not (write.reported and write.tool in tools and tools[write.tool].errors == "final")


def reversal(write: SentWrite, tools: Mapping[str, Tool], undone: Mapping[str, str]) -> Reversal:
    """`undone` has the task that compensated a write, by the write's idempotency key."""
    tool = tools.get(write.tool)
    if write.reported:
        outcome = {"obstacle": "it got an error, which does not prove that it changed nothing; check it by hand"}
    elif not write.landed:
        outcome = {"obstacle": "it is not known whether it landed; resolve that, and undo again"}
    elif write.idempotency_key in undone:
        outcome = {
            "obstacle": f"{undone[write.idempotency_key]} has already sent its compensation, which landed or may have"
        }
    elif tool is None or tool.undo is None:
        outcome = {"obstacle": f"the agent declares no undo for {write.tool}"}
    elif write.result is None and any("result" in source for source in (tool.undo.arguments or {}).values()):
        outcome = {"obstacle": f"{tool.undo.tool} needs its result, and none is on record"}
    else:
        outcome = {"compensation": tool.undo.tool}
    return Reversal(
        step=write.step, tool=write.tool, arguments=write.arguments, idempotency_key=write.idempotency_key, **outcome
    )


def _asks_anyway(version: AgentVersion, name: str) -> bool:
    if (tool := version.tools.get(name)) is None:
        return False
    by_rule = any(each.rule.then == "ask" for each in tool.rules)
    return tool.risk == "high" or (tool.mode or version.mode) == "guarded" or by_rule
