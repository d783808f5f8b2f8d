"""The messages that are shown on open items, and counted there.

The journal keeps these, and not the workflow, which hears neither what is said to the tasks above it nor what webhooks
bring, and does not know what its model has read.
"""

from collections.abc import Sequence
from uuid import UUID

from stewardry.items import ITEM, Approval, Item, Remark, UnknownOutcome, with_remarks
from stewardry.store import items
from stewardry.store.session import Session
from stewardry.temporal.protocol import Remarks, UnseenRequest


async def add(sql: Session, task: UUID, remarks: Sequence[Remark]) -> None:
    """Show new messages on the open items of a task, which is locked, and of those below it."""
    below = [row["key"] for row in await sql.rows("item_messages.lock_below", task)]
    for row in await sql.rows("item_messages.open_items", [task, *below]):
        item = with_remarks(ITEM.validate_python(row["body"]), remarks)
        await sql.run("item_messages.store", row["task"], item.id, item)


async def kept(sql: Session, task: UUID, pending: Sequence[Item]) -> list[Item]:
    """The workflow's items, each with the messages that the journal has for it."""
    known = await items.stored(sql, task, [item.id for item in pending])
    return [_as_on(item, known[item.id].item if item.id in known else None) for item in pending]


async def opening(sql: Session, task: UUID, item: Item, unstored: Sequence[Remark]) -> Item:
    """An item as it opens. A question about a write shows what the model had not read when it planned that.

    `unstored` are the messages of the same batch, whose events are not yet in the journal.
    """
    if not isinstance(item, Approval | UnknownOutcome):
        return item
    names = [item.id, item.edit.of] if isinstance(item, Approval) and item.edit else [item.id]
    # One that a reset or a restore closed with no decision has missed whatever came since.
    known = {name: row for name, row in (await items.stored(sql, task, names)).items() if row.open or row.decided}
    if earlier := next((known[name].item for name in names if name in known), None):
        return _as_on(item, earlier)
    unread = await sql.rows("item_messages.unread_inputs", task)
    places = [row["task"] for row in unread], [row["id"] for row in unread]
    said = [Remark(**row) for row in await sql.rows("item_messages.of_inputs", *places)] if unread else []
    return with_remarks(item.model_copy(update={"messages": (), "message_count": 0}), [*said, *unstored])


async def in_full(sql: Session, task: UUID, name: str) -> list[Remark]:
    """Every message that an item counts, uncut. For a sub-task's item, earlier ones may be among them."""
    known = (await items.stored(sql, task, [name])).get(name)
    count = known.item.message_count if known and known.item else 0
    return [Remark(**row) for row in await sql.rows("item_messages.latest", task, count)]


def _as_on(item: Item, other: Item | None) -> Item:
    shown = other or item
    return item.model_copy(update={"messages": shown.messages, "message_count": shown.message_count})


async def corrections(sql: Session, task: UUID, pending: Sequence[Item]) -> dict[str, Remarks]:
    """The journal's messages for those of the workflow's items that count them otherwise."""
    return {
        item.id: Remarks(messages=item.messages, message_count=item.message_count)
        for told, item in zip(pending, await kept(sql, task, pending), strict=True)
        if item.message_count != told.message_count
    }


async def unseen(sql: Session, request: UnseenRequest) -> str:
    known = (await items.stored(sql, request.task, [request.item])).get(request.item)
    return missed(known.item, request.seen) if known and known.item else ""


def missed(item: Item, seen: int) -> str:
    """Why an answer is refused, if its item has had messages that its sender was not shown. Else nothing."""
    if (count := item.message_count - seen) == 0:
        return ""
    if count < 0:
        return f"Your answer was not taken, since seen is {seen} and the item's message_count is {item.message_count}."
    return (
        f"Your answer was not taken, since {count} message{'s have' if count > 1 else ' has'} come that you had not "
        f"seen ({item.message_count} in all). Read the item again. {'; '.join(map(str, item.messages[-count:]))}"
    )
