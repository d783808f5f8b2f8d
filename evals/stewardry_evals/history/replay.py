"""Running recorded calls through a proposed policy. No model is asked, and no tool is called.

The tasks are written again, in the order of time, into a scratch journal, and each call is judged there by the code
that judges production's. What came after a call stays as it was recorded, whatever its new verdict.
"""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from stewardry.records import events
from stewardry.records.calls import Call, Verdict
from stewardry.records.events import Event
from stewardry.records.trajectories import RecordedCall, Trajectory
from stewardry.records.values import JsonObject, Record
from stewardry.records.versions import AgentVersion, Tool
from stewardry.settings import Settings
from stewardry.store import agents, archive, knowledge, tasks
from stewardry.store import events as journal
from stewardry.store.session import Session
from stewardry.temporal.protocol import Opening
from stewardry_activities.act import results
from stewardry_activities.gate import inputs
from stewardry_activities.models.transport import Transport
from stewardry_activities.runtime.agents import DeployedAgent
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_evals.trials.agent_under_test import RUNTIME_TOOLS
from stewardry_evals.trials.sandbox import host, scratch
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate import access
from stewardry_policies.gate.inputs import deny


class Change(Record):
    task: str
    step: int
    position: int
    tool: str
    arguments: JsonObject
    before: Verdict
    after: Verdict


class Replay(Record):
    agent: str
    version: str
    tasks: int
    calls: int
    changes: list[Change]


async def replay(deployed: DeployedAgent, recorded: Sequence[Trajectory], servers: Settings | None = None) -> Replay:
    version, judged = deployed.version, []
    # An import has no times of its own, and shares no totals with anything.
    groups = [
        [trajectory for trajectory in recorded if not trajectory.task.origin],
        *([trajectory] for trajectory in recorded if trajectory.task.origin),
    ]
    async with host(servers) as hosting, scratch(hosting) as (_, database):
        for group in groups:
            judged += [
                judged_call
                async for judged_call in _judged(Runtime(database, {}, Transport(os.environ)), deployed, group)
            ]
            await database.write(archive.wipe)
    changes = [
        Change(
            task=task,
            step=call.step,
            position=call.position,
            tool=call.tool,
            arguments=call.arguments,
            before=call.verdict,
            after=verdict,
        )
        for task, call, verdict in judged
        if (call.verdict.action, call.verdict.needs and call.verdict.needs.model_dump(exclude={"shown"}))
        != (verdict.action, verdict.needs and verdict.needs.model_dump(exclude={"shown"}))
    ]
    return Replay(agent=version.name, version=version.id, tasks=len(recorded), calls=len(judged), changes=changes)


async def _judged(
    runtime: Runtime, deployed: DeployedAgent, group: Sequence[Trajectory]
) -> AsyncIterator[tuple[str, RecordedCall, Verdict]]:
    database, version = runtime.database, deployed.version
    for task in (trajectory.task for trajectory in group):
        opening = Opening(id=task.id, agent=version.name, goal=task.goal, user=task.user, terms=task.terms.inherited)
        await database.write(tasks.create, task.key, opening)
        await database.write(agents.pin, task.key, version)
    moments = [(at, trajectory.task, entry) for trajectory in group for at, entry in _moments(trajectory, version)]
    for at, task, entry in sorted(moments, key=lambda moment: moment[0]):
        row = await database.read(tasks.row, task.key)
        ctx = TaskContext(runtime, row.model_copy(update={"now": at, "step": entry.step}), version, deployed)
        if not isinstance(entry, RecordedCall):
            await database.write(_apply, ctx, entry)
        elif verdict := await database.write(_judge, ctx, entry):
            yield task.id, entry, verdict


def _moments(trajectory: Trajectory, proposed: AgentVersion) -> Iterator[tuple[datetime, RecordedCall | Event]]:
    """A task's calls, and the events that verdicts depend on, each with its time.

    A call counts from when it was sent, or else planned. A task's own order is kept.
    """
    unplaced = {(call.step, call.position): call for call in trajectory.calls}
    at, called = trajectory.task.created_at, {call.tool: call.terms for call in unplaced.values()}
    for event in trajectory.events:
        match event:
            case events.WriteClaimed() | events.Observed() if call := unplaced.pop((event.step, event.position), None):
                yield (at := max(at, call.at)), call
            case events.Lifted() if _from_dropped_fields(event, called.get(event.tool), proposed.tools.get(event.tool)):
                yield at, event
            case events.Lifted() | events.Tainted() if event.tool in called:
                pass  # The proposed policy says what a call's result means.
            case events.Lifted() | events.Tainted() | events.StateUpdated() | events.Granted():
                yield (at := max(at, event.at or at)), event
    yield from ((max(at, call.at), call) for call in unplaced.values())


def _from_dropped_fields(fact: events.Lifted, old: Tool | None, new: Tool | None) -> bool:
    """Whether a fact's record must be used, instead of lifting the fact again from the stored result.

    After `pick`, a stored result may no longer give the fact. If the fact is defined as it was, its record stands.
    """
    return bool(old and new and old.pick and old.facts.get(fact.name) == new.facts.get(fact.name))


async def _apply(sql: Session, ctx: TaskContext, event: Event) -> None:
    match event:
        case events.Lifted():
            await knowledge.lift(sql, ctx.key, [event])
        case events.Tainted():
            await knowledge.taint(sql, ctx.key, event.tool, event.step)
        case events.Granted():
            await tasks.grant(sql, ctx.key, event)
        case events.StateUpdated():
            await journal.append(sql, ctx.key, [event])
            if event.phase in ctx.version.policy.phases:
                await knowledge.set_phase(sql, ctx.key, event.phase)


async def _judge(sql: Session, ctx: TaskContext, recorded: RecordedCall) -> Verdict | None:
    """Write a recorded call into the scratch journal, and return its verdict under the proposed policy.

    It is None for a call that no policy decides: one to a built-in tool, or one that was refused before it reached the
    gate.
    """
    tool = ctx.version.tools.get(recorded.tool)
    call = await archive.add_call(sql, ctx.key, replace(recorded, terms=tool))
    ungated = recorded.verdict.action == "deny" and recorded.verdict.checks in ((), ("waiting",))
    verdict = (
        None
        if ungated or (tool is None and recorded.tool in RUNTIME_TOOLS)
        else await _verdict(sql, ctx, call, recorded)
    )
    if tool and tool.writes and recorded.cleared:
        landed = recorded.result is not None and recorded.result.status == "ok"
        await archive.add_write(
            sql, ctx.key, replace(recorded, outcome=recorded.outcome or ("landed" if landed else "refused"))
        )
    if recorded.result:
        await results.store(sql, ctx, call.model_copy(update={"arguments": recorded.arguments}), recorded.result)
    return verdict


async def _verdict(sql: Session, ctx: TaskContext, call: Call, recorded: RecordedCall) -> Verdict:
    if (tool := ctx.version.tools.get(call.tool)) is None:
        return deny("tools", f"the agent would not have {call.tool}")
    try:
        bound = access.bound_arguments(tool, ctx.rule_variables({}))
    except Unevaluable as error:
        return access.unbindable(tool, error)
    planned = call.model_copy(update={"arguments": recorded.proposed | bound})
    verdict = await inputs.judge(sql, ctx, planned)
    if recorded.arguments == recorded.proposed or not verdict.asks:
        return verdict
    return await inputs.judge(sql, ctx, planned, recorded.arguments | bound)  # Only one that asks can be edited.
