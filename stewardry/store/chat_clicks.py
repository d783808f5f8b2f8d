"""Clicks in chat apps, from before they are acknowledged until they are cast as votes or refused."""

from datetime import timedelta

from stewardry.records.chat_apps import Click, StoredClick
from stewardry.store.session import Session


async def store(sql: Session, app: str, click: Click) -> None:
    """Store a click, unless it has come before."""
    await sql.run("chat_clicks.store", app, click.id, click.message, click)


async def claim(sql: Session, app: str, limit: int, lease: timedelta) -> list[StoredClick]:
    """Lease the clicks that are due, and that no earlier click on the same approval is ahead of."""
    return [StoredClick(**row) for row in await sql.rows("chat_clicks.claim", app, limit, lease)]


async def put_off(sql: Session, app: str, click: Click, again_in: timedelta) -> None:
    await sql.run("chat_clicks.put_off", app, click.id, again_in)


async def finish(sql: Session, app: str, click: Click) -> None:
    await sql.run("chat_clicks.finish", app, click.id)
