"""Adding up tasks' counters."""

from datetime import timedelta

from stewardry.records.statistics import Figures, Overview
from stewardry.records.tasks import Provenance
from stewardry.store.session import Session


async def overview(
    sql: Session, agent: str | None, since: timedelta, origin: Provenance = "production", among: list[str] | None = None
) -> Overview:
    rows = await sql.rows("statistics.by_group", agent, since, origin, among)
    groups = {name: [Figures(**row) for row in rows if row["by"] == name] for name in Overview.model_fields}
    return Overview.model_validate(groups | {"total": next(iter(groups["total"]), Figures())})


async def open_tasks(sql: Session) -> dict[tuple[str, str], int]:
    """Count the open tasks, by agent and state."""
    return {(row["agent"], row["state"]): row["count"] for row in await sql.rows("statistics.open_tasks")}


async def open_items(sql: Session) -> dict[tuple[str, str], tuple[int, float]]:
    """Count the open items, with the age of the oldest in seconds, by agent and kind."""
    rows = await sql.rows("statistics.open_items")
    return {(row["agent"], row["kind"]): (row["count"], row["oldest"]) for row in rows}


async def outages(sql: Session) -> dict[tuple[str, str], int]:
    """Count the tasks that wait for a failing model or tool, by agent and by what that is."""
    return {(row["agent"], row["subject"]): row["count"] for row in await sql.rows("statistics.outages")}
