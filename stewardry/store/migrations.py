"""Migrating the schema, and what `doctor` asks of the server."""

from dataclasses import dataclass

from stewardry.store.session import SQL, Session


@dataclass(frozen=True)
class Server:
    version: str
    most: int
    """Connections that it allows."""
    used: int
    vector: bool
    """Whether pgvector can be installed."""


async def server(sql: Session) -> Server:
    (row,) = await sql.rows("migrations.server")
    return Server(**row)


async def pending(sql: Session) -> list[str]:
    """The migrations of this release that the database lacks. Those of a later release are no obstacle."""
    applied = set()
    if await sql.value("migrations.prepared"):
        applied = {row["name"] for row in await sql.rows("migrations.applied")}
    return sorted({file.name.removesuffix(".sql") for file in (SQL / "migrations").iterdir()} - applied)


async def migrate(sql: Session) -> list[str]:
    """Apply the pending migrations, and return their names.

    Any number of processes may do this at once: they take turns.
    """
    await sql.take_long()
    await sql.run("migrations.lock")
    if not await sql.value("migrations.prepared"):
        await sql.run("migrations.prepare")
    names = await pending(sql)
    for name in names:
        await sql.script((SQL / "migrations" / f"{name}.sql").read_text("utf-8"), name)
        await sql.run("migrations.note", name)
    return names
