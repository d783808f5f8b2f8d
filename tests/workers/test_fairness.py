"""One agent's model hangs, and the other's tasks go on."""

import asyncio

import pytest

from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND

SLOTS = 6
SCRIPTS = {"Hang": ["Done."], "Refund": [REFUND, "Done."], "New": [LOOK, NOTE, "Done."]}


@pytest.fixture
async def hanging(rig):
    """A worker for two agents. Until the event is set, the model never answers a task whose goal is Hang."""
    release = asyncio.Event()

    async def play(request):
        if request.goal == "Hang":
            await release.wait()
        return SCRIPTS[request.goal][request.turn]

    rig.model.script, rig.settings = play, rig.settings.model_copy(update={"max_activities": SLOTS})
    rig.agent(name="greedy")
    await rig.worker(rig.agent().parent)
    yield release
    release.set()


async def fill(rig, count, **options):
    tasks = await asyncio.gather(*(rig.start("Hang", "greedy", **options) for _ in range(count)))
    await eventually(lambda: sum(request.goal == "Hang" for request in rig.model.requests) >= SLOTS)
    return tasks


@pytest.mark.slow
async def test_another_agents_write_and_new_task_finish_while_a_backlog_hangs(rig, hanging):
    approval = await (approved := await rig.start("Refund")).pending("approval")
    stuck = await fill(rig, 5 * SLOTS)

    await approved.approve(approval.id)
    await approved.completes()
    await (await rig.start("New")).completes()

    assert sum(request.goal == "Hang" for request in rig.model.requests) == SLOTS
    hanging.set()
    assert {(await task.completes())["output"] for task in stuck} == {"Done."}
    assert await rig.client.inbox() == []


async def test_an_agents_write_does_not_wait_for_its_own_model_calls(rig, hanging):
    approval = await (approved := await rig.start("Refund", "greedy")).pending("approval")
    await fill(rig, 3 * SLOTS)

    await approved.approve(approval.id)

    await rig.shop.got("refund")
    assert not hanging.is_set()


async def test_a_halt_stops_the_requests_under_way_and_a_lift_makes_them_again(rig, hanging):
    stuck = await fill(rig, SLOTS + 2)

    await rig.client.controls.halt("greedy", by="ana")

    assert {(await task.pending("handover")).hold for task in stuck} == {"halt"}
    hanging.set()
    await rig.client.controls.lift("greedy", by="ana")
    assert {(await task.completes())["output"] for task in stuck} == {"Done."}


@pytest.mark.slow
async def test_waiting_for_a_slot_uses_up_no_attempts(rig, hanging, monkeypatch):
    monkeypatch.setattr("stewardry_activities.slots._ATTEMPTS_TO_SPARE", 2)
    stuck = await fill(rig, 3 * SLOTS)

    async def started_afresh():
        return any([len(await task.history("activity_task_scheduled")) > 2 for task in stuck])

    await eventually(started_afresh)
    hanging.set()

    assert {(await task.completes())["output"] for task in stuck} == {"Done."}


async def test_another_tenants_task_of_the_same_agent_finishes_while_a_tenants_backlog_hangs(rig, hanging):
    stuck = await fill(rig, 3 * SLOTS, tenant="acme")

    other = await rig.start("New", "greedy", tenant="globex")
    await other.completes()

    assert sum(request.goal == "Hang" for request in rig.model.requests) == SLOTS
    scheduled = await stuck[0].history("activity_task_scheduled") + await other.history("activity_task_scheduled")
    assert {each.priority.fairness_key for each in scheduled} == {"acme/greedy", "globex/greedy"}
