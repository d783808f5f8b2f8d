"""Which of a task's writes can be undone, and by whom."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeGuard

from pydantic import Field

from stewardry.errors import Refused
from stewardry.records import voters
from stewardry.records.ballots import Ballot
from stewardry.records.signals import Roles, Signed
from stewardry.records.values import Json, JsonObject, Record, is_falsy, is_none
from stewardry.records.versions import AgentVersion, Tool


class SentWrite(Record):
    step: int
    position: int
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
    compensation_arguments: JsonObject | None = None
    """In a preview. None if they cannot be made, and `warning` then says why."""
    warning: str | None = Field(default=None, exclude_if=is_none)
    """In a preview: why the compensation is not expected to be sent."""
    obstacle: str | None = None
    idempotency_key: str | None = None
    task: str | None = Field(default=None, exclude_if=is_none)
    """The id of the sub-task that made the write, if one did."""
    takes: str | None = None
    """In words, who must approve the compensation. Unless it `asks`, the undo's starter is enough."""
    asks: bool = False
    """The undo will wait for that approval: its starter is not enough, or the compensation's own policy asks."""
    because: str | None = Field(default=None, exclude_if=is_none)
    """In a preview: why the compensation's own policy asks."""
    may_ask: bool = Field(default=False, exclude_if=is_falsy)
    """In a preview: whether it asks can be known only when it runs, as under a rule on a total."""


class Undo(Record):
    task: str | None
    """The task that runs the compensations. None if there are none to run."""
    writes: list[Reversal]
    """The latest first."""
    refusal: str | None = None
    """In a dry run: why this person cannot start it."""
    roles: tuple[str, ...] = ()
    """Every role that the writes' `takes` name."""


class UndoStarter(Signed):
    """Who starts an undo through `Client`."""

    roles: Roles = Field(default_factory=list)
    signed: bool = False
    """The cockpit vouches for them."""


@dataclass(frozen=True)
class Took:
    """What decides who may undo a write."""

    ballot: Ballot | None
    """What its own approval demanded."""
    signed: bool
    """Its task demands signatures."""
    version: AgentVersion | None
    """The current one of its task's agent."""


def takes_approval(ballot: Ballot | None, signed: bool) -> TypeGuard[Ballot]:
    """Whether undoing a write needs an approval, beyond starting the undo.

    `ballot` is what the write's own approval demanded, and `signed` is whether the task demands signatures.
    """
    return ballot is not None and (signed or any(demand.roles or demand.quorum > 1 for demand in ballot.needs.demands))


def suffices(starter: UndoStarter | None, ballot: Ballot, signed: bool) -> bool:
    """Whether the starter could have approved the write alone."""
    if starter is None or (signed and not starter.signed):
        return False
    vote = voters.vote_of(ballot, starter.by, starter.roles)
    return not voters.unmet(ballot.model_copy(update={"votes": (vote,)}))


def preview(writes: list[Reversal], by_write: Mapping[str, Took], starter: UndoStarter) -> Undo:
    """Return what an undo by `starter` would do. `by_write` goes by idempotency key.

    If some writes need approval, the starter may start the undo when they could have voted for one of those, or when
    one of their compensations asks for approval whoever starts it. The undo then asks for whatever the starter cannot
    give alone.
    """
    reversals, refusals, ballots = [], [], []
    for write in writes:
        took = by_write[write.idempotency_key or ""]
        ballot, signed, version = took.ballot, took.signed, took.version
        if not (write.compensation and takes_approval(ballot, signed)):
            reversals.append(write)
            continue
        ballots.append(ballot)
        approval = {"takes": voters.awaits(ballot), "asks": not suffices(starter, ballot, signed)}
        reversals.append(write.model_copy(update=approval))
        try:
            vote = voters.vote_of(ballot, starter.by, starter.roles)
            whose = f" of {write.task}" if write.task else ""
            voters.ensure_entitled(ballot, vote, f"undo {write.tool} of step {write.step}{whose}")
        except Refused as refusal:
            refusals += [] if version and _asks_anyway(version, write.compensation) else [str(refusal)]
    roles = {role for ballot in ballots for demand in ballot.needs.demands for role in voters.roles_for(demand, ballot)}
    refused = refusals[0] if refusals and len(refusals) == len(ballots) else None
    return Undo(task=None, writes=reversals, refusal=refused, roles=tuple(sorted(roles)))


def with_undos_of(parent: Mapping[str, Tool], own: Mapping[str, Tool]) -> dict[str, Tool]:
    """A sub-agent's tools. One that declares no undo takes its parent's, if the sub-agent has the tool for that."""

    def undoable(tool: Tool) -> Tool:
        declared = parent[tool.name].undo if tool.name in parent else None
        return (
            tool.model_copy(update={"undo": declared}) if not tool.undo and declared and declared.tool in own else tool
        )

    return {name: undoable(tool) for name, tool in own.items()}


def worth_listing(write: SentWrite, tools: Mapping[str, Tool]) -> bool:
    """Whether an undo lists a write. It leaves out one whose error proves that nothing changed."""
    return not (write.reported and write.tool in tools and tools[write.tool].errors == "final")


def reversal(
    write: SentWrite, tools: Mapping[str, Tool], undone: Mapping[str, str], confirmed: Collection[str] = ()
) -> Reversal:
    """Decide what an undo does about one write: its compensation, or the obstacle to one.

    `undone` maps the idempotency key of a write that was already compensated to the task that did it.
    `confirmed` are the keys of those whose compensation is known to have landed.
    """
    tool = tools.get(write.tool)
    if write.reported:
        outcome = {"obstacle": "it got an error, which does not prove that it changed nothing; check it by hand"}
    elif not write.landed:
        outcome = {"obstacle": "it is not known whether it landed; resolve that, and undo again"}
    elif write.idempotency_key in undone:
        landed = "landed" if write.idempotency_key in confirmed else "may have landed"
        outcome = {"obstacle": f"{undone[write.idempotency_key]} has already sent its compensation, which {landed}"}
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
    """Whether a tool's own policy can ask for approval: by its risk, its mode or a rule."""
    if (tool := version.tools.get(name)) is None:
        return False
    by_rule = any(tool_rule.rule.then == "ask" for tool_rule in tool.rules)
    return tool.risk == "high" or (tool.mode or version.mode) == "guarded" or by_rule
