"""Bringing a task whose journal has gone back into line with its workflow, as far as Temporal can tell."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID, uuid4

from temporalio.client import Client, WorkflowExecutionDescription

from stewardry.config.validation import read
from stewardry.errors import InvalidInput
from stewardry.items import Handover, item_id
from stewardry.records.checkpoints import Checkpoint, Rollback, Sent
from stewardry.records.events import Asked, MessageReceived, StateChanged
from stewardry.records.signals import GIVEN, Message
from stewardry.records.tasks import task_key, user_id
from stewardry.records.values import cut, digest
from stewardry.store import attachments, items, restores, tasks, trigger_events, workflow_events
from stewardry.store.database import Database
from stewardry.store.session import Session
from stewardry.temporal import executions, histories, protocol
from stewardry.temporal.histories import Answer, History
from stewardry.temporal.protocol import DELIVERY, Batch, Opening

_NAMED = 20
"""Writes, and answers, in a handover's reason."""


@dataclass(frozen=True)
class Reconciled:
    rollback: Rollback
    news: str | None
    """What was found, unless it had been before."""


class _Lost(NamedTuple):
    write: Sent
    below: Sequence[str] = ()
    """The agents of the lost sub-tasks, down to the one that sent it."""


async def check(database: Database, temporal: Client, run: WorkflowExecutionDescription) -> Reconciled | None:
    """Check a task's latest run against the journal, and reconcile them if they differ. None if they agree."""
    key = await executions.key_of(run)
    history = await histories.read(temporal, run, key)
    standing = await database.read(restores.standing, key, history.checkpoints, history.sent)
    if standing is None:
        if history.checkpoints or history.unreported or executions.has_closed(run):
            return await reconcile(database, temporal, run, history.checkpoints)
        if not await _is_subtask(run):  # It may have yet to meet a worker.
            await database.write(tasks.create, key, Opening.read(run.id, history.inputs)[0])
        return None
    known = {write.claim for write in await database.read(restores.lost(key).run)}
    ahead = [write for write in _writes([history])[1] if write.step > standing.step]  # Format 1 has no checkpoints.
    if standing.missing or any(
        write.may_have_landed and write.claim not in known for write in standing.unclaimed + ahead
    ):
        return await reconcile(database, temporal, run, standing.missing)
    return None


async def reconcile(
    database: Database,
    temporal: Client,
    run: WorkflowExecutionDescription,
    missing: Sequence[Checkpoint],
    sent: Sequence[Sent] = (),
) -> Reconciled:
    """Record the writes that the ledger has lost, and hand the task over, or record its end. It is safe to repeat.

    `missing` are checkpoints that the journal lacks. `sent` is what the activity that calls this has sent itself.
    """
    key = await executions.key_of(run)
    if await _is_subtask(run) and await database.read(tasks.by_key, key) is None:
        return Reconciled(Rollback(), None)  # The task above it answers for its writes.
    found = _Found(run, key, await _histories(temporal, run.id, key), missing, sent)
    for subtask_id in {subtask_id for history in found.runs for subtask_id in history.subtasks}:
        if (child := await database.read(tasks.by_key, task_key(subtask_id, str(key)))) is None:
            found.orphaned += await _writes_from(temporal, subtask_id, task_key(subtask_id, str(key)))
            continue
        found.subtasks.append(subtask_id)
        if not child.closed and (below := await executions.describe(temporal, subtask_id)):
            await check(database, temporal, below)
    return await database.write(found.store)


async def _is_subtask(run: WorkflowExecutionDescription) -> bool:
    return await run.memo_value(protocol.PARENT, None) is not None


async def _histories(temporal: Client, task_id: str, key: UUID) -> list[History]:
    """Read the history of each of a task's runs, the earliest first."""
    runs = [
        await executions.describe(temporal, task_id, each) async for each in executions.runs(temporal, task_id, key)
    ]
    ordered = sorted(filter(None, runs), key=lambda run: run.start_time)
    return [await histories.read(temporal, run, key) for run in ordered]


async def _writes_from(temporal: Client, task_id: str, key: UUID, above: Sequence[str] = ()) -> list[_Lost]:
    """Return the writes that Temporal knows of, for a task and all below it."""
    runs = await _histories(temporal, task_id, key)
    agents = [*above, *(Opening.read(task_id, run.inputs)[0].agent for run in runs[:1])]
    writes = [_Lost(write, agents) for part in _writes(runs) for write in part]
    for subtask_id in {subtask_id for history in runs for subtask_id in history.subtasks}:
        writes += await _writes_from(temporal, subtask_id, task_key(subtask_id, str(key)), agents)
    return writes


def _writes(runs: Sequence[History], later: Sequence[Sent] = ()) -> tuple[list[Sent], list[Sent]]:
    """The attempts that activities told of, each as last told; and the other calls that may have been sent."""
    reported = {write.claim: write for write in [*(attempt for history in runs for attempt in history.sent), *later]}
    keys = {write.idempotency_key for write in reported.values()}
    return list(reported.values()), [
        write for history in runs for write in history.unreported.values() if write.idempotency_key not in keys
    ]


