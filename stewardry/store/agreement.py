"""People's marks on calls made in shadow, and how often they agree with each tool's calls."""

from datetime import timedelta
from uuid import UUID

from stewardry.events import Marked
from stewardry.oversight import Agreement, Proposed
from stewardry.roles import EVERYTHING, Scope
from stewardry.store import agents, events, tasks
from stewardry.store.database import Session


async def mark(sql: Session, task: UUID, step: int, position: int, right: bool, by: str, note: str | None) -> bool:
    """The latest mark stands. False if that call was not made in shadow."""
    await tasks.lock(sql, task)
    tool = await sql.value("agreement.shadowed", task, step, position)
    if tool is None:
        return False
    await sql.run("agreement.mark", task, step, position, right)
    await events.append(sql, task, [Marked(step=step, position=position, tool=tool, right=right, by=by, note=note)])
    return True


async def unmarked(sql: Session, agent: str | None, limit: int, scope: Scope = EVERYTHING) -> list[Proposed]:
    return [Proposed(**row) for row in await sql.rows("agreement.unmarked", agent, limit, scope.agents, scope.versions)]


async def by_tool(sql: Session, agent: str | None, since: timedelta) -> list[Agreement]:
    rows = await sql.rows("agreement.by_tool", agent, since)
    versions = {name: await agents.current(sql, name) for name in {row["agent"] for row in rows}}
    modes = {
        (name, tool.name): tool.mode or version.mode
        for name, version in versions.items()
        if version
        for tool in version.tools.values()
    }
    return [Agreement(**row, mode=modes.get((row["agent"], row["tool"]))) for row in rows]
