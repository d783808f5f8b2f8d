"""The outbox of notifications. One is stored with its event, so it is neither lost nor doubled by a replay."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID, uuid4

from stewardry.records import notifications
from stewardry.records.events import Event
from stewardry.records.notifications import Notification, OutboxEntry
from stewardry.store.session import Session


async def store(sql: Session, task: UUID, happened: Sequence[Event]) -> None:
    for event in happened:
        if (notice := notifications.notification_for(event)) and not await _known(sql, task, notice):
            body = {"notice": notice, "event": event.model_dump(mode="json", exclude={"seq", "at", "version"})}
            await sql.run("outbox.store", task, notice.once or uuid4().hex, notice.topic, notice.item, body)


async def _known(sql: Session, task: UUID, notice: Notification) -> bool:
    """Whether people have been told of the outage that a notification is about. Tasks take turns to find out."""
    if notice.outage is None:
        return False
    await sql.run("outbox.lock_outages")
    return bool(await sql.value("outbox.outage_known", task, notice.item, notice.outage))


async def claim(sql: Session, agent: str, channel: str, lease: timedelta) -> OutboxEntry | None:
    """Lease a channel's oldest notification that is due. Nobody else gets it until the lease is over."""
    row = await sql.row("outbox.claim", agent, channel, lease)
    return OutboxEntry(**row, **row["body"]) if row else None


async def settle(sql: Session, entry: OutboxEntry, error: str | None, again_in: timedelta | None) -> None:
    await sql.run("outbox.settle", entry.channel, entry.id, error, again_in)
