"""The calls that come to gateways. A caller adds each here, and a worker makes it a step of its session."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from stewardry.errors import TooManyCalls
from stewardry.items import ABOUT_ONE_CALL
from stewardry.records.calls import Call, Result, idempotency_key
from stewardry.records.checkpoints import Checkpoint, Known
from stewardry.records.events import Event
from stewardry.records.gateway import MAX_OPEN, MAX_OPEN_BYTES, MAX_RESULT_BYTES, WITHDRAWN, StoredCall
from stewardry.records.values import Record
from stewardry.store import earlier_writes, events, tasks
from stewardry.store.session import Session

_PROMPT_AGAIN_AFTER = timedelta(minutes=10)
_SIGNAL_OVERDUE = timedelta(seconds=5)


@dataclass(frozen=True, kw_only=True)
class NewCall:
    id: str
    caller: str
    session: str
    conversation: str
    key: str | None
    written: str
    meant: str
    """All but the id are digests."""
    tool: str
    writes: bool
    arguments: str


class Received(Record):
    """A call as a worker finds it."""

    id: str
    tool: str
    arguments: str | None
    step: int | None
    done: bool


class Loaded(Record):
    """A session's task, and one of its calls."""

    task: tasks.TaskRow
    received: Received | None
    untaken: tuple[str, ...]
    """The calls whose signal may have been lost."""


async def find(sql: Session, caller: str, call_id: str) -> StoredCall | None:
    row = await sql.row("gateway_calls.by_id", MAX_RESULT_BYTES, caller, ABOUT_ONE_CALL, call_id)
    return StoredCall(**row) if row else None


async def like(sql: Session, new: NewCall) -> StoredCall | None:
    """The call with the same key; or without a key, the session's latest with the same arguments.

    Its `answer` says only whether it has one.
    """
    query, wanted = ("by_key", [new.key]) if new.key else ("latest_like", [new.conversation, new.written, new.meant])
    row = await sql.row(f"gateway_calls.{query}", 0, new.caller, ABOUT_ONE_CALL, *wanted)
    return StoredCall(**row) if row else None


async def is_reversed(sql: Session, caller: str, write: StoredCall) -> bool:
    """Whether a write has been undone, or a later one seems to have set the same thing to something else."""
    if write.task is None or write.step is None:
        return False
    undone = await earlier_writes.undone([idempotency_key(write.task, write.step, 0)]).run(sql)
    return bool(undone or (write.delivered_at and await sql.value("gateway_calls.overwritten", write.id, caller)))


async def free_key(sql: Session, caller: str, call_id: str) -> None:
    await sql.run("gateway_calls.free_key", call_id, caller)


async def claim_signal(sql: Session, caller: str, call_id: str) -> bool:
    """Whether a repeat is to tell the workflow of a call again. Temporal takes only so many signals for one run."""
    return bool(await sql.value("gateway_calls.claim_signal", call_id, caller))


async def release_signal(sql: Session, caller: str, call_id: str) -> None:
    await sql.run("gateway_calls.release_signal", call_id, caller)


async def add(sql: Session, task: UUID, new: NewCall) -> None:
    """Raises `TooManyCalls`."""
    limits = {"most": MAX_OPEN, "most_bytes": MAX_OPEN_BYTES}
    if not await sql.row_by_keywords("gateway_calls.add", task=task, **vars(new), **limits):
        raise TooManyCalls(
            f"This call was not taken. A session may have {MAX_OPEN} unfinished {'writes' if new.writes else 'reads'}, "
            f"with {MAX_OPEN_BYTES:,} bytes of arguments. Make it again once some have ended."
        )


async def drop(sql: Session, caller: str, call_id: str) -> None:
    """Forget a call that its session never took."""
    await sql.run("gateway_calls.drop", call_id, caller)


async def mark_held(sql: Session, call: StoredCall) -> None:
    await sql.run("gateway_calls.hold", call.id, call.task)


async def mark_delivered(sql: Session, caller: str, call_id: str) -> None:
    await sql.run("gateway_calls.deliver", call_id, caller)


async def withdraw(sql: Session, call: StoredCall) -> None:
    """Note that a call is no longer wanted. One that no worker has taken ends here."""
    await sql.run("gateway_calls.withdraw", call.id, call.task, WITHDRAWN)


async def claim_prompt(sql: Session, caller: str, call_id: str, prompt: str | None) -> bool:
    """Note that a call's user is shown a prompt, or with None that it is gone. False if they are looking at it."""
    return bool(await sql.value("gateway_calls.prompt", call_id, caller, prompt, _PROMPT_AGAIN_AFTER))


async def load(sql: Session, task: UUID, call_id: str | None, known: Known) -> Loaded:
    """Raises `RolledBack` if the journal lacks what is `known`."""
    wanted = {"task": task, "id": call_id, "overdue": _SIGNAL_OVERDUE, **events.whole_arguments(known)}
    row = tasks.found_whole(await sql.row_by_keywords("gateway_calls.load", **wanted), task, known)
    return Loaded(task=row["task"], received=row["request"], untaken=row["untaken"])


async def unfinished(sql: Session, task: UUID) -> dict[str, str | None]:
    """The ids of a session's unfinished calls, the oldest first. One that is with the executor has its tool."""
    return {row["id"]: row["tool"] for row in await sql.rows("gateway_calls.unfinished", task)}


async def admit(
    sql: Session, task: UUID, call: Call, told: Sequence[Event], known: Known, *, screened: bool
) -> Checkpoint | None:
    """Store a call as its session's next step. None if it is one already. The caller holds the task's lock."""
    return await events.append_by(
        sql,
        "gateway_calls.admit",
        task,
        told,
        id=call.id,
        step=call.step,
        writes=call.writes,
        screened=screened,
        digest=call.digest,
        call=call.model_dump_json(exclude={"result", "accepted"}),
        result=call.result and call.result.model_dump_json(),
        **events.whole_arguments(known),
    )


async def finish(sql: Session, task: UUID, call_id: str, answer: Result | None = None) -> bool:
    """Note that a call is over. False if its result is not one for the caller, who then needs an `answer`."""
    return bool(await sql.value("gateway_calls.finish", call_id, task, answer, MAX_RESULT_BYTES))
