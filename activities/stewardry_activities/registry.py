"""The activities, under the names by which the workflow calls them."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from temporalio import activity

from stewardry.records.tasks import Usage
from stewardry.records.values import JsonObject, Record
from stewardry.store import item_messages, ledger, pauses, resolutions, signatures, task_writes
from stewardry.temporal import protocol
from stewardry.temporal.protocol import (
    AbandonRequest,
    AcknowledgeRequest,
    Acted,
    ActRequest,
    Batch,
    Expiry,
    ExpiryRequest,
    GrantRequest,
    Plan,
    PlanRequest,
    Recorded,
    ResultRequest,
    Reviewed,
    ReviewRequest,
    Run,
    Served,
    ServeRequest,
    UnseenRequest,
    VerifyRequest,
    WrapUpRequest,
)
from stewardry_activities.act.activity import act
from stewardry_activities.act.server_work import abandon
from stewardry_activities.attempt import ActivityAttempt
from stewardry_activities.checkpoints import JournalCheck
from stewardry_activities.gate.approvals import review, review_grant
from stewardry_activities.gateway.activity import serve
from stewardry_activities.plan.activity import plan
from stewardry_activities.plan.wrap_up import wrap_up
from stewardry_activities.record.activity import record
from stewardry_activities.record.releases import release_subtasks
from stewardry_activities.retries import heartbeats
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.slots import Kind, Slots
from stewardry_activities.task_results import earlier_result


def activities(runtime: Runtime, slots: Slots) -> list[Callable[..., Any]]:
    @activity.defn(name=protocol.PLAN)
    async def plan_activity(request: PlanRequest) -> Plan:
        attempt = await ActivityAttempt.current(request.checkpoints, request.after, request.retry)

        async def work() -> Plan:
            async with slots.hold(request.agent, "step", request.tenant, stay=attempt.timed_out):
                return await plan(runtime, request, attempt)

        return await attempt.journal.run(runtime.database, request.task, work, Plan(step=0, next=Run(calls=[])))

    @activity.defn(name=protocol.SERVE)
    async def serve_activity(request: ServeRequest) -> Served:
        attempt = await ActivityAttempt.current(request.checkpoints, request.after, request.retry)

        async def work() -> Served:
            async with slots.hold(request.agent, "read", request.tenant, stay=attempt.timed_out):
                return await serve(runtime, request, attempt)

        return await attempt.journal.run(runtime.database, request.task, work, Served())

    @activity.defn(name=protocol.ACT)
    async def act_activity(request: ActRequest) -> Acted:
        attempt = await ActivityAttempt.current(request.checkpoints, request.step, request.retry)

        async def work() -> Acted:
            kind: Kind = "write" if request.writes else "read"
            async with slots.hold(request.agent, kind, request.tenant, stay=attempt.timed_out):
                return await act(runtime, request, attempt)

        return await attempt.journal.run(runtime.database, request.task, work, Acted())

    @activity.defn(name=protocol.REVIEW)
    async def review_activity(request: ReviewRequest) -> Reviewed:
        async with heartbeats():
            return await review(runtime, request)

    @activity.defn(name=protocol.GRANT)
    async def grant_activity(request: GrantRequest) -> Reviewed:
        async with heartbeats():
            return await review_grant(runtime, request)

    @activity.defn(name=protocol.WRAP_UP)
    async def wrap_up_activity(request: WrapUpRequest) -> Record:
        async with heartbeats(), slots.hold(request.agent, "step", request.tenant):
            await wrap_up(runtime, request, await ActivityAttempt.current())
        return Record()

    @activity.defn(name=protocol.RECORD)
    async def record_activity(batch: Batch) -> Recorded:
        journal = JournalCheck(batch.checkpoints)

        async def work() -> Recorded:
            if batch.opening is None:
                await runtime.database.read(journal.verify, batch.task)
            recorded = await runtime.database.write(record, batch)
            await release_subtasks(runtime.database, batch)
            return recorded

        return await journal.run(runtime.database, batch.task, work, Recorded(usage=Usage(), standing={}))

    @activity.defn(name=protocol.DOUBTS)
    async def doubts_activity(task: UUID) -> bool:
        async with heartbeats():
            return await runtime.database.read(ledger.in_doubt_below, task)

    @activity.defn(name=protocol.UNSENT)
    async def unsent_activity(task: UUID) -> str:
        async with heartbeats():
            return await runtime.database.read(task_writes.why_not_finish, task)

    @activity.defn(name=protocol.VERIFY)
    async def verify_activity(request: VerifyRequest) -> bool:
        async with heartbeats():
            return await runtime.database.change(signatures.verify, request)

    @activity.defn(name=protocol.UNSEEN)
    async def unseen_activity(request: UnseenRequest) -> str:
        async with heartbeats():
            return await runtime.database.read(item_messages.unseen, request)

    @activity.defn(name=protocol.ACKNOWLEDGE)
    async def acknowledge_activity(request: AcknowledgeRequest) -> bool:
        async with heartbeats():
            return await runtime.database.write(resolutions.acknowledge, request)

    @activity.defn(name=protocol.EXPIRY)
    async def expiry_activity(request: ExpiryRequest) -> Expiry:
        async with heartbeats():
            return Expiry(at=await runtime.database.read(pauses.subtask_expiry, request))

    @activity.defn(name=protocol.ABANDON)
    async def abandon_activity(request: AbandonRequest) -> Record:
        async with heartbeats():
            await abandon(runtime, request)
        return Record()

    @activity.defn(name=protocol.RESULT)
    async def result_activity(request: ResultRequest) -> JsonObject:
        return await earlier_result(runtime.database, request)

    return [
        result_activity,
        abandon_activity,
        expiry_activity,
        acknowledge_activity,
        unseen_activity,
        unsent_activity,
        verify_activity,
        plan_activity,
        serve_activity,
        act_activity,
        review_activity,
        grant_activity,
        wrap_up_activity,
        record_activity,
        doubts_activity,
    ]
