import asyncio
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from harness.cockpit import SECRETS, refusal
from harness.polling import eventually
from stewardry import AgentFileError
from stewardry.config.agent import Limits
from stewardry.store import accounts, agents, spending, tasks
from stewardry.store.database import Database
from stewardry.temporal.protocol import Opening
from stewardry.testing import call
from stewardry_policies import budgets

MODEL = {"name": "played", "price": {"input": 0, "output": 1000}, "max_output_tokens": 1000}
"""A call reserves 1."""
COSTS_ONE = {
    "choices": [{"message": {"role": "assistant", "content": "Done."}}],
    "usage": {"prompt_tokens": 1, "completion_tokens": 1000},
}


async def requester_of(rig, script, limits, **agent):
    rig.model.script = script
    await rig.worker(rig.agent(model=MODEL, requesters=True, limits=limits, **agent), env=SECRETS)
    rig.front = await rig.cockpit()
    return await rig.front.person("bo", "requester")


async def held_after_one(rig, limits):
    bo = await requester_of(rig, [COSTS_ONE], limits)
    await rig.task(await bo.start()).completes()
    task = rig.task(await bo.start(id="held-" + uuid4().hex))
    return bo, task, await task.pending("handover")


@pytest.mark.slow
async def test_a_requester_who_starts_and_cancels_tasks_spends_a_tenth_of_the_day_and_is_then_refused(rig):
    async def model(request):
        return COSTS_ONE if request.goal == "Mine" else await asyncio.Event().wait()

    bo = await requester_of(rig, model, {"daily_cost": 20})
    for sent in (1, 2):
        task = rig.task(await bo.start())
        await eventually(lambda sent=sent: len(rig.model.requests) == sent)
        await bo.do(f"/tasks/{task.id}/cancel")
        await task.reaches("cancelled")
        await eventually(lambda task=task: task.events("charged"))

    refused = await bo.post("/tasks", json={"agent": "refunds", "goal": "More"})

    assert "Your budget for today with refunds is spent" in refusal(refused, 429)
    assert 0 < int(refused.headers["Retry-After"]) <= 86_400
    await rig.task(await (await rig.front.person("cy", "requester")).start("Mine")).completes()
    assert (await rig.client.controls.spending())[0].spent == 3


async def test_a_held_task_says_why_and_goes_on_when_the_days_budget_is_raised(rig):
    bo, task, held = await held_after_one(rig, {"daily_cost": 15})
    assert (held.cause, held.reason.split(":")[0]) == ("user_daily_cost", "The user_daily_cost limit of 1.5 is reached")
    assert datetime.fromisoformat((await bo.read(f"/tasks/{task.id}"))["over_budget_until"]) == held.expires_at
    refusal(await bo.post("/tasks", json={"agent": "refunds", "goal": "More"}), 429)
    assert await bo.start(id=task.id) == task.id

    assert await rig.client.controls.set_budget("refunds", 30) == [task.id]

    await task.completes()
    await rig.task(await bo.start()).completes()


@pytest.mark.slow
async def test_a_limit_that_is_set_is_raised_by_a_deploy_and_not_by_the_days_budget(rig):
    _, task, _ = await held_after_one(rig, {"user_daily_cost": 1.5})
    assert await rig.client.controls.set_budget("refunds", 1000) == []

    await rig.worker(rig.agent(model=MODEL, requesters=True, limits={"user_daily_cost": 2}))

    await task.completes()


@pytest.mark.slow
async def test_a_held_task_goes_on_when_the_day_turns(rig, monkeypatch):
    monkeypatch.setattr(budgets, "end_of", lambda day: datetime.now(UTC) + timedelta(milliseconds=500))
    _, task, _ = await held_after_one(rig, {"daily_cost": 15})

    await rig.sql("delete from stewardry.spending")

    await task.completes()


async def test_the_default_leaves_alone_the_tasks_that_a_program_starts_for_one_user(rig):
    await requester_of(rig, [COSTS_ONE], {"daily_cost": 5}, conversation=True)
    service = await rig.front.person("shop", "operator")

    for _ in range(2):
        await rig.task(await service.start(user={"id": "shop"})).pending("question")


