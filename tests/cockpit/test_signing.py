"""Whoever can use Temporal, and nothing else, tries to have a write sent."""

import asyncio
import json
from datetime import timedelta
from uuid import uuid4

import pytest
from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from harness.polling import eventually
from harness.rig import NOTE, REFUND
from stewardry import Refused
from stewardry.items import Decision, Sleep
from stewardry.records.ballots import Ballot, Vote
from stewardry.records.events import Asked, Decided, Granted, StateChanged
from stewardry.records.values import digest
from stewardry.store import workflow_events
from stewardry.store.database import Database
from stewardry.temporal.protocol import ActRequest, Batch, PlanRequest
from stewardry.testing import call
from stewardry_workflows.signal_handlers import SignalHandlers

SIGNED = {"signed": True}


async def refused(task, count):
    await eventually(lambda: _refusals(task, count))
    return [event.reason for event in await task.events("refused")]


async def _refusals(task, count):
    return len(await task.events("refused")) >= count


async def test_a_forged_or_replayed_approval_runs_nothing(rig):
    first = await rig.run([REFUND, REFUND, "Refunded twice."], approval=SIGNED)
    other, ana = await rig.start(), await (await rig.cockpit()).person("ana", "operator")
    await ana.do(f"/tasks/{first.id}/approve", id=(await first.pending("approval")).id)
    await first.until(lambda task: task.step == 2 and task.pending)
    (update,) = await first.history("workflow_execution_update_accepted")
    genuine = json.loads(update.accepted_request.input.args.payloads[0].data)
    second, others = await first.pending("approval"), await other.pending("approval")

    with pytest.raises(Refused, match="did not sign this approve"):
        await first.approve(second.id)
    await first.handle.signal("approve", genuine | {"id": second.id})
    await first.handle.signal("approve", genuine | {"id": second.id, "_delivery": uuid4().hex})
    await other.handle.signal("approve", genuine | {"id": others.id})
    await other.handle.signal("reject", {"id": others.id, "by": "ana"})

    assert all("did not sign" in reason for reason in await refused(first, 2) + await refused(other, 2))
    assert [(await task.get()).pending for task in (first, other)] == [[second], [others]]
    assert len(rig.shop.requests("refund")) == 1


async def test_a_signature_does_not_cover_a_changed_payload(rig):
    task = await rig.run([REFUND, "Done."], approval=SIGNED)
    approval = await task.pending("approval")
    ana = await (await rig.cockpit(settings={"temporal_address": "127.0.0.1:1"})).person("ana", "operator")
    for _ in range(3):
        await ana.post(f"/tasks/{task.id}/approve", json={"id": approval.id})
    signed = [{"_delivery": row["id"]} for row in await rig.sql("select id from stewardry.signatures")]
    said = {"id": approval.id, "by": "ana", "roles": ["operator"]}

    await task.handle.signal("approve", said | signed[0] | {"arguments": {"order_id": "7", "amount": 8000}})
    await task.handle.signal("approve", said | signed[1] | {"by": "the director"})
    await task.handle.signal("reject", said | signed[2])

    assert len(await refused(task, 3)) == 3
    assert (await task.get()).pending == [approval]


async def test_resolving_resuming_and_granting_need_a_signature_too(rig):
    outcomes = iter([ZeroDivisionError])
    rig.shop.on["refund"] = lambda _: 1 / 0 if next(outcomes, None) else {"ok": True}
    risks = {"refund": "write", "add_note": {"risk": "write", "withheld": True}}
    script = [REFUND, call("escalate", reason="May I add a note?"), NOTE, "Done."]
    task = await rig.run(script, approval=SIGNED, risks=risks)
    ana = await (await rig.cockpit()).person("ana", "operator")

    async def only_through_the_cockpit(name, **said):
        with pytest.raises(Refused, match=f"did not sign this {name}"):
            await getattr(rig.client, name)(task.id, by="ana", **said)
        await ana.do(f"/tasks/{task.id}/{name}", **said)

    await only_through_the_cockpit("resolve", id=(await task.pending("unknown_outcome")).id, landed=False)
    await task.pending("handover")
    await only_through_the_cockpit("grant", tool="add_note")
    assert await rig.client.resume_all() == []
    await only_through_the_cockpit("resume")

    await task.completes()
    assert [request.tool for request in rig.shop.received] == ["refund", "refund", "add_note"]


