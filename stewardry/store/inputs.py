"""What people and triggers say to a task: how much of it may wait unread, and what a repeated id means."""

from collections.abc import Sequence
from uuid import UUID

from stewardry.errors import MessageConflict, TooManyMessages
from stewardry.records.events import MessageReceived, Replied
from stewardry.records.signals import GIVEN, Message
from stewardry.records.tasks import user_id
from stewardry.store import attachments, tasks
from stewardry.store.session import Session

MAX_UNREAD = 1000
"""Messages and trigger events that may wait for a task's next prompt."""
MAX_UNREAD_BYTES = 4_000_000
"""Of their texts together, in UTF-8."""


def text_of(event: MessageReceived | Replied) -> str:
    """Return a message or a reply as the model is given it."""
    if isinstance(event, MessageReceived):
        return event.text
    return f"From the runtime: while you were paused, staff answered the user in your place: {event.text}"


async def add(sql: Session, task: UUID, event: MessageReceived | Replied) -> MessageReceived | Replied | None:
    """Store a message or a reply for the next prompt, and return it with its attachments. None for a repeat.

    Raises `MessageConflict`, `TooManyMessages`, or `InvalidInput` for an attachment. The caller holds the task's lock.
    """
    if await is_stored(sql, task, event):
        return None
    (row,) = await sql.rows("inputs.task", task)
    await ensure_room(sql, task, row["id"], text_of(event))
    files = await attachments.add_uploads(sql, task, _attachment_ids(event), user_id(row["user"]), event.by)
    await sql.run("inputs.add", task, event.id, text_of(event), files or None)
    if files:
        await attachments.taint_if_untrusted(sql, task)
    return event.model_copy(update={"attachments": tuple(files)}) if isinstance(event, MessageReceived) else event


async def ensure_taken(sql: Session, task: UUID, event: MessageReceived | Replied) -> None:
    """Raise what `add` has raised, if a message or a reply is not stored."""
    if not await is_stored(sql, task, event):
        (row,) = await sql.rows("inputs.task", task)
        await attachments.ensure_addable(sql, task, _attachment_ids(event), user_id(row["user"]))
        raise too_many()


def _attachment_ids(event: MessageReceived | Replied) -> Sequence[str]:
    return event.attachment_ids if isinstance(event, MessageReceived) else ()


async def ensure_acceptable(sql: Session, task_id: str, message: Message) -> None:
    """Raise what `add` would, before a message has taken any room in Temporal, and whether or not a worker runs."""
    task = await tasks.find(sql, task_id)
    if task is None or task.closed:
        return
    content = (message.text, message.attachments or ())
    if not (message.id and _is_repeat(await sql.value("inputs.is_same", task.key, GIVEN + message.id, *content))):
        await ensure_room(sql, task.key, task_id, message.text)
        await attachments.ensure_addable(sql, task.key, message.attachments or (), user_id(task.user))


async def is_stored(sql: Session, task: UUID, event: MessageReceived | Replied) -> bool:
    """Whether the task has this very message or reply. Raises `MessageConflict` if its id names another."""
    return _is_repeat(await sql.value("inputs.is_same", task, event.id, text_of(event), _attachment_ids(event)))


async def is_stored_in_family(sql: Session, task: UUID, message: Message) -> bool:
    """As `is_stored`, for a task and those below it, by the id that the message's sender gave."""
    content = (message.text, message.attachments or ())
    return _is_repeat(await sql.value("inputs.is_same_in_family", task, f"{GIVEN}{message.id}", *content))


def _is_repeat(same: bool | None) -> bool:
    if same is False:
        raise MessageConflict(
            "This id already names a message with other text or attachments. Give the new one an id of its own."
        )
    return bool(same)


async def ensure_room(sql: Session, task: UUID | None, task_id: str, text: str | None) -> None:
    """Raise `TooManyMessages` unless `text` may join what waits for the task. None: it has joined already."""
    unread = await sql.row("inputs.unread", task, task_id)
    assert unread is not None
    count, size = unread["count"] + (text is not None), unread["size"] + len((text or "").encode())
    if count > MAX_UNREAD or size > MAX_UNREAD_BYTES:
        raise too_many()


def too_many() -> TooManyMessages:
    return TooManyMessages(
        f"The task has too much that it has not read: the limit is {MAX_UNREAD:,} messages and events, or "
        f"{MAX_UNREAD_BYTES:,} bytes. This one was not taken. Send it again once the task has moved on."
    )


async def read_ids(sql: Session, task: UUID) -> list[str]:
    """Return the ids of all that a prompt has had."""
    return [row["id"] for row in await sql.rows("inputs.read_ids", task)]


async def text(sql: Session, task: UUID, input_id: str) -> str:
    return str(await sql.value("inputs.text", task, input_id))


async def of_step(sql: Session, task: UUID, step: int) -> list[str]:
    """Return the texts that were new in a step's prompt, oldest first."""
    return [row["text"] for row in await sql.rows("inputs.of_step", task, step)]


async def add_note(sql: Session, task: UUID, note_id: str, text: str) -> None:
    """Give the model something to read at its next step, once for each id."""
    await sql.run("tasks.add_input", task, note_id, text)
