"""Calls and their results."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from stewardry.config.policy import Requirement
from stewardry.items import Decision
from stewardry.records.calls import Call, Evidence, Result, Verdict
from stewardry.records.defaults import defaults_for
from stewardry.records.events import SHOWN_IN_EVENT, Judged, Observed
from stewardry.records.values import JsonObject
from stewardry.records.versions import AgentVersion
from stewardry.store import events, tasks
from stewardry.store.database import Session


@dataclass(frozen=True)
class Loaded:
    task: tasks.TaskRow
    call: Call | None
    decisions: dict[str, Decision]
    """On the items of the call's step."""
    asked: list[str]
    """The ids of its items that are open."""


async def load(sql: Session, task: UUID, step: int, position: int) -> Loaded:
    row = tasks.found(await sql.row("calls.load", task, step, position), task)
    call = row["body"] and Call(**row["body"], result=row["result"], accepted=row["accepted"])
    decisions = {item: Decision(**decision) for item, decision in row["decisions"].items()}
    return Loaded(tasks.TaskRow(**row["task"]), call, decisions, row["asked"])


def observed(call: Call, result: Result, *, attempt: int = 1, latency_ms: int = 0) -> Observed:
    return Observed(
        step=call.step,
        position=call.position,
        tool=call.tool,
        result=result.shortened(SHOWN_IN_EVENT),
        attempt=attempt,
        latency_ms=latency_ms,
    )


async def finish(sql: Session, task: UUID, call: Call, result: Result, *, attempt: int, latency_ms: int = 0) -> bool:
    """Give a call its result, in one statement. False if it has one, since the first stands."""
    event = observed(call, result, attempt=attempt, latency_ms=latency_ms)
    return await events.append_by(sql, "calls.finish", task, [event], call.step, call.position, result, result.digest)


async def rejudge(sql: Session, task: UUID, call: Call, verdict: Verdict) -> None:
    """Put a new verdict on record. `call` is as the journal has it, with the model's arguments."""
    await tasks.lock(sql, task)
    body = call.model_copy(update={"verdict": verdict}).model_dump(mode="json", exclude={"result", "accepted"})
    if await sql.value("calls.rejudge", task, call.step, call.position, body, verdict):
        await events.append(
            sql, task, [Judged(step=call.step, position=call.position, tool=call.tool, verdict=verdict)]
        )


async def succeeded_before(
    sql: Session, task: UUID, call: Call, required: Requirement, version: AgentVersion, *, or_shadow: bool
) -> bool:
    same = {name: call.arguments.get(name) for name in required.same}
    defaults = defaults_for(version.tools[required.tool], {}) if required.tool in version.tools else {}
    place = (task, call.step, call.position)
    return bool(await sql.value("calls.succeeded_before", *place, required.tool, same, or_shadow, defaults))


async def evidence(sql: Session, task: UUID, step: int, tools: Sequence[str]) -> list[Evidence]:
    """What some tools had returned when the model planned a step, the latest first."""
    return [Evidence(**row) for row in await sql.rows("calls.evidence", task, step, tools)]


async def failed_write_before(sql: Session, task: UUID, call: Call) -> str | None:
    """The tool of an earlier write in the same reply that was refused, rejected or failed."""
    tool: str | None = await sql.value("calls.failed_write_before", task, call.step, call.position)
    return tool


async def accept(sql: Session, task: UUID, call: Call, answer: Result) -> None:
    """Note that the call is with its tool, so that it is not made again while its callback is awaited."""
    await tasks.lock(sql, task)
    await sql.run("calls.accept", task, call.step, call.position, answer)


async def unsent(sql: Session, task: UUID, call_id: str, before: int) -> Call | None:
    """A call of an earlier step that has no result, and that the ledger does not have."""
    row = await sql.row("calls.unsent", task, call_id, before)
    return Call(**row["body"]) if row and not row["sent"] else None


async def unasked_after(sql: Session, task: UUID, call: Call) -> list[Call]:
    """The later calls of its reply that have yet to run, and need nobody."""
    return [Call(**row["body"]) for row in await sql.rows("calls.unasked_after", task, call.step, call.position)]


async def made_before(sql: Session, task: UUID, call: Call, under: UUID) -> int:
    """How many earlier calls have run this call's tool, or are about to, in a task and those below it."""
    count: int = await sql.value("calls.made_before", task, call.step, call.position, call.tool, under)
    return count


async def ids_taken(sql: Session, task: UUID, ids: Sequence[str]) -> set[str]:
    return {row["id"] for row in await sql.rows("calls.ids_taken", task, ids)}


async def result_event(sql: Session, task: UUID, call_id: str) -> tuple[int, Result] | None:
    """A call's whole result, and the `seq` of its event."""
    row = await sql.row("calls.result_event", task, call_id)
    return (row["seq"], Result(**row["result"])) if row else None


async def first_of_step(sql: Session, task: UUID, step: int) -> str | None:
    call_id: str | None = await sql.value("calls.of_step", task, step)
    return call_id


async def containing(sql: Session, task: UUID, text: str, tools: Sequence[str], limit: int) -> list[Call]:
    """The latest calls to some tools whose arguments or result have some text in them."""
    rows = await sql.rows("calls.containing", task, text, tools, limit)
    return [Call(**row["body"], result=row["result"]) for row in rows]


async def said(sql: Session, task: UUID, text: str, limit: int) -> list[tuple[int, str]]:
    """The latest of people's messages that have some text in them, each with the `seq` of its event."""
    return [(row["seq"], row["text"]) for row in await sql.rows("calls.said", task, text, limit)]


async def same_since_last_write(sql: Session, task: UUID, call: Call) -> Result | None:
    return _result(await sql.value("calls.same_since_last_write", task, call.digest))


async def result_by_id(sql: Session, task: UUID, call_id: str) -> Result | None:
    return _result(await sql.value("calls.result_by_id", task, call_id))


async def result(sql: Session, task: UUID, step: int, position: int) -> Result | None:
    return _result(await sql.value("calls.result", task, step, position))


async def compensations(sql: Session, task: UUID) -> dict[str, Result | None]:
    """The result of each of an undo's calls, by the idempotency key of the write that it is for."""
    return {row["undoes"]: _result(row["result"]) for row in await sql.rows("calls.compensations", task)}


def _result(stored: JsonObject | None) -> Result | None:
    return Result(**stored) if stored else None