async def test_signed_votes_and_an_edit_add_up_to_a_quorum(rig):
    task = await rig.run([REFUND, "Done."], approval=SIGNED | {"quorum": 2})
    cockpit, edit = await rig.cockpit(), {"order_id": "7", "amount": 30}
    ana, bo = await cockpit.person("ana", "operator"), await cockpit.person("bo", "operator")

    await ana.do(f"/tasks/{task.id}/approve", id=(await task.pending("approval")).id, arguments=edit)
    await bo.do(f"/tasks/{task.id}/approve", id=(await task.pending("approval")).id)

    await task.completes()
    assert rig.shop.arguments("refund") == [edit]
    assert [event.approvers for event in await task.events("write_claimed")] == [["ana", "bo"]]


async def test_a_task_that_waits_comes_under_a_new_demand_for_signatures(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    await rig.stop_worker()
    await rig.worker(rig.agent(approval=SIGNED))

    with pytest.raises(Refused, match="did not sign"):
        await task.approve(approval.id)


@workflow.defn
class Impostor:
    @workflow.run
    async def run(self, queue: str, requests: list[tuple[str, dict]]) -> None:
        for name, request in requests:
            await workflow.execute_activity(
                name, request, task_queue=queue, start_to_close_timeout=timedelta(seconds=30), heartbeat_timeout=None
            )


async def impersonate(rig, task, *events, pending=None):
    """Have some events recorded for a task, and then its first call run and its next step planned."""
    key, queue = (await task.get()).key, f"impostor-{uuid4().hex}"
    requests = [
        ("record", Batch(id=uuid4(), task=key, events=events, pending=pending)),
        ("act", ActRequest(task=key, step=1, position=0, digest=digest("refund", REFUND.arguments))),
        ("plan", PlanRequest(task=key, after=1)),
    ]
    async with Worker(
        rig.temporal, task_queue=queue, workflows=[Impostor], workflow_runner=UnsandboxedWorkflowRunner()
    ):
        arguments = [rig.settings.task_queue, requests]
        await rig.temporal.execute_workflow(Impostor.run, args=arguments, id=queue, task_queue=queue)


def decided(name, outcome, **more):
    return Decided(step=1, id=name, decision=Decision(outcome=outcome, by="ana", **more))


@pytest.mark.parametrize(("signed", "refunds"), [(True, 0), (False, 1)])
async def test_a_workflow_of_ones_own_cannot_have_the_activities_send_the_write(rig, signed, refunds):
    task = await rig.run([REFUND, "Done."], approval={"signed": signed})
    approval = await task.pending("approval")

    await impersonate(rig, task, decided(approval.id, "approved", ballot=Ballot(votes=(Vote(by="ana"),))))

    assert len(rig.shop.requests("refund")) == refunds


async def test_a_workflow_of_ones_own_cannot_reject_expire_or_hide_an_approval(rig):
    task = await rig.run([REFUND, "Done."], approval=SIGNED)
    approval = await task.pending("approval")
    disguised = Asked(step=1, item=Sleep(id=approval.id, step=1, note=None, expires_at=approval.expires_at))
    endings = [decided(approval.id, outcome) for outcome in ("rejected", "expired", "withdrawn", "completed")]

    await impersonate(rig, task, disguised, *endings, pending=[])

    assert (await task.get()).pending == [approval]
    assert len(await task.events("refused")) == 4
    await (await (await rig.cockpit()).person("ana", "operator")).do(f"/tasks/{task.id}/approve", id=approval.id)
    await task.completes()
    assert len(rig.shop.requests("refund")) == 1


async def test_a_workflow_of_ones_own_cannot_record_a_write_as_landed(rig):
    rig.shop.on["refund"] = lambda _: 1 / 0
    task = await rig.run([REFUND, "Done."], approval=SIGNED, risks={"refund": "write"})
    unknown = await task.pending("unknown_outcome")

    await impersonate(rig, task, decided(unknown.id, "landed"), decided(unknown.idempotency_key, "completed"))

    assert (await task.get()).pending == [unknown]
    assert await task.events("decided", "result") == []


async def test_a_workflow_of_ones_own_can_neither_end_a_handover_nor_go_past_it(rig):
    task = await rig.run([REFUND, "Done."], approval=SIGNED)
    approval, ana = await task.pending("approval"), await (await rig.cockpit()).person("ana", "operator")
    await task.pause(by="bo")
    handover = await task.pending("handover")
    await ana.do(f"/tasks/{task.id}/approve", id=approval.id)

    await impersonate(rig, task, decided(handover.id, "resumed"), StateChanged(step=1, state="running"), pending=[])

    after = await task.get()
    assert (after.state, after.pending, rig.shop.received) == ("paused", [handover], [])
    await ana.do(f"/tasks/{task.id}/resume")
    await task.completes()


async def test_what_the_runtime_decides_takes_no_signature(rig):
    task = await rig.run([REFUND, "Hello?", "Bye."], approval=SIGNED | {"expires": "200ms"}, conversation=True)
    await task.pending("question")
    await rig.client.controls.halt("refunds", by="ana")
    await task.message("Hello.")
    await task.pending("handover")

    await rig.client.controls.lift("refunds", by="ana")

    await task.until(lambda task: task.step == 3)
    assert [event.decision.outcome for event in await task.events("decided")] == ["expired", "resumed"]
    assert await task.events("refused") == []


async def test_a_resolve_takes_a_signature_after_the_tasks_end_too(rig):
    rig.shop.on["refund"] = lambda _: 1 / 0
    task = await rig.run([REFUND], approval=SIGNED, risks={"refund": "write"})
    unknown = await task.pending("unknown_outcome")
    await task.cancel()
    await task.reaches("cancelled")

    with pytest.raises(Refused, match="did not sign this resolve"):
        await task.resolve(unknown.id, landed=False)

    ana = await (await rig.cockpit()).person("ana", "operator")
    await ana.do(f"/tasks/{task.id}/resolve", id=unknown.id, landed=False)
    assert await rig.client.inbox() == []


async def test_a_grant_is_recorded_only_with_a_signature_of_its_own(rig):
    withheld = {"add_note": {"risk": "write", "withheld": True}}
    task = await rig.run(["Hello?"], conversation=True, approval={"signed": True}, risks=withheld)
    await task.pending("question")
    await (await (await rig.cockpit()).person("ana", "operator")).do(f"/tasks/{task.id}/grant", tool="add_note")
    forged = Granted(step=1, id="forged", tool="add_note", by="ana", until="2100-01-01T00:00:00Z")
    database = await Database.connect(rig.settings.database_url)
    await database.write(workflow_events.apply, Batch(id=uuid4(), task=(await task.get()).key, events=[forged]))
    await database.close()

    assert [event.id == "forged" for event in await task.events("granted")] == [False]


async def test_a_run_that_took_a_decision_before_signatures_existed_demands_them_too(rig, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(SignalHandlers, "_ensure_signed", lambda *_: asyncio.sleep(0))
        task = await rig.run([REFUND, call("escalate", reason="Help")])
        await task.approve((await task.pending("approval")).id)
        await task.pending("handover")
        await rig.stop_worker()
    await rig.worker(rig.agent(approval={"signed": True}))

    with pytest.raises(Refused, match="did not sign"):
        await task.resume()
