"""Adding up tasks' counters."""

from datetime import timedelta

from stewardry.figures import Figures, Overview
from stewardry.store.database import Session


async def overview(sql: Session, agent: str | None, since: timedelta) -> Overview:
    rows = await sql.rows("figures.by_group", agent, since)
    groups = {name: [Figures(**row) for row in rows if row["by"] == name] for name in Overview.model_fields}
    return Overview.model_validate(groups | {"total": next(iter(groups["total"]), Figures())})
