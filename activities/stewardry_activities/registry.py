"""The activities, under the names by which the workflow calls them."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from temporalio import activity

from stewardry.records.tasks import Usage
from stewardry.records.values import Record
from stewardry.store import item_messages, ledger, resolutions, signatures
from stewardry.temporal import protocol
from stewardry.temporal.protocol import (
    AcknowledgeRequest,
    Acted,
    ActRequest,
    Batch,
    GrantRequest,
    Plan,
    PlanRequest,
    Recorded,
    Reviewed,
    ReviewRequest,
    Run,
    UnseenRequest,
    VerifyRequest,
    WrapUpRequest,
)
from stewardry_activities.act.activity import act
from stewardry_activities.attempt import heartbeats, leave_if_draining
from stewardry_activities.checkpoints import JournalCheck
from stewardry_activities.gate.approvals import review, review_grant
from stewardry_activities.plan.activity import plan
from stewardry_activities.plan.wrap_up import wrap_up
from stewardry_activities.record.activity import record
from stewardry_activities.runtime.runtime import Runtime


def activities(runtime: Runtime) -> list[Callable[..., Any]]:
    @activity.defn(name=protocol.PLAN)
    async def plan_activity(request: PlanRequest) -> Plan:
        leave_if_draining()
        journal_check, blank = (
            JournalCheck(request.task, request.checkpoints, request.after),
            Plan(step=0, next=Run(calls=[])),
        )
        return await journal_check.run(runtime.database, partial(plan, runtime, request), blank)

    @activity.defn(name=protocol.ACT)
    async def act_activity(request: ActRequest) -> Acted:
        leave_if_draining()
        journal_check = JournalCheck(request.task, request.checkpoints, request.step)
        return await journal_check.run(runtime.database, partial(act, runtime, request, journal_check), Acted())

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
        async with heartbeats():
            await wrap_up(runtime, request)
        return Record()

    @activity.defn(name=protocol.RECORD)
    async def record_activity(batch: Batch) -> Recorded:
        work, blank = partial(runtime.database.write, record, batch), Recorded(usage=Usage(), standing={})
        journal_check = JournalCheck(batch.task, batch.checkpoints)
        recorded = await journal_check.run(runtime.database, work, blank, creates=batch.opening is not None)
        local = runtime.local_activities(batch.opening.agent) if batch.opening else ()
        return recorded.model_copy(update={"local": local})

    @activity.defn(name=protocol.DOUBTS)
    async def doubts_activity(task: UUID) -> bool:
        async with heartbeats():
            return await runtime.database.read(ledger.in_doubt_below, task)

    @activity.defn(name=protocol.VERIFY)
    async def verify_activity(request: VerifyRequest) -> bool:
        async with heartbeats():
            return await runtime.database.statement(signatures.verify, request)

    @activity.defn(name=protocol.UNSEEN)
    async def unseen_activity(request: UnseenRequest) -> str:
        async with heartbeats():
            return await runtime.database.read(item_messages.unseen, request)

    @activity.defn(name=protocol.ACKNOWLEDGE)
    async def acknowledge_activity(request: AcknowledgeRequest) -> bool:
        async with heartbeats():
            return await runtime.database.write(resolutions.acknowledge, request)

    return [
        acknowledge_activity,
        unseen_activity,
        verify_activity,
        plan_activity,
        act_activity,
        review_activity,
        grant_activity,
        wrap_up_activity,
        record_activity,
        doubts_activity,
    ]