async def test_a_limit_that_is_set_covers_every_task_with_a_user_and_the_day_so_far(rig):
    rig.model.script = [COSTS_ONE]
    await rig.worker(rig.agent(model=MODEL))
    await (await rig.start(user={"id": 7})).completes()
    await rig.worker(rig.agent(model=MODEL, limits={"user_daily_cost": 1.5}))

    again, *others = [await rig.start(user=user) for user in ({"id": "7"}, {"id": "8"}, None, None)]

    assert (await again.pending("handover")).cause == "user_daily_cost"
    for other in others:
        await other.completes()


async def test_staff_hear_of_only_the_first_of_a_users_held_tasks(rig):
    channel = {"webhook": {"url": f"{rig.model.url}/hook", "secret_env": "HOOK_SECRET"}, "about": ["budget"]}
    await requester_of(rig, [COSTS_ONE], {"user_daily_cost": 0.5}, notify=[channel])
    for user in ("bo", "bo", "bo", "cy"):
        await (await rig.start(user={"id": user})).pending("handover")

    cards = (await (await rig.front.person("ana", "operator")).read("/inbox"))["items"]

    assert [card["user"]["id"] for card in cards] == ["bo", "cy"]
    assert [entry.user["id"] for entry in await rig.client.inbox()] == ["bo", "cy"]
    assert len(await rig.sql("select from stewardry.notices")) == 2


async def test_a_sub_task_spends_from_its_requesters_share(rig):
    rig.agent(name="clerk", model=MODEL)
    script = [call("clerk", goal="Settle it")]
    bo = await requester_of(
        rig, script, {"daily_cost": 10}, tools=[{"agent": {"file": "clerk.yaml"}}], policy={"tools": {}}
    )

    below = await rig.task(await bo.start()).pending("subtask")

    assert (await rig.task(below.task).pending("handover")).cause == "user_daily_cost"


async def test_reservations_on_many_connections_stay_within_a_users_limit(rig):
    database, limits = await Database.connect(rig.settings.database_url), Limits(daily_cost=1000, user_daily_cost=3.05)
    await database.write(agents.register, "a", None, 1000.0)
    await database.write(spending.lock_day, "a")
    keys = [uuid4() for _ in range(10)]

    async def spend(key):
        await database.write(tasks.create, key, Opening(id=str(key), agent="a", goal="g", user={"id": "bo"}))
        room, paid = spending.Room(budget=1000, share=0.8, tokens=None, cost=None, top=key, limits=limits), 0
        while True:
            worst = spending.Reservation(id=uuid4(), model="m", input_tokens=1, output_tokens=1, cost=0.1)
            if not await database.change(spending.reserve_if_room, key, "a", worst, timedelta(minutes=1), room):
                return paid
            await database.change(spending.settle, worst.id, 0.1)
            paid += 1

    paid = sum(await asyncio.gather(*map(spend, keys)))

    (account,) = await database.read(accounts.of_task, keys[0], limits)
    await database.close()
    assert (paid, account.spent, account.reserved) == (30, pytest.approx(3), 0)


async def test_the_limit_is_an_error_for_a_model_with_no_price(rig):
    with pytest.raises(AgentFileError, match=r"limits\.user_daily_cost cannot be kept"):
        await rig.worker(rig.agent(model="homemade", limits={"user_daily_cost": 1}))


async def test_a_conversation_that_a_program_started_is_the_requesters_once_they_write_to_it(rig):
    bo = await requester_of(rig, [COSTS_ONE] * 3, {"daily_cost": 15}, conversation=True)
    task = await rig.start(user={"id": "bo"})
    for step in (1, 2):
        await task.until(lambda task, step=step: task.step == step and task.state == "waiting_input")
        await bo.do(f"/tasks/{task.id}/message", text="And?")

    assert (await task.pending("handover")).cause == "user_daily_cost"
