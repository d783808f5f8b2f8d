"""Checking the journal's decisions against the cockpit's signatures, just before a call runs.

The workflow refuses what is unsigned. But whoever can use Temporal can also run a workflow of their own that has a
decision recorded, and an agent may have come to demand signatures since. So `act` does not take its word.
"""

from contextlib import suppress
from dataclasses import replace

from stewardry.config.policy import ApprovalSettings
from stewardry.errors import InvalidInput
from stewardry.items import Approval, Handover, Item, UnknownOutcome
from stewardry.records.ballots import Vote
from stewardry.records.calls import Call
from stewardry.records.signals import Approve, Resolve
from stewardry.store import items, signatures
from stewardry_activities.gate.approvals import accepted_edit
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import voting
from stewardry_policies.voting import Standing


def demanded(ctx: TaskContext) -> bool:
    """Whether any pinned or deployed version, of the task or one above it, demands signatures."""
    return any(version and version.signed for level in ctx.levels for version in (level.version, level.deployed))


async def with_signed_votes(ctx: TaskContext, planned: Call, standing: Standing, earlier: list[str]) -> Standing:
    """Return `standing` without the votes that nobody has signed for exactly these arguments.

    `earlier` are the step's other items.
    """
    if not demanded(ctx) or (ballot := standing.ballot) is None or standing.decision is None:
        return standing
    backed = []
    for signed in await ctx.database.read(signatures.on_items, ctx.key, [standing.id, *earlier]):
        if isinstance(signed, Approve) and await _is_for(ctx, planned, standing, signed):
            backed.append((signed.by, tuple(signed.roles)))
    user = voting.ballot_for(ApprovalSettings(), ctx.user)

    def genuine(vote: Vote) -> bool:
        own = voting.vote_of(user, vote.by, ()).own
        return (vote.by, vote.roles) in backed and vote.own == own and (own or not vote.confirms)

    signed_only = ballot.model_copy(update={"votes": tuple(filter(genuine, ballot.votes))})
    return replace(standing, decision=standing.decision.model_copy(update={"ballot": signed_only}))


async def _is_for(ctx: TaskContext, planned: Call, standing: Standing, signed: Approve) -> bool:
    """Whether a signed approval is for the arguments that are to run.

    An approval's id is bound to its arguments, and an edit leads to the id that follows from it.
    """
    if signed.arguments is None:
        return signed.id == standing.id and standing.decision is not None and standing.decision.arguments is None
    with suppress(InvalidInput):
        edit = await accepted_edit(ctx, planned, signed.arguments)
        return edit == standing.arguments and standing.id in (signed.id, voting.next_id(signed.id, edit))
    return False


def takes_signature(item: Item | None) -> bool:
    """Whether an item can be closed only by a person or, for an approval, by its expiry."""
    if isinstance(item, Handover):
        return not (item.hold or item.stalled or item.outage)
    return isinstance(item, Approval | UnknownOutcome)


async def open_handover(ctx: TaskContext) -> Handover | None:
    """The handover that no signed resume has closed. A workflow of someone's own would not wait for that."""
    if not demanded(ctx):
        return None
    waiting = (row.item for row in (await ctx.database.read(items.unanswered, ctx.key)).values())
    return next((item for item in waiting if isinstance(item, Handover) and takes_signature(item)), None)


async def may_resend(ctx: TaskContext, item: str) -> bool:
    """Whether it was really a person who said that a write had not landed."""
    if not demanded(ctx):
        return True
    signed = await ctx.database.read(signatures.on_items, ctx.key, [item])
    return any(isinstance(signal, Resolve) and not signal.landed for signal in signed)
