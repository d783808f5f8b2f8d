"""Calls that an MCP server is still at work on."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from stewardry.records.calls import Call, Result, Settlement
from stewardry.records.continuations import Continuation
from stewardry.records.events import WriteSettled
from stewardry.store import events, tasks
from stewardry.store.session import Session


@dataclass(frozen=True)
class Stored:
    continuation: Continuation | None
    """None once nothing waits for the call: it has an outcome, or its task is ending."""
    now: datetime


async def stored(sql: Session, task: UUID, call: Call) -> Stored:
    row = await sql.row("continuations.stored", task, call.step, call.position)
    assert row is not None
    return Stored(Continuation(**row["continuation"]) if row["continuation"] else None, row["now"])


async def change(
    sql: Session, task: UUID, call: Call, known: Continuation, how: Callable[[Continuation], Continuation]
) -> Continuation | None:
    """Change a call's continuation, and return it. None if it is no longer the one that is `known`."""
    await tasks.lock(sql, task)
    before = (await stored(sql, task, call)).continuation
    if before is None or before.id != known.id:
        return None
    after = how(before)
    await sql.run("calls.accept", task, call.step, call.position, Result(status="pending", continuation=after))
    return after


async def end(sql: Session, task: UUID, call: Call, known: Continuation, settlement: Settlement) -> None:
    """Store how the server's work has ended: a write's in the ledger, and a read's in place of its continuation."""
    await tasks.lock(sql, task)
    place = (task, call.step, call.position)
    if not await sql.value("continuations.replace", *place, known.id, None if call.writes else settlement.result):
        return
    if call.writes and (number := await sql.value("continuations.settle", *place, settlement.outcome, settlement)):
        write = call.model_dump(include={"step", "position", "tool"})
        settled = WriteSettled(**write, attempt=number, outcome=settlement.outcome, detail=settlement.result.message)
        await events.append(sql, task, [settled])


async def unfinished(sql: Session, task: UUID) -> list[Call]:
    """A task's calls that have a continuation and no result."""
    return [Call(**row["body"], accepted=row["accepted"]) for row in await sql.rows("continuations.unfinished", task)]
