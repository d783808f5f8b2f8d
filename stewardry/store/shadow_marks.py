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


async def mark(sql: Session, task: UUID, step: int, position: int, new_mark: Mark) -> bool:
    """Store a mark on a call. Returns False if that call was not made in shadow.

    Raises `AlreadyMarked` if someone else has marked it, and the new mark does not say that it replaces theirs.
    """
    await tasks.lock(sql, task)
    tool = await sql.value("shadow_marks.shadowed", task, step, position)
    if tool is None:
        return False
    earlier = await standing(sql, task, step, position)
    if earlier and new_mark.replaces != earlier.seq and person(earlier.by) != person(new_mark.by):
        raise AlreadyMarked(earlier)
    await sql.run("shadow_marks.mark", task, step, position, new_mark.right)
    marked = Marked(step=step, position=position, tool=tool, right=new_mark.right, by=new_mark.by, note=new_mark.note)
    await events.append(sql, task, [marked])
    return True


async def standing(sql: Session, task: UUID, step: int, position: int) -> Marked | None:
    """Return the latest mark on a call."""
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
