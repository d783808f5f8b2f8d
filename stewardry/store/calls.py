"""Calls and their results."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from stewardry.config.policy import Requirement
from stewardry.items import Decision
from stewardry.records import large_values
from stewardry.records.argument_defaults import defaults_for
from stewardry.records.calls import SHOWN_IN_EVENT, Attempt, Call, Evidence, Result, Verdict
from stewardry.records.checkpoints import Checkpoint, Known
from stewardry.records.events import Judged, Observed
from stewardry.records.values import JsonObject
from stewardry.records.versions import AgentVersion
from stewardry.store import events, tasks
from stewardry.store.session import Lookup, Session


@dataclass(frozen=True, kw_only=True)
class LoadedCall:
    """All that the journal has of a call, as of one moment."""

    task: tasks.TaskRow
    call: Call
    decisions: dict[str, Decision] = field(default_factory=dict)
    """On the items of the call's step."""
    asked: Sequence[str] = ()
    """The ids of that step's open items."""
    attempts: Sequence[Attempt] = ()
    failed_write_before: str | None = None
    """The tool of an earlier write in the same reply that was refused, rejected or failed."""
    has_unread_input: bool = False
    read_at: float = field(default_factory=time.monotonic)
    """No later than the moment at which the attempts had their `age`."""


async def load(sql: Session, task: UUID, step: int, position: int, known: Known | None = None) -> LoadedCall | None:
    """The call at a place, if the task has one there. Raises `RolledBack` if the journal lacks what is `known`."""
    read_at = time.monotonic()
    found = await sql.row_by_keywords(
        "calls.load", task=task, step=step, position=position, **events.whole_arguments(known)
    )
    row = tasks.found_whole(found, task, known)
    if row["body"] is None:
        return None
    return LoadedCall(
        task=tasks.TaskRow(**row["task"]),
        call=Call(**row["body"], result=row["result"], accepted=row["accepted"]),
        decisions={item: Decision(**decision) for item, decision in row["decisions"].items()},
        asked=row["asked"],
        attempts=[Attempt(**attempt) for attempt in row["attempts"]],
        failed_write_before=row["failed_write_before"],
        has_unread_input=row["has_unread_input"],
        read_at=read_at,
    )


def observed(call: Call, result: Result, *, attempt: int = 1, latency_ms: int = 0) -> Observed:
    return _observed(call, result.shortened(SHOWN_IN_EVENT), attempt, latency_ms)


def _observed(call: Call, shortened: Result, attempt: int, latency_ms: int, sealed: tuple[str, ...] = ()) -> Observed:
    return Observed(
        step=call.step,
        position=call.position,
        tool=call.tool,
        result=shortened,
        sealed=sealed,
        attempt=attempt,
        latency_ms=latency_ms,
    )


@dataclass(frozen=True)
class Summary:
    """What is stored beside a result. It is for people, and so is of the result before any of it was sealed."""

    shortened: Result
    digest: str
    sealed: tuple[str, ...] = ()


async def summary(result: Result) -> Summary:
    """Make a result's summary. For a large one that takes a while, so do it before any transaction."""
    if large_values.is_large(result.data):
        return await large_values.off_loop(_large_summary, result)
    return Summary(result.shortened(SHOWN_IN_EVENT), result.digest)


def _large_summary(result: Result) -> Summary:
    as_text = result.model_copy(update={"data": large_values.text_of(result.data)})
    return Summary(as_text.shortened(SHOWN_IN_EVENT), as_text.digest)


async def finish(
    sql: Session,
    task: UUID,
    call: Call,
    result: Result,
    *,
    attempt: int,
    latency_ms: int = 0,
    known: Known | None = None,
    summarised: Summary | None = None,
) -> Checkpoint | None:
    """Give a call its result, in one statement. None if it has one already, or the journal lacks what is `known`."""
    summarised = summarised or await summary(result)
    return await events.append_by(
        sql,
        "calls.finish",
        task,
        [_observed(call, summarised.shortened, attempt, latency_ms, summarised.sealed)],
        step=call.step,
        position=call.position,
        result=result,
        result_digest=summarised.digest,
        **events.whole_arguments(known),
    )


