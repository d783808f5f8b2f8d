"""Giving the search its words for the rows that were stored before it was there."""

from stewardry.store.session import Session

_BATCH = 50


async def index_some(sql: Session) -> bool:
    """Index one batch, in the caller's transaction. False if none was left. Any number of processes may do this."""
    if tasks := [row["task"] for row in await sql.rows("search_backlog.take_tasks", _BATCH)]:
        await sql.run("search_backlog.index_tasks", tasks)
    return bool(tasks or await sql.value("search_backlog.index_arrivals", _BATCH))
