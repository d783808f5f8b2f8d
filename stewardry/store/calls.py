"""Calls and their results."""

from uuid import UUID

from stewardry.calls import Call, Result
from stewardry.events import SHOWN_IN_EVENT, Observed
from stewardry.store import events, tasks
from stewardry.store.database import Session
from stewardry.values import JsonObject


async def load(sql: Session, task: UUID, step: int, position: int) -> tuple[tasks.TaskRow, Call | None]:
    row = tasks.found(await sql.row("calls.load", task, step, position), task)
    return tasks.TaskRow(**row), row["body"] and Call(**row["body"], result=row["result"], accepted=row["accepted"])


def observed(call: Call, result: Result, *, attempt: int = 1, latency_ms: int = 0) -> Observed:
    return Observed(
        step=call.step,
        position=call.position,
        tool=call.tool,
        result=result.shortened(SHOWN_IN_EVENT),
        attempt=attempt,
        latency_ms=latency_ms,
    )


async def finish(sql: Session, task: UUID, call: Call, result: Result, *, attempt: int, latency_ms: int = 0) -> None:
    """Give a call its result. The first result stands."""
    await tasks.lock(sql, task)
    if await sql.value("calls.finish", task, call.step, call.position, result, result.digest):
        await events.append(sql, task, [observed(call, result, attempt=attempt, latency_ms=latency_ms)])


async def failed_write_before(sql: Session, task: UUID, call: Call) -> str | None:
    """The tool of an earlier write in the same reply that was refused, rejected or failed."""
    tool: str | None = await sql.value("calls.failed_write_before", task, call.step, call.position)
    return tool


async def accept(sql: Session, task: UUID, call: Call, answer: Result) -> None:
    """Note that the call is with its tool, so that it is not made again while its callback is awaited."""
    await tasks.lock(sql, task)
    await sql.run("calls.accept", task, call.step, call.position, answer)


async def made_before(sql: Session, task: UUID, call: Call) -> int:
    """How many earlier calls of the task have run this call's tool, or are about to."""
    count: int = await sql.value("calls.made_before", task, call.step, call.position, call.tool)
    return count


async def same_since_last_write(sql: Session, task: UUID, call: Call) -> Result | None:
    return _result(await sql.value("calls.same_since_last_write", task, call.digest))


async def result_by_id(sql: Session, task: UUID, call_id: str) -> Result | None:
    return _result(await sql.value("calls.result_by_id", task, call_id))


async def result(sql: Session, task: UUID, step: int, position: int) -> Result | None:
    return _result(await sql.value("calls.result", task, step, position))


def _result(stored: JsonObject | None) -> Result | None:
    return Result(**stored) if stored else None
