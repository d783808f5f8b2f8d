"""The ledger of writes: nothing is sent without a row here, and only one attempt can get each row."""

from collections.abc import Awaitable, Callable
from itertools import groupby
from typing import Literal
from uuid import UUID

from stewardry.items import UnknownOutcome
from stewardry.records.calls import Attempt, Call, Result, Settlement, doubts, idempotency_key, sameness
from stewardry.records.events import WriteClaimed, WriteSettled
from stewardry.records.tasks import CLOSED
from stewardry.records.undo import Reversal, SentWrite, reversal, worth_listing
from stewardry.records.values import JsonObject
from stewardry.store import agents, earlier_writes, events, holds, items, sweeps, tasks
from stewardry.store.database import Session

Claim = Literal["claimed", "claimed_before", "taken", "ending", "halted", "overtaken", "unswept"]
StillCleared = Callable[[Session], Awaitable[bool]]


async def attempts(sql: Session, task: UUID, call: Call) -> list[Attempt]:
    return [Attempt(**row) for row in await sql.rows("ledger.attempts", task, call.step, call.position)]


async def claim(
    sql: Session,
    task: UUID,
    token: UUID,
    write: WriteClaimed,
    with_defaults: JsonObject,
    still_cleared: StillCleared | None = None,
) -> Claim:
    """Take the right to send attempt number `write.attempt`.

    `token` lets a claimant whose commit went unconfirmed recognise its own claim. A task that is being cancelled
    sends only what settles an earlier attempt, and a closed one nothing. `still_cleared` is for a write whose
    verdict depends on other tasks' writes: it is asked while none of them can be claimed, and not until any that
    a restore may have lost have been looked for.
    """
    row = await tasks.lock(sql, task)
    place = (task, write.step, write.position, write.attempt)
    if holder := await sql.value("ledger.claimed_by", *place):
        return "claimed_before" if holder == token else "taken"
    if row["state"] in CLOSED or (row["cancelling"] and write.basis != "key"):
        return "ending"
    answerable = sorted({row["agent"], *row["above_agents"]})
    if await holds.halt_on(sql, answerable):
        return "halted"
    if still_cleared:
        if await sweeps.pending(sql):
            return "unswept"
        for agent in answerable:
            await earlier_writes.lock(sql, agent)
        if not await still_cleared(sql):
            return "overtaken"
    applied = None if with_defaults == write.arguments else with_defaults
    content = (write.tool, write.arguments, applied, sameness(write.tool, with_defaults))
    if not await sql.value("ledger.claim", *place, token, *content, write.basis, write.approvers, write.undoes):
        return "taken"
    await events.append(sql, task, [write])
    return "claimed"


async def settle(sql: Session, task: UUID, write: WriteClaimed, settlement: Settlement, latency_ms: int) -> bool:
    """Record an attempt's outcome. Returns whether the task had gone on without it, as when this worker was frozen."""
    await tasks.lock(sql, task)
    place = (task, write.step, write.position, write.attempt)
    overtaken = await sql.value("ledger.settle", *place, settlement.outcome, settlement)
    if overtaken is not None:
        settled = WriteSettled(
            step=write.step,
            position=write.position,
            tool=write.tool,
            attempt=write.attempt,
            latency_ms=latency_ms,
            outcome=settlement.outcome,
            detail=settlement.result.message,
        )
        await events.append(sql, task, [settled])
    return bool(overtaken)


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
    names = [name for item in left for name in (item.id, item.idempotency_key)]
    answered = await items.decisions(sql, task, names) if left else {}
    return [item for item in left if item.id not in answered and item.idempotency_key not in answered]


async def in_doubt_below(sql: Session, task: UUID) -> bool:
    """Whether a task, or one below it, has a write in flight or with an unknown outcome."""
    return any([await unknown_outcomes(sql, key) for key in await tasks.family(sql, task)])


async def sent(sql: Session, task: UUID) -> list[SentWrite]:
    """An ended task's writes that landed or may have, the latest first."""
    found = []
    for (step, position), group in groupby(await sql.rows("ledger.all", task), lambda r: (r["step"], r["position"])):
        rows = list(group)
        tried, key = [Attempt(**row) for row in rows], idempotency_key(task, step, position)
        answers = await items.decisions(sql, task, [tried[-1].unknown_outcome_id(task), key])
        # The ledger's copy of a result is whole, where the call's may have been through `pick`.
        results = [each.settlement.result for each in tried if each.settlement and each.settlement.outcome == "landed"]
        results += [Result(**rows[-1]["result"])] if rows[-1]["result"] else []
        results += [
            Result(status="ok", data=a.result) for a in answers.values() if a.outcome in ("landed", "completed")
        ]
        landed = next((result for result in results if result.status == "ok"), None)
        reported = tried[-1].settlement is not None and tried[-1].settlement.outcome == "reported"
        if landed or reported or (not results and not answers and (doubts(tried) or _pending(tried[-1]))):
            write = {"step": step, "tool": tried[-1].tool, "arguments": tried[-1].arguments, "idempotency_key": key}
            found.append(
                SentWrite(
                    **write, landed=landed is not None, reported=reported and not landed, result=landed and landed.data
                )
            )
    return found[::-1]


async def reversals(sql: Session, task: UUID, agent: str) -> list[Reversal]:
    """What an undo would do about each write, by the agent's latest version."""
    writes, version = await sent(sql, task), await agents.current(sql, agent)
    undone = await earlier_writes.undone(sql, [write.idempotency_key for write in writes])
    tools = version.tools if version else {}
    return [reversal(write, tools, undone) for write in writes if worth_listing(write, tools)] + await below(sql, task)


async def below(sql: Session, task: UUID) -> list[Reversal]:
    """The writes of a task's sub-tasks, which its own undo leaves alone."""
    found = []
    for key in (await tasks.family(sql, task))[:0:-1]:
        writes, name = await sent(sql, key), (await tasks.row(sql, key)).id
        undone = await earlier_writes.undone(sql, [write.idempotency_key for write in writes])
        found += [
            Reversal(step=write.step, tool=write.tool, arguments=write.arguments, obstacle=f"undo the sub-task {name}")
            for write in writes
            if write.idempotency_key not in undone
        ]
    return found


def _pending(attempt: Attempt) -> bool:
    return attempt.settlement is not None and attempt.settlement.outcome == "accepted"
