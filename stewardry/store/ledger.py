"""The ledger of writes: nothing is sent without a row here, and only one attempt can get each row."""

from itertools import groupby
from typing import Literal
from uuid import UUID

from stewardry.items import Decision, UnknownOutcome
from stewardry.records.calls import Attempt, Call, Result, Settlement, doubts, idempotency_key, sameness
from stewardry.records.checkpoints import Known
from stewardry.records.events import WriteClaimed, WriteSettled
from stewardry.records.undo import SentWrite
from stewardry.records.values import JsonObject
from stewardry.store import events, items, tasks
from stewardry.store.session import Session

Obstacle = Literal["claimed_before", "taken", "ending", "halted", "paused", "unswept"]
"""Why an attempt cannot be claimed.

`claimed_before`: by this very claimant, whose commit went unconfirmed. `paused`: a task above it is.
`unswept`: a restore may have lost other tasks' writes, and nobody has looked for them yet.
"""


async def attempts(sql: Session, task: UUID, call: Call) -> list[Attempt]:
    return [Attempt(**row) for row in await sql.rows("ledger.attempts", task, call.step, call.position)]


async def obstacle(
    sql: Session, task: UUID, token: UUID, write: WriteClaimed, *, contested: bool = False
) -> Obstacle | None:
    """What stands in the way of a claim. If nothing does, nothing will until the transaction ends.

    A write is `contested` if its verdict depends on other tasks' writes. None of those can then be claimed either.
    """
    place = (task, write.step, write.position, write.attempt)
    found: Obstacle | None = await sql.value("ledger.obstacle", *place, token, write.basis, contested)
    return found


async def claim(
    sql: Session, task: UUID, token: UUID, write: WriteClaimed, with_defaults: JsonObject, known: Known | None = None
) -> bool:
    """Take the right to send attempt number `write.attempt`, in one statement.

    False if there is an `obstacle`, or the journal lacks what is `known`. `token` is the claimant's own.
    """
    claimed = await events.append_by(
        sql,
        "ledger.claim",
        task,
        [write],
        **write.model_dump(include={"step", "position", "attempt", "tool", "basis", "approvers", "undoes"}),
        token=token,
        arguments=write.arguments,
        with_defaults=None if with_defaults == write.arguments else with_defaults,
        digest=sameness(write.tool, with_defaults),
        **events.whole_arguments(known),
    )
    return claimed is not None


async def overtaken(sql: Session, task: UUID, write: WriteClaimed) -> bool:
    """Whether the task has gone on without an attempt's outcome, as when its worker was frozen."""
    return bool(await sql.value("ledger.overtaken", task, write.step, write.position, write.attempt))


async def settle(
    sql: Session, task: UUID, write: WriteClaimed, settlement: Settlement, latency_ms: int, *, even_overtaken: bool
) -> bool:
    """Record an attempt's outcome, in one statement. False if it has one that stands, or is left as `overtaken`."""
    place = write.model_dump(include={"step", "position", "attempt"})
    said = {"outcome": settlement.outcome, "detail": settlement.result.message, "traceback": settlement.traceback}
    settled = WriteSettled(**place, tool=write.tool, latency_ms=latency_ms, **said)
    arguments = {"outcome": settlement.outcome, "settlement": settlement, "even_overtaken": even_overtaken}
    return await events.append_by(sql, "ledger.settle", task, [settled], **place, **arguments) is not None


async def conclude(sql: Session, task: UUID, call: Call, result: Result) -> None:
    """Settle a write by its callback."""
    await tasks.lock(sql, task)
    settlement = Settlement(outcome="landed" if result.status == "ok" else "refused", result=result)
    await sql.run("ledger.conclude", task, call.step, call.position, settlement.outcome, settlement)


async def give_up(sql: Session, task: UUID, call: Call) -> None:
    """Note a person's word that a write did not land, so that it counts in no total."""
    await tasks.lock(sql, task)
    await sql.run("ledger.rule_out", task, call.step, call.position)


async def unknown_outcomes(sql: Session, task: UUID) -> list[UnknownOutcome]:
    """An item for each write that would be left in doubt if the task ended now."""
    rows = [Attempt(**row) for row in await sql.rows("ledger.unfinished", task)]
    writes = [list(tried) for _, tried in groupby(rows, lambda attempt: (attempt.step, attempt.position))]
    reason = "The task ended before it was known whether this landed."
    left = [tried[-1].unknown_outcome(task, reason) for tried in writes if doubts(tried) or _pending(tried[-1])]
    item_ids = [item_id for item in left for item_id in (item.id, item.idempotency_key)]
    answered = await items.decisions(sql, task, item_ids) if left else {}
    return [item for item in left if item.id not in answered and item.idempotency_key not in answered]


async def in_doubt_below(sql: Session, task: UUID) -> bool:
    """Whether a task, or one below it, has a write in flight or with an unknown outcome."""
    return any([await unknown_outcomes(sql, key) for key in await tasks.family(sql, task)])


async def sent(sql: Session, task: UUID) -> list[SentWrite]:
    """A task's writes that landed or may have, the latest first."""
    found, all_rows = [], await sql.rows("ledger.all", task)
    decided = {row["id"]: Decision(**row["decision"]) for row in await sql.rows("ledger.answers", task)}
    for (step, position), group in groupby(all_rows, lambda r: (r["step"], r["position"])):
        rows = list(group)
        tried, key = [Attempt(**row) for row in rows], idempotency_key(task, step, position)
        answers = [decided[item_id] for item_id in (tried[-1].unknown_outcome_id(task), key) if item_id in decided]
        # The ledger's copy of a result is whole, where the call's may have been through `pick`.
        results = [
            attempt.settlement.result
            for attempt in tried
            if attempt.settlement and attempt.settlement.outcome == "landed"
        ]
        results += [Result(**rows[-1]["result"])] if rows[-1]["result"] else []
        results += [Result(status="ok", data=a.result) for a in answers if a.outcome in ("landed", "completed")]
        landed = next((result for result in results if result.status == "ok"), None)
        reported = tried[-1].settlement is not None and tried[-1].settlement.outcome == "reported"
        if landed or reported or (not results and not answers and (doubts(tried) or _pending(tried[-1]))):
            write = {name: rows[-1][name] for name in ("step", "position", "tool", "arguments")}
            found.append(
                SentWrite(
                    **write,
                    idempotency_key=key,
                    landed=landed is not None,
                    reported=reported and not landed,
                    result=landed and landed.data,
                )
            )
    return found[::-1]


def _pending(attempt: Attempt) -> bool:
    return attempt.settlement is not None and attempt.settlement.outcome == "accepted"
