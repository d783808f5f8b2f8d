"""People's marks on calls made in shadow, and how often they agree with each tool's calls."""

from datetime import timedelta
from uuid import UUID

from stewardry.config.roles import EVERYTHING, Scope
from stewardry.records.events import Marked
from stewardry.records.oversight import Agreement, Proposed
from stewardry.records.shadow_marks import AlreadyMarked, Mark
from stewardry.records.voters import person
from stewardry.store import agents, events, tasks
from stewardry.store.session import Session


async def mark(sql: Session, task: UUID, step: int, position: int, said: Mark) -> bool:
    """False if that call was not made in shadow. Raises `AlreadyMarked` over another's mark that was not seen."""
    await tasks.lock(sql, task)
    tool = await sql.value("shadow_marks.shadowed", task, step, position)
    if tool is None:
        return False
    earlier = await standing(sql, task, step, position)
    if earlier and said.replaces != earlier.seq and person(earlier.by) != person(said.by):
        raise AlreadyMarked(earlier)
    await sql.run("shadow_marks.mark", task, step, position, said.right)
    marked = Marked(step=step, position=position, tool=tool, right=said.right, by=said.by, note=said.note)
    await events.append(sql, task, [marked])
    return True


async def standing(sql: Session, task: UUID, step: int, position: int) -> Marked | None:
    row = await sql.row("shadow_marks.standing", task, step, position)
    return Marked(**row["body"], seq=row["seq"], at=row["at"], version=row["version"]) if row else None


async def unmarked(sql: Session, agent: str | None, limit: int, scope: Scope = EVERYTHING) -> list[Proposed]:
    return [
        Proposed(**row) for row in await sql.rows("shadow_marks.unmarked", agent, limit, scope.agents, scope.versions)
    ]


async def by_tool(sql: Session, agent: str | None, since: timedelta) -> list[Agreement]:
    rows = await sql.rows("shadow_marks.by_tool", agent, since)
    versions = {name: await agents.current(sql, name) for name in {row["agent"] for row in rows}}
    modes = {
        (name, tool.name): tool.mode or version.mode
        for name, version in versions.items()
        if version
        for tool in version.tools.values()
    }
    return [Agreement(**row, mode=modes.get((row["agent"], row["tool"]))) for row in rows]
