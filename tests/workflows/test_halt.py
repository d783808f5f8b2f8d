import asyncio

import pytest

from harness.polling import eventually
from harness.rig import NOTE, REFUND
from stewardry import InvalidInput, Refused
from stewardry.store import workflow_events
from stewardry.testing import call
from stewardry_activities.gate import precheck


async def test_a_halt_stops_approved_writes_and_new_tasks_of_its_agent_until_it_is_lifted(rig):
    controls = rig.client.controls
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    with pytest.raises(InvalidInput, match="did you mean refunds"):
        await controls.halt("refund", by="ana")

    assert await controls.halt("refunds", by="ana", note="Bad prompt") == []
    await task.approve(approval.id)
    new = await rig.start()

    held = await task.pending("handover")
    await task.resume()
    await task.until(lambda task: task.pending and task.pending[0].id != held.id)
    assert "halted by ana: Bad prompt" in (await new.pending("handover")).reason
    assert (rig.shop.received, len(rig.model.requests)) == ([], 1)
    with pytest.raises(Refused, match="there is one on refunds"):
        await controls.lift(by="ana")
    assert sorted(await controls.lift("refunds", by="ana")) == sorted([task.id, new.id])
    await task.completes()
    await new.pending("approval")
    assert len(rig.shop.received) == 1


async def test_no_write_starts_once_halt_has_returned_and_none_is_lost(rig):
    rig.model.script = [*([call("add_note", text=f"{step}.{n}") for n in range(3)] for step in range(2)), "Done."]
    await rig.worker(rig.agent())
    tasks = await asyncio.gather(*(rig.start() for _ in range(8)))
    await rig.shop.got("add_note", 5)

    await rig.client.controls.halt(by="ana")
    sent = len(rig.shop.received)

    assert "paused" in [(await task.wait()).state for task in tasks]
    assert len(rig.shop.received) == sent
    await rig.client.controls.lift(by="ana")
    for task in tasks:
        await task.completes()
    assert len(rig.shop.received) == len({request.key for request in rig.shop.received}) == 48


async def test_a_halt_between_the_gate_and_the_claim_still_stops_the_write(rig, monkeypatch):
    async def halt(ctx, call, guard):
        await rig.client.controls.halt(by="ana")

    monkeypatch.setattr(precheck, "refusal", halt)

    task = await rig.run([NOTE, "Done."])

    assert ((await task.pending("handover")).hold, rig.shop.received) == ("halt", [])


@pytest.mark.slow
async def test_a_halt_lists_the_write_in_flight_and_holds_its_resend(rig):
    release = rig.shop.hold("add_note")
    task = await rig.run([NOTE, "Done."], risks={"add_note": {"risk": "write", "recovery": "key", "timeout": "4s"}})
    await rig.shop.got("add_note")

    (write,) = await rig.client.controls.halt(by="ana")

    assert (write.task, (await task.pending("handover")).hold, len(rig.shop.received)) == (task.id, "halt", 1)
    await rig.client.controls.lift(by="ana")
    await task.completes()
    assert len(rig.shop.received) == 2
    release.set()


async def test_a_halt_lists_the_write_that_a_cancelled_task_left_in_doubt_until_it_is_resolved(rig):
    release = rig.shop.hold("add_note")
    task = await rig.run([NOTE, "Done."], risks={"add_note": {"risk": "write", "timeout": "200ms"}})
    await task.pending("unknown_outcome")
    await task.cancel()
    await task.reaches("cancelled")

    assert [write.task for write in await rig.client.controls.halt(by="ana")] == [task.id]
    [entry] = await rig.client.inbox()
    await task.resolve(entry.item.id, by="ana", landed=True)
    assert await rig.client.controls.halt(by="ana") == []
    release.set()


async def test_a_task_that_is_held_just_as_the_halt_is_lifted_goes_on(rig, monkeypatch):
    apply, lifted = workflow_events.apply, []

    async def late(sql, batch):
        if batch.pending and not lifted:
            lifted.append(await rig.client.controls.lift(by="ana"))
        return await apply(sql, batch)

    monkeypatch.setattr(workflow_events, "apply", late)
    await rig.client.controls.halt(by="ana")

    await (await rig.run(["Done."])).completes()

    assert await eventually(lambda: lifted) == [[]]


async def test_a_second_stop_is_kept_with_its_author_and_note(rig):
    await rig.client.controls.halt(by="ana", note="Bad prompt")
    await rig.client.controls.halt(by="bo", note="Do not lift")

    (halt,) = await rig.client.controls.halts()

    assert [(stop.by, stop.note) for stop in halt.stops] == [("ana", "Bad prompt"), ("bo", "Do not lift")]
    assert (halt.by, halt.note, halt.at) == ("ana", "Bad prompt", halt.stops[0].at)


@pytest.mark.parametrize("lifted_between", [False, True])
async def test_a_lift_that_has_not_seen_the_latest_stop_is_refused(rig, lifted_between):
    controls = rig.client.controls
    await controls.halt(by="ana")
    (shown,) = await controls.halts()
    if lifted_between:
        await controls.lift(by="cy")
    await controls.halt(by="bo", note="Do not lift")

    with pytest.raises(Refused, match="bo: Do not lift"):
        await controls.lift(by="ana", seen=shown.stops[-1].at)

    (standing,) = await controls.halts()
    await controls.lift(by="ana", seen=standing.stops[-1].at)
    assert await controls.halts() == []


async def test_a_held_task_names_the_stops_that_hold_it_now(rig):
    controls = rig.client.controls
    await controls.halt(by="ana", note="Bad prompt")
    task = await rig.run(["Done."])
    await task.pending("handover")

    await controls.halt("refunds", by="bo", note="Do not lift")
    await controls.halt("refunds", by="cy")

    held, (listed,) = await task.get(), await rig.client.list()
    assert held.reason.startswith("The agent is halted by ana: Bad prompt; by bo: Do not lift; by cy. The task goes on")
    assert held.pending[0].reason == listed.reason == held.reason
    await controls.lift(by="ana")
    assert (await task.get()).reason.startswith("The agent is halted by bo: Do not lift; by cy.")


async def test_a_halt_that_the_first_release_stores_shows_as_one_stop(rig):
    await rig.sql(
        """insert into stewardry.halts (agent, "by", note) values ('*', 'ana', 'Old') on conflict do nothing"""
    )

    (halt,) = await rig.client.controls.halts()

    assert [(stop.by, stop.note) for stop in halt.stops] == [("ana", "Old")]
