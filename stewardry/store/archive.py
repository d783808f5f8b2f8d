"""Whole trajectories: reading them, and storing those that were made elsewhere."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from stewardry.errors import TaskConflict
from stewardry.records.calls import Call, Result
from stewardry.records.events import Event, Observed, Planned
from stewardry.records.sealed_text import as_it_was
from stewardry.records.tasks import Origin, Provenance
from stewardry.records.trajectories import RecordedCall, Trajectory
from stewardry.records.values import digest
from stewardry.store import agents, calls, events, sealed_texts, tasks
from stewardry.store.session import Session

Dump = list[list[str]]


async def select(
    sql: Session, origins: Sequence[Provenance], agent: str | None, since: timedelta | None, troubled: bool
) -> list[UUID]:
    return [row["key"] for row in await sql.rows("archive.select", origins, agent, since, troubled)]


async def trajectory(sql: Session, key: UUID, root: UUID | None = None) -> Trajectory | None:
    """Read a task and its sub-tasks, with results uncut and unsealed, and the model's text unmasked.

    None if there is no such task. `root` is the topmost task above it.
    """
    if (task := await tasks.by_key(sql, key)) is None:
        return None
    stored_events = await events.after(sql, key, 0)
    results = {(row["step"], row["position"]): row["result"] for row in await sql.rows("archive.results", key)}
    placeholders = {row["placeholder"]: row["value"] for row in await sql.rows("archive.placeholders", key)}
    sealed = await sealed_texts.some(sql, root := root or key, None)

    def restored(event: Event) -> Event:
        if isinstance(event, Observed) and (result := results.get((event.step, event.position))):
            if event.sealed:
                result = as_it_was(result, sealed) | {"suggestion": event.result.suggestion}
            return event.model_copy(update={"result": Result(**result)})
        if isinstance(event, Planned) and (text := event.text):
            for placeholder, value in placeholders.items():
                text = text.replace(placeholder, value)
            return event.model_copy(update={"text": text})
        return event

    subtasks = [await trajectory(sql, row["key"], root) for row in await sql.rows("archive.children", key)]
    version = await (agents.version(sql, task.version) if task.version else agents.current(sql, task.agent))
    return Trajectory(
        task=task, version=version, events=[*map(restored, stored_events)], subtasks=tuple(filter(None, subtasks))
    )


async def keep(sql: Session, imported: Trajectory) -> bool:
    """Store an imported trajectory. Returns False if it is there already."""
    task = imported.task
    await tasks.lock_id(sql, task.id)
    if earlier := await tasks.find(sql, task.id):
        if (earlier.agent, earlier.origin) != (task.agent, task.origin):
            raise TaskConflict(
                f"{task.id} is the id of another task already. Nothing was imported; use another prefix."
            )
        return False
    row = (task.key, task.id, task.agent, task.goal, task.user, task.state, task.output, task.step, task.goal_met)
    await sql.run("archive.create", *row, task.origin)
    stored_calls = {
        (call.step, call.position): await add_call(sql, task.key, call, call.result) for call in imported.calls
    }
    imported_events = [
        calls.observed(stored_calls[event.step, event.position], event.result) if isinstance(event, Observed) else event
        for event in imported.events
    ]
    await events.append(sql, task.key, imported_events)
    return True


async def add_call(sql: Session, task: UUID, source: RecordedCall, result: Result | None = None) -> Call:
    call = Call(
        step=source.step,
        position=source.position,
        id=f"{source.step}.{source.position}",
        tool=source.tool,
        arguments=source.proposed,
        with_handles=source.with_handles,
        writes=source.terms is not None and source.terms.writes,
        verdict=source.verdict,
    )
    body = call.model_dump(mode="json", exclude={"result", "accepted"})
    await sql.run("archive.add_call", task, call.step, call.position, call.digest, body, result)
    return call


async def add_write(sql: Session, task: UUID, call: RecordedCall) -> None:
    content = (call.tool, call.arguments, digest(call.tool, call.arguments))
    await sql.run("archive.add_write", task, call.step, call.position, *content, call.at, call.outcome)


async def origins(sql: Session, agent: str | None, since: timedelta) -> dict[str, list[Origin]]:
    by_agent: dict[str, list[Origin]] = {}
    for row in await sql.rows("archive.origins", agent, since):
        by_agent.setdefault(row["agent"], []).append(Origin(**row["origin"]))
    return by_agent


async def dump(sql: Session, origin: Origin) -> Dump:
    """Mark the tasks of a scratch database with `origin`, and return their rows for `restore`.

    The dump has all that explains the tasks, and nothing that a limit or an inbox would read.
    """
    await sql.run("archive.set_origin", origin)
    return list((await sql.rows("archive.dump"))[0].values())


async def restore(sql: Session, rows: Dump) -> None:
    await sql.run("archive.restore", *rows)


async def wipe(sql: Session) -> None:
    """Delete all tasks, spending and memories. Only for a scratch database."""
    await sql.run("archive.wipe")
