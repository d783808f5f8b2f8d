"""The outbox of notifications. One is stored with its event, so it is neither lost nor doubled by a replay."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID, uuid4

from stewardry.records import notifications
from stewardry.records.events import Event
from stewardry.records.notifications import OutboxEntry
from stewardry.store.session import Session


async def store(sql: Session, task: UUID, happened: Sequence[Event]) -> None:
    for event in happened:
        if notice := notifications.notification_for(event):
            if notice.outage:  # Tasks take turns to find out whether people have been told of it.
                await sql.run("outbox.lock_outages")
            body = {"notice": notice, "event": event.model_dump(mode="json", exclude={"seq", "at", "version"})}
            cause = notice.once or uuid4().hex
            await sql.run("outbox.store", task, cause, notice.topic, notice.item, body, notice.outage)


async def claim(sql: Session, agent: str, channel: str, lease: timedelta) -> OutboxEntry | None:
    """Lease a channel's oldest notification that is due. Nobody else gets it until the lease is over."""
    row = await sql.row("outbox.claim", agent, channel, lease)
    return OutboxEntry(**row, **row["body"]) if row else None


async def settle(sql: Session, entry: OutboxEntry, error: str | None, again_in: timedelta | None) -> None:
    await sql.run("outbox.settle", entry.channel, entry.id, error, again_in)
