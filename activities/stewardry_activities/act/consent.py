"""A call that was not sent, or was turned away, for want of its user's consent."""

from contextlib import suppress
from typing import TYPE_CHECKING

from stewardry.items import ConsentRequest, Item
from stewardry.records.calls import Result, doubts
from stewardry_activities.consent.requests import Asker
from stewardry_activities.tools.source import Unsent

if TYPE_CHECKING:
    from stewardry_activities.act.execution import Execution


def asker(execution: "Execution") -> Asker:
    """A message ends the wait only for a call that nobody has approved, and that has not begun."""
    ctx, call = execution.ctx, execution.call
    unasked = not (execution.authorization.standing.decision or call.undoes or _begun(execution))
    return Asker(ctx.runtime, ctx.task, call.step, call.position, ends_on_message=unasked)


async def refusal(execution: "Execution") -> Result | Item | None:
    """What becomes of a call whose request for consent has been refused."""
    refused = any(each.outcome in ("declined", "expired", "answered") for each in execution.loaded.decisions.values())
    return await asker(execution).refusal() if refused and not _begun(execution) else None


async def to_go_on(execution: "Execution") -> ConsentRequest | None:
    """The request without which a server cannot be asked about a call that it has taken on."""
    if need := execution.ctx.user_tokens.needed:
        with suppress(Unsent):
            answer = await asker(execution).ask(need)
            return answer if isinstance(answer, ConsentRequest) else None
    return None


def _begun(execution: "Execution") -> bool:
    return bool(execution.call.accepted or execution.continuation or doubts(execution.loaded.attempts))