@dataclass
class _Found:
    run: WorkflowExecutionDescription
    key: UUID
    runs: list[History]
    missing: Sequence[Checkpoint]
    sent: Sequence[Sent]
    orphaned: list[_Lost] = field(default_factory=list)
    subtasks: list[str] = field(default_factory=list)

    async def store(self, sql: Session) -> Reconciled:
        key, (reported, unreported) = self.key, _writes(self.runs, self.sent)
        since = await restores.standing(sql, key)
        opening = Opening.read(self.run.id, self.runs[0].inputs)[0]
        if await _are_lost(sql, opening, key, opening.terms.attachments or ()):
            terms = opening.terms.model_copy(update={"attachments": None})
            opening = opening.model_copy(update={"goal": opening.goal + _FILES_LOST, "terms": terms})
        await tasks.create(sql, key, opening)
        await tasks.lock(sql, key)
        standing = await restores.standing(sql, key, (), reported)
        assert standing is not None
        own = standing.unclaimed + [write for write in unreported if not await restores.accounted_for(sql, key, write)]
        every = [*map(_Lost, own), *self.orphaned]
        for write, below in sorted(every, key=lambda each: (each.write.outcome != "landed", each.write.at)):
            if write.may_have_landed:
                await restores.keep_lost(sql, key, write, below)
        lost = await restores.lost(key).run(sql)
        answers = [each for run in self.runs for each in run.answers if not since or each.at > since.updated_at]
        reason = _reason(lost, answers)
        if executions.has_closed(self.run):
            await self._end(sql, standing.step)
            return Reconciled(Rollback(step=standing.step), reason)
        claims = [str(write.claim) for write in standing.unclaimed[-1:]]
        handover_id = item_id(key, "rollback", max((each.at for each in self.missing), default=claims))
        handover = Handover(id=handover_id, step=standing.step, cause="restore", reason=f"{reason} {_ON_RESUME}")
        stored = (await items.stored(sql, key, [handover_id])).get(handover_id)
        if stored and isinstance(stored.item, Handover):
            handover = stored.item
        else:
            messages = [
                message.model_copy(update={"text": message.text + _FILES_LOST, "attachment_ids": ()})
                if await _are_lost(sql, opening, key, message.attachment_ids)
                else message
                for message in _messages(answers, handover_id, standing.step)
            ]
            await workflow_events.apply(sql, Batch(id=uuid4(), task=key, events=[*messages]))
            paused = StateChanged(step=standing.step, state="paused", reason=handover.reason)
            # What the backup had open may have been answered since. Under `signed` no workflow may close it.
            asked = Asked(step=paused.step, item=handover)
            await workflow_events.apply(sql, Batch(id=uuid4(), task=key, events=[asked, paused], pending=[handover]))
            await tasks.add_input(sql, key, handover_id, _for_the_model(lost, answers))
        rollback = Rollback(step=standing.step, handover=handover, subtasks=tuple(self.subtasks))
        return Reconciled(rollback, None if stored else reason)

    async def _end(self, sql: Session, step: int) -> None:
        await trigger_events.count_as_read(sql, self.key)
        last, state = self.runs[-1], executions.end_state(self.run)
        reason = " ".join(filter(None, [last.failure, "Postgres has lost the record of how it came to end."]))
        ended = StateChanged(step=step, state=state, reason=reason, output=last.output)
        await workflow_events.apply(sql, Batch(id=uuid4(), task=self.key, events=[ended], pending=[]))


_FILES_LOST = "\n\n[The files that came with this were lost when the database was restored.]"
_ON_RESUME = (
    "On resume the model is told this and goes on from the journal; any further call to a tool named here asks first."
)


def _reason(lost: Sequence[Sent], answers: Sequence[Answer]) -> str:
    parts = ["Postgres has lost part of this task's record, as after a restore or a failover."]
    parts.append(f"Temporal knows of these writes: {_listed(_once(lost))}." if lost else "No write was lost.")
    if answers:
        parts.append(
            f"These answers came meanwhile, and may be lost: {_listed([_described(a, 200) for a in answers])}."
        )
    return " ".join(parts)


def _for_the_model(lost: Sequence[Sent], answers: Sequence[Answer]) -> str:
    parts = ["From the runtime: the database was restored, and your latest steps are missing from this conversation."]
    if lost:
        parts.append(f"You had already made these calls. Do not repeat them: {_listed(_once(lost))}.")
    if remarks := [_described(answer, 2000) for answer in answers if answer.name in ("reply", "reject")]:
        parts.append(f"People had said: {_listed(remarks)}.")
    return " ".join(parts)


def _messages(answers: Sequence[Answer], rollback: str, step: int) -> Iterator[MessageReceived]:
    """Yield people's messages as events that deliver them again, for the model to read and for approvers to see."""
    for number, answer in enumerate(each for each in answers if each.name == "message"):
        with suppress(InvalidInput):
            message = read(Message, {name: value for name, value in answer.payload.items() if name != DELIVERY}, "It")
            name = GIVEN + message.id if message.id else digest(rollback, number)
            files = tuple(message.attachments or ())
            yield MessageReceived(step=step, id=name, text=message.text, by=message.by, attachment_ids=files)


async def _are_lost(sql: Session, opening: Opening, key: UUID, attachment_ids: Sequence[str]) -> bool:
    """Whether some attachments were uploaded after the backup. The text that they came with is kept all the same."""
    try:
        await attachments.ensure_addable(sql, key, attachment_ids, user_id(opening.user))
    except InvalidInput:
        return True
    return False


def _once(lost: Sequence[Sent]) -> list[str]:
    """Describe each write once, by the attempt that landed if one did."""
    ranked = sorted(lost, key=lambda write: write.outcome == "landed")
    best = {write.idempotency_key: write for write in ranked}
    return [str(write) for write in sorted(best.values(), key=lambda write: write.at)]


def _described(answer: Answer, length: int) -> str:
    by, text = answer.payload.get("by"), answer.payload.get("text") or answer.payload.get("note")
    return cut(answer.name + (f" by {by}" if by else "") + (f' ("{text}")' if text else ""), length)


def _listed(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _NAMED} earlier ones"] if len(lines) > _NAMED else []
    return "; ".join([*lines[-_NAMED:], *more])