async def rejudge(sql: Session, task: UUID, call: Call, verdict: Verdict) -> None:
    """Put a new verdict on record. `call` is as the journal has it, with the model's arguments."""
    await tasks.lock(sql, task)
    body = call.model_copy(update={"verdict": verdict}).model_dump(mode="json", exclude={"result", "accepted"})
    if await sql.value("calls.rejudge", task, call.step, call.position, body, verdict):
        await events.append(
            sql, task, [Judged(step=call.step, position=call.position, tool=call.tool, verdict=verdict)]
        )


def succeeded_before(
    task: UUID, call: Call, required: Requirement, version: AgentVersion, *, or_shadow: bool
) -> Lookup[bool]:
    """Whether an earlier call of the task meets a requirement of this one."""
    same = {name: call.arguments.get(name) for name in required.same}
    defaults = defaults_for(version.tools[required.tool], {}) if required.tool in version.tools else {}
    place = (task, call.step, call.position)
    return Lookup("calls.succeeded_before", *place, required.tool, same, or_shadow, defaults, read=bool)


def evidence(task: UUID, step: int, tools: Sequence[str]) -> Lookup[list[Evidence]]:
    """What some tools had returned when the model planned a step, the latest first."""
    return Lookup("calls.evidence", task, step, tools, read=lambda rows: [Evidence(**row) for row in rows])


async def accept(sql: Session, task: UUID, call: Call, answer: Result) -> None:
    """Note that the call is with its tool, so that it is not made again while its callback is awaited."""
    await tasks.lock(sql, task)
    await sql.run("calls.accept", task, call.step, call.position, answer)


async def tool_that_linked(sql: Session, task: UUID, uri: str, before: int) -> str | None:
    """The tool of the latest call before a step whose result has a link."""
    tool: str | None = await sql.value("calls.tool_that_linked", task, uri, before)
    return tool


async def unsent(sql: Session, task: UUID, call_id: str, before: int) -> Call | None:
    """A call of an earlier step that has no result, and that the ledger does not have."""
    row = await sql.row("calls.unsent", task, call_id, before)
    return Call(**row["body"]) if row and not row["sent"] else None


async def unasked_after(sql: Session, task: UUID, call: Call) -> list[Call]:
    """The later calls of its reply that have yet to run, and need nobody."""
    return [Call(**row["body"]) for row in await sql.rows("calls.unasked_after", task, call.step, call.position)]


def made_before(task: UUID, call: Call, under: UUID) -> Lookup[int]:
    """How many earlier calls have run this call's tool, or are about to, in the task `under` and those below it."""
    place = (task, call.step, call.position)
    return Lookup("calls.made_before", *place, call.tool, under, read=lambda rows: rows[0]["count"])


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
    """The latest calls to some tools whose arguments or result have some text in them, without their results."""
    return [Call(**row["body"]) for row in await sql.rows("calls.containing", task, text, tools, limit)]


async def said(sql: Session, task: UUID, text: str, limit: int) -> list[tuple[int, str]]:
    """Return people's latest messages that have some text in them, each with the `seq` of its event."""
    return [(row["seq"], row["text"]) for row in await sql.rows("calls.said", task, text, limit)]


async def same_since_last_write(sql: Session, task: UUID, call: Call) -> Result | None:
    return _result(await sql.value("calls.same_since_last_write", task, call.digest))


async def result_text(sql: Session, task: UUID, call_id: str, longest: int | None = None) -> str | None:
    """Return a call's result as JSON, or an empty text if it has more than `longest` bytes."""
    text: str | None = await sql.value("calls.result_text", task, call_id, longest)
    return text


async def result(sql: Session, task: UUID, step: int, position: int) -> Result | None:
    return _result(await sql.value("calls.result", task, step, position))


def _result(stored: JsonObject | None) -> Result | None:
    return Result(**stored) if stored else None
