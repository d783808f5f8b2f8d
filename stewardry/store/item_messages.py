"""The messages that are shown on open items, and counted there.

The journal keeps these because the workflow cannot. It hears neither the messages to the tasks above it nor trigger
events, and it does not know what its model has read.
"""

from collections.abc import Sequence
from uuid import UUID

from stewardry.items import ITEM, Approval, Item, Remark, UnknownOutcome, with_remarks
from stewardry.store import items
from stewardry.store.session import Session
from stewardry.temporal.protocol import Remarks, UnseenRequest


async def add(sql: Session, task: UUID, remarks: Sequence[Remark]) -> None:
    """Show new messages on the open items of a task and of its sub-tasks. The caller holds the task's lock."""
    subtasks = [row["key"] for row in await sql.rows("item_messages.lock_below", task)]
    for row in await sql.rows("item_messages.open_items", [task, *subtasks]):
        item = with_remarks(ITEM.validate_python(row["body"]), remarks)
        await sql.run("item_messages.store", row["task"], item.id, item)


async def kept(sql: Session, task: UUID, pending: Sequence[Item]) -> list[Item]:
    """Return the workflow's items, each with the messages that the journal has for it."""
    stored = await items.stored(sql, task, [item.id for item in pending])
    return [_with_messages_of(item, stored[item.id].item if item.id in stored else None) for item in pending]


async def opening(sql: Session, task: UUID, item: Item, unstored: Sequence[Remark]) -> Item:
    """Return an item with the messages that it shows as it opens.

    An approval or an unknown outcome shows the messages that the model had not read when it planned the write.
    `unstored` are the messages of the same batch, whose events are not yet in the journal.
    """
    if not isinstance(item, Approval | UnknownOutcome):
        return item
    item_ids = [item.id, item.edit.of] if isinstance(item, Approval) and item.edit else [item.id]
    # One that a reset or a restore closed with no decision has missed whatever came since.
    stored = {
        item_id: row for item_id, row in (await items.stored(sql, task, item_ids)).items() if row.open or row.decided
    }
    if earlier := next((stored[item_id].item for item_id in item_ids if item_id in stored), None):
        return _with_messages_of(item, earlier)
    unread = await sql.rows("item_messages.unread_inputs", task)
    inputs = [row["task"] for row in unread], [row["id"] for row in unread]
    remarks = [Remark(**row) for row in await sql.rows("item_messages.of_inputs", *inputs)] if unread else []
    return with_remarks(item.model_copy(update={"messages": (), "message_count": 0}), [*remarks, *unstored])


async def in_full(sql: Session, task: UUID, item_id: str) -> list[Remark]:
    """Return every message that an item counts, uncut. For a sub-task's item, earlier ones may be among them."""
    stored = (await items.stored(sql, task, [item_id])).get(item_id)
    count = stored.item.message_count if stored and stored.item else 0
    return [Remark(**row) for row in await sql.rows("item_messages.latest", task, count)]


def _with_messages_of(item: Item, other: Item | None) -> Item:
    shown = other or item
    return item.model_copy(update={"messages": shown.messages, "message_count": shown.message_count})


async def corrections(sql: Session, task: UUID, pending: Sequence[Item]) -> dict[str, Remarks]:
    """Return the journal's messages, by item id, for each item whose count differs in the workflow."""
    return {
        item.id: Remarks(messages=item.messages, message_count=item.message_count)
        for in_workflow, item in zip(pending, await kept(sql, task, pending), strict=True)
        if item.message_count != in_workflow.message_count
    }


async def unseen(sql: Session, request: UnseenRequest) -> str:
    """As `missed`, for the stored item that a request names."""
    stored = (await items.stored(sql, request.task, [request.item])).get(request.item)
    return missed(stored.item, request.seen) if stored and stored.item else ""


def missed(item: Item, seen: int) -> str:
    """Return why an answer is refused, if its sender was not shown all of the item's messages. Otherwise empty."""
    if (count := item.message_count - seen) == 0:
        return ""
    if count < 0:
        return f"Your answer was not taken, since seen is {seen} and the item's message_count is {item.message_count}."
    return (
        f"Your answer was not taken, since {count} message{'s have' if count > 1 else ' has'} come that you had not "
        f"seen ({item.message_count} in all). Read the item again. {'; '.join(map(str, item.messages[-count:]))}"
    )
