"""What people and triggers say to a task: how much of it may wait unread, and what a repeated id means."""

from uuid import UUID

from stewardry.errors import MessageConflict, TooManyMessages
from stewardry.records.events import MessageReceived, Replied
from stewardry.records.signals import GIVEN, Message
from stewardry.store import tasks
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


async def add(sql: Session, task: UUID, event: MessageReceived | Replied) -> bool:
    """Store a message or a reply for the next prompt. Returns False for a repeat.

    Raises `MessageConflict` or `TooManyMessages`. The caller holds the task's lock.
    """
    if await is_stored(sql, task, event):
        return False
    await ensure_room(sql, task, await sql.value("inputs.task_id", task), text_of(event))
    await sql.run("tasks.add_input", task, event.id, text_of(event))
    return True


async def ensure_acceptable(sql: Session, task_id: str, message: Message) -> None:
    """Raise what `add` would, before a message has taken any room in Temporal, and whether or not a worker runs."""
    task = await tasks.find(sql, task_id)
    if task is None or task.closed:
        return
    if not (message.id and _is_repeat(await sql.value("inputs.is_same", task.key, GIVEN + message.id, message.text))):
        await ensure_room(sql, task.key, task_id, message.text)


async def is_stored(sql: Session, task: UUID, event: MessageReceived | Replied) -> bool:
    """Whether the task has this very message or reply. Raises `MessageConflict` if its id names another."""
    return _is_repeat(await sql.value("inputs.is_same", task, event.id, text_of(event)))


async def is_stored_in_family(sql: Session, task: UUID, given_id: str, text: str) -> bool:
    """As `is_stored`, for a task and those below it, by the id that the message's sender gave."""
    return _is_repeat(await sql.value("inputs.is_same_in_family", task, GIVEN + given_id, text))


def _is_repeat(same_text: bool | None) -> bool:
    if same_text is False:
        raise MessageConflict("This id already names a message with other text. Give the new one an id of its own.")
    return bool(same_text)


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
