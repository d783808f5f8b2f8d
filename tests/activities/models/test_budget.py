import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from harness.polling import eventually
from harness.rig import LOOK
from stewardry import AgentFileError
from stewardry.testing import HttpError, call
from stewardry_policies import budgets

BY_OUTPUT = {"name": "played", "price": {"input": 0, "output": 1000}, "max_output_tokens": 1000}
"""A call reserves 1, and costs a thousandth for each token of its reply."""


def billed(tokens, text="Done.", prompt_tokens=1):
    message = {"role": "assistant", "content": text}
    return {"choices": [{"message": message}], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": tokens}}


async def spent(rig):
    (today,) = await rig.client.controls.spending()
    return round(today.spent, 6), today.reserved


async def test_fifty_tasks_on_two_workers_spend_most_of_a_daily_budget_and_no_more(rig):
    bills, under_way, most_at_once = [], 0, 0

    async def model(request):
        nonlocal under_way, most_at_once
        most_at_once = max(most_at_once, under_way := under_way + 1)
        await asyncio.sleep(0.2)
        under_way -= 1
        bills.append((250 * 200 + 200 * 1000) / 1e6)
        return billed(200, prompt_tokens=250)

    rig.model.script, budget = model, 50 * 0.25 / 5
    priced = {"name": "played", "price": {"input": 200, "output": 1000}, "max_output_tokens": 300}
    path = rig.agent(model=priced, limits={"daily_cost": budget}, tools=[], policy={"tools": {}})
    await asyncio.gather(rig.spawn("worker", path), rig.worker(path))

    tasks = await asyncio.gather(*(rig.start() for _ in range(50)))
    ended = [await task.wait() for task in tasks]

    print(f"spent {sum(bills)} of {budget}, {most_at_once} calls at once")
    assert 0.8 * budget <= sum(bills) <= budget
    assert (await spent(rig), most_at_once > 1) == ((sum(bills), 0), True)
    paused = [task for task in ended if task.state != "completed"]
    assert len(paused) == 50 - len(bills)
    assert {(task.state, task.reason.split(":")[0]) for task in paused} == {
        ("paused", "The daily_cost limit of 2.5 is reached")
    }


@pytest.mark.parametrize("how", ["deploy", "command"])
async def test_a_raised_budget_wakes_the_tasks_that_it_stopped_but_not_one_that_a_person_paused(rig, how):
    task = await rig.run([billed(100)], model=BY_OUTPUT, limits={"daily_cost": 0.5})
    paused = await rig.start()
    held = await task.pending("handover")
    await paused.pending("handover")
    await paused.pause(by="ana")
    await task.resume()
    await task.until(lambda task: task.pending and task.pending[0].id != held.id)
    assert rig.model.requests == []

    if how == "deploy":
        await rig.worker(rig.agent(model=BY_OUTPUT, limits={"daily_cost": 5}))
    else:
        await rig.client.controls.set_budget("refunds", 5)

    await task.completes()
    await paused.until(lambda task: task.reason == "Paused by ana.")
    assert len(rig.model.requests) == 1


async def test_a_task_waits_for_midnight_on_a_timer_and_then_goes_on(rig, monkeypatch):
    first = await rig.run([billed(900)], model=BY_OUTPUT, limits={"daily_cost": 1})
    await first.completes()
    waiting = await rig.start()
    midnight = (await waiting.pending("handover")).expires_at
    (timer,) = await eventually(lambda: waiting.history("timer_started"))
    assert midnight == datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
    assert abs(datetime.now(UTC) + timer.start_to_fire_timeout.ToTimedelta() - midnight) < timedelta(minutes=5)

    monkeypatch.setattr(budgets, "end_of", lambda day: datetime.now(UTC) + timedelta(milliseconds=500))
    task = await rig.start()
    await task.pending("handover")
    await rig.sql("update stewardry.spending set day = day - 1")

    await task.completes()
    assert await spent(rig) == (0.9, 0)


@pytest.mark.parametrize("limit", [{"cost": 1.5}, {"tokens": 2400}])
async def test_a_tasks_limit_stops_it_before_the_call_that_could_pass_it_and_resume_works_in_bulk(rig, limit):
    script = [billed(900, "More?"), billed(900, "More?")]
    tasks = [await rig.run(script, model=BY_OUTPUT, limits=limit, conversation=True), await rig.start()]
    for task in tasks:
        await task.pending("question")
        await task.message("Yes.")
        assert f"The {next(iter(limit))} limit of" in (await task.pending("handover")).reason
    assert (len(rig.model.requests), await rig.client.resume_all(because="steps limit")) == (2, [])

    assert sorted(await rig.client.resume_all(agent="refunds", because="LIMIT")) == sorted(task.id for task in tasks)

    for task in tasks:
        await task.until(lambda task: task.step == 2)


async def test_a_limit_below_one_call_says_so_and_a_deploy_mends_it(rig):
    task = await rig.run([billed(1)], model=BY_OUTPUT, limits={"cost": 0.5})
    assert "is less than one model call may take (1)" in (await task.pending("handover")).reason
    await rig.stop_worker()
    await rig.worker(rig.agent(model=BY_OUTPUT, limits={"cost": 2}))

    await task.resume()

    await task.completes()


async def test_a_refused_request_is_free_and_one_that_may_have_been_served_is_charged_in_full(rig):
    async def model(request):
        if len(rig.model.requests) == 2:
            await asyncio.Event().wait()
        return HttpError(429) if len(rig.model.requests) == 1 else billed(100)

    task = await rig.run(model, model=BY_OUTPUT | {"timeout": "3s"})

    assert (await task.completes())["usage"]["cost"] == pytest.approx(1.1)
    assert (await spent(rig), [event.cost for event in await task.events("charged")]) == ((1.1, 0), [1])


async def test_the_reservation_of_a_worker_that_died_is_charged_in_full(rig):
    task = await rig.run(["More?", billed(100)], model=BY_OUTPUT, conversation=True)
    await task.pending("question")
    before, _ = await spent(rig)
    left = "select gen_random_uuid(), key, agent, (now() at time zone 'UTC')::date, 'played', 9, 1000, 1, now() + '1h'"
    await rig.sql(f"insert into stewardry.reservations {left} from stewardry.tasks")

    await task.message("Yes.")

    assert (await task.until(lambda task: task.step == 2)).usage.cost == pytest.approx(before + 1.1)
    assert await spent(rig) == (pytest.approx(before + 1.1), 0)


async def test_a_model_with_no_price_is_an_error_only_where_the_file_limits_money(rig):
    unknown = {"name": "gpt-5-mini", "fallback": "homemade"}
    with pytest.raises(AgentFileError, match=r"limits\.daily_cost cannot be kept, since homemade has no known price"):
        await rig.worker(rig.agent(model=unknown, limits={"daily_cost": 70}))

    await (await rig.run(["Done."], model="homemade", limits={"tokens": 9000})).completes()


async def test_an_alert_comes_once_at_one_and_a_half_times_the_expected_tokens(rig):
    rig.model.script = [LOOK, call("get_order", order_id="8"), call("get_order", order_id="9"), "Done."]
    await rig.worker(rig.agent(limits={"expected_tokens": 100_000}))
    usual = await rig.start()
    await usual.completes()
    first = (await usual.events("planned"))[0]
    task = await rig.start(expected_tokens=first.input_tokens)

    await task.completes()

    assert ([event.step for event in await task.events("alert")], await usual.events("alert")) == ([2], [])
