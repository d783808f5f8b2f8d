"""The messages to post or bring up to date in chat apps. `outbox.store` adds them, with their events."""

from datetime import timedelta
from uuid import UUID

from stewardry.records.chat_apps import Backlog, ChatMessage, Subject
from stewardry.records.tasks import CLOSED
from stewardry.store import task_writes
from stewardry.store.session import Session


async def claim(sql: Session, app: str, lease: timedelta) -> ChatMessage | None:
    """Lease the next message that is due. Nobody else gets it until the lease is over."""
    row = await sql.row("chat_messages.claim", app, lease)
    return ChatMessage(**row) if row else None


async def find(sql: Session, app: str, message: UUID) -> ChatMessage | None:
    row = await sql.row("chat_messages.find", app, message)
    return ChatMessage(**row) if row else None


async def subject(sql: Session, message: ChatMessage) -> Subject | None:
    """Return what a message is about. None if its task has been deleted."""
    row = await sql.row("chat_messages.subject", message.task, message.item)
    found = Subject(**row) if row else None
    if not (found and found.approval and found.decision and found.decision.outcome == "approved"):
        return found
    call = await task_writes.outcome(sql, message.task, found.approval, ended=found.state in CLOSED)
    return found.model_copy(update={"call": call})


async def sent(sql: Session, message: ChatMessage, posted_as: str | None, shown: str | None, seen: int | None) -> None:
    """End a lease, and record what the message shows. It is due again if it has changed since it was claimed."""
    await sql.run("chat_messages.sent", message.id, message.revision, posted_as, shown, seen)


async def failed(sql: Session, message: ChatMessage, error: str, again_in: timedelta | None) -> None:
    await sql.run("chat_messages.failed", message.id, message.revision, error, again_in)


async def redraw(sql: Session, message: ChatMessage) -> None:
    """Have a message sent again, even if nothing seems to have changed."""
    await sql.run("chat_messages.redraw", message.id)


async def forget(sql: Session, message: ChatMessage) -> None:
    await sql.run("chat_messages.forget", message.id)


async def backlog(sql: Session, app: str) -> Backlog:
    (row,) = await sql.rows("chat_messages.backlog", app)
    return Backlog(**row)
