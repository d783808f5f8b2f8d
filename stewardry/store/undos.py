"""What an undo has to compensate: the writes of a task and of all below it, the latest first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import dropwhile
from uuid import UUID

from stewardry.errors import InvalidInput, Refused
from stewardry.records import undo
from stewardry.records.ballots import Ballot
from stewardry.records.calls import Result, idempotency_key
from stewardry.records.tasks import CLOSED, Ancestor, State, Task
from stewardry.records.undo import Reversal, SentWrite, Took, Undo, UndoStarter
from stewardry.records.values import JsonObject, Record
from stewardry.records.versions import AgentVersion, Tool
from stewardry.store import agents, approvers, earlier_writes, knowledge, ledger, signatures
from stewardry.store.session import Session

ArgumentsFor = Callable[[SentWrite, Mapping[str, Tool]], JsonObject]
"""Makes the arguments of a write's compensation, or raises `InvalidInput`."""
WithPolicy = Callable[[Reversal, Sequence[AgentVersion], JsonObject, Ballot | None], Reversal]
"""Adds what a compensation's own policies will ask, given its task's facts and any ballot that it asks for already."""


class Writer(Record):
    """The task that is undone, or one below it."""

    key: UUID
    id: str
    agent: str
    lineage: list[Ancestor]
    state: State


@dataclass(frozen=True)
class FamilyWrite:
    write: SentWrite
    reversal: Reversal
    writer: Writer
    tools: Mapping[str, Tool]
    """The writer's."""
    branch: Writer | None
    """The direct sub-task that made it, or that is above its writer. None for the task's own write."""


class Share(Record):
    """A sub-task of an undo, with the idempotency keys of the writes that it was given."""

    key: UUID
    id: str
    agent: str
    goal: str
    state: State
    reason: str | None
    created_at: datetime
    writes: list[str]


async def family_writes(
    sql: Session, task: UUID, tools: Mapping[str, Tool], but_for: UUID | None = None
) -> list[FamilyWrite]:
    """Return what an undo does about each write. Raises `Refused` if a sub-task that wrote has not ended.

    `tools` are the task's own, and a sub-task's are those of its agent's current version. What the undo `but_for` and
    its sub-tasks have sent does not count as an obstacle.
    """
    root, *below = [Writer(**row) for row in await sql.rows("undos.writers", task)]
    tools_of, branch_of = {task: tools}, dict[UUID, Writer]()
    for writer in below:
        if writer.state not in CLOSED:
            raise Refused(f"The sub-task {writer.id} is {writer.state}. Cancel it first, or wait for it to end.")
        parent, version = writer.lineage[-1], await agents.current(sql, writer.agent)
        own = version.tools if version else {}
        tools_of[writer.key] = undo.with_undos_of(tools_of[parent.key], own) if parent.binds else own
        branch_of[writer.key] = branch_of.get(parent.key, writer)
    sent = {
        write.idempotency_key: (write, writer)
        for writer in (root, *below)
        for write in await ledger.sent(sql, writer.key)
        if undo.worth_listing(write, tools_of[writer.key])
    }
    own_work = await compensations(sql, but_for) if but_for else {}
    landed = {key for key, result in own_work.items() if result and result.status == "ok"}
    undone, found = await earlier_writes.undone([key for key in sent if key not in landed], but_for).run(sql), []
    confirmed = {row["undoes"] for row in await sql.rows("task_writes.undone", list(undone))} if undone else set()
    for row in await sql.rows("undos.order", list(tools_of)):
        if (key := idempotency_key(*row)) in sent:
            write, writer = sent[key]
            whose = {"task": None if writer is root else writer.id}
            planned = undo.reversal(write, tools_of[writer.key], undone, confirmed).model_copy(update=whose)
            found.append(FamilyWrite(write, planned, writer, tools_of[writer.key], branch_of.get(writer.key)))
    return found


async def preview(
    sql: Session, task: Task, starter: UndoStarter, arguments_for: ArgumentsFor, with_policy: WithPolicy
) -> Undo:
    """Return what an undo by `starter` would do, by each agent's current version."""
    version = await agents.current(sql, task.agent)
    writes, took = await family_writes(sql, task.key, version.tools if version else {}), dict[str, Took]()
    for writer in {each.writer.key: each.writer for each in writes}.values():
        signed, current = await signatures.demanded(sql, writer.key), await agents.current(sql, writer.agent)
        took |= {
            key: Took(write.took, signed, current) for key, write in (await approvers.by_write(sql, writer.key)).items()
        }
    planned, judged = undo.preview([_with_arguments(each, arguments_for) for each in writes], took, starter), []
    for each, write in zip(writes, planned.writes, strict=True):
        if write.compensation_arguments is None:
            judged.append(write)
            continue
        facts = await knowledge.facts(each.writer.key).run(sql)
        asked = took[each.write.idempotency_key].ballot if write.asks else None
        judged.append(with_policy(write, await _policies(sql, task.key, each.writer), facts, asked))
    return planned.model_copy(update={"writes": judged})


async def _policies(sql: Session, task: UUID, writer: Writer) -> list[AgentVersion]:
    """The current versions of a writer's agent, and of those up to the undone `task` whose policies bind it."""
    above = dropwhile(lambda ancestor: ancestor.key != task, writer.lineage)
    names = [writer.agent, *(ancestor.agent for ancestor in above if ancestor.binds)]
    return [version for name in names if (version := await agents.current(sql, name))]


def _with_arguments(found: FamilyWrite, arguments_for: ArgumentsFor) -> Reversal:
    if not found.reversal.compensation:
        return found.reversal
    try:
        return found.reversal.model_copy(update={"compensation_arguments": arguments_for(found.write, found.tools)})
    except InvalidInput as error:
        return found.reversal.model_copy(update={"warning": f"its arguments cannot be made: {error}"})


async def compensations(sql: Session, task: UUID) -> dict[str, Result | None]:
    """The result of each call of an undo and of its sub-tasks, by the idempotency key of the write that it is for."""
    rows = await sql.rows("undos.compensations", task)
    return {row["undoes"]: Result(**row["result"]) if row["result"] else None for row in rows}


async def give_share(sql: Session, task: UUID, writes: Sequence[str]) -> None:
    await sql.run("undos.give_share", task, writes)


async def share_of(sql: Session, task: UUID) -> list[str] | None:
    """The writes that an undo is limited to, if it is another's sub-task."""
    writes: list[str] | None = await sql.value("undos.share", task)
    return writes


async def shares(sql: Session, task: UUID) -> list[Share]:
    """An undo's direct sub-tasks, the oldest first."""
    return [Share(**row) for row in await sql.rows("undos.shares", task)]
