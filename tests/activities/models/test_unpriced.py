"""Models with no price: their cost is unknown, and a daily limit in tokens holds them."""

import asyncio
import json
from datetime import timedelta
from uuid import uuid4

import asyncpg
import pytest

from harness.cockpit import SECRETS, refusal
from stewardry import InvalidInput
from stewardry.agent import load_agents
from stewardry.records.costs import format_total
from stewardry.records.statistics import Figures, row, summed
from stewardry.store import agents, spending, tasks
from stewardry.store.database import Database
from stewardry.store.session import SQL, Appended, query
from stewardry.temporal.protocol import Opening
from stewardry.testing import HttpError, HttpResponse, call
from stewardry_activities.runtime.agents import AgentLoader
from stewardry_activities.tools.source_pool import Sources
from stewardry_workers.embedded.throwaway import isolated
from stewardry_workers.telemetry.metrics import Metrics

HOMEMADE = {"name": "homemade", "max_output_tokens": 10_000}
NO_TOOLS = {"tools": [], "policy": {"tools": {}}}
TEN_THOUSAND = {
    "choices": [{"message": {"role": "assistant", "content": "Done."}}],
    "usage": {"prompt_tokens": 100, "completion_tokens": 9_900},
}


@pytest.mark.parametrize(
    ("costs", "shown"),
    [
        ([0.1, 0.02], "0.1200"),
        ([0.12, None], "at least 0.1200"),
        ([0.0, None], "unknown"),
        ([0.0], "0.0000"),
        ([2.04e-7], "0.0000002"),
    ],
)
def test_a_sum_says_what_is_known_and_whether_there_is_more(costs, shown):
    assert format_total(costs) == shown


def test_an_evaluations_trials_add_up_to_what_is_known():
    unknown, priced = Figures(unpriced_requests=2), Figures(cost=0.5)

    assert [row(*summed(parts))[-1] for parts in ([unknown] * 2, [unknown, priced])] == ["unknown", "at least 0.5000"]


async def test_the_cost_of_a_task_with_no_price_is_null_in_its_result_in_statistics_and_in_the_day(rig):
    task = await rig.run([TEN_THOUSAND], model=HOMEMADE, **NO_TOOLS)

    usage = (await task.completes())["usage"]

    total, (today,) = (await rig.client.controls.overview()).total, await rig.client.controls.spending()
    assert (usage["cost"], usage["unpriced_requests"]) == (total.cost, total.unpriced_requests) == (None, 1)
    assert (today.spent, today.unpriced_tokens, today.reserved_tokens, today.token_budget) == (None, 10_000, 0, 50e6)


@pytest.mark.slow
async def test_commands_say_unknown_and_what_holds_the_model(rig):
    task = await rig.run([TEN_THOUSAND], model=HOMEMADE, **NO_TOOLS)
    await task.completes()
    commands = [("show", task.id), ("report",), ("budget", "refunds", "--today-tokens", "70000")]

    shown, report, budget, checked = await asyncio.gather(
        *(rig.stewardry(*command) for command in commands), rig.stewardry("check", rig.folder / "refunds.yaml")
    )

    assert "cost unknown" in shown.out
    assert "unknown" in report.out
    assert ("unknown" in budget.out, "10,000 of 70,000" in budget.out) == (True, True)
    assert "daily_unpriced_tokens holds it to 50,000,000 tokens a day" in " ".join(checked.out.split())


async def test_metrics_count_unpriced_requests_and_tokens_and_give_no_cost(rig):
    task = await rig.run([TEN_THOUSAND], model=HOMEMADE, **NO_TOOLS)
    await task.completes()
    loaders = {agent.name: AgentLoader(agent, Sources(rig.env)) for agent in load_agents([rig.folder / "refunds.yaml"])}
    metrics, database = Metrics(loaders), await Database.connect(rig.settings.database_url, size=1)

    metrics.count(Appended(uuid4(), task.id, "refunds", None, [], None, await task.events()))
    await metrics.refresh(database)

    await database.close()
    found = {s.name.removeprefix("stewardry_"): s.value for each in metrics.registry.collect() for s in each.samples}
    names = ("cost_total", "budget_spent", "unpriced_requests_total", "token_budget_spent", "token_budget")
    assert [found.get(name) for name in names] == [None, None, 1, 10_000, 50e6]


@pytest.mark.slow
@pytest.mark.release
async def test_a_forks_unpriced_requests_are_counted_once(rig):
    task = await rig.run([TEN_THOUSAND], model=HOMEMADE, **NO_TOOLS)
    await task.completes()
    options = ("--at", "1", "--agent", rig.folder / "refunds.yaml", "--use-servers", "--json")

    made = (await rig.stewardry("fork", task.id, *options)).json

    usage = (await rig.client.get(made["id"])).usage
    assert (usage.cost, usage.unpriced_requests) == (None, 1)


async def test_a_priced_task_with_an_unpriced_sub_task_says_what_is_known(rig):
    rig.agent(name="clerk", model=HOMEMADE, **NO_TOOLS)

    def script(request):
        first = request.body["model"] == "played" and request.turn == 0
        return call("clerk", goal="Settle it") if first else TEN_THOUSAND

    task = await rig.run(script, tools=[{"agent": {"file": "clerk.yaml"}}], policy={"tools": {}})
    usage = (await task.completes())["usage"]

    known = pytest.approx(sum(event.cost for event in await task.events("planned")))
    (today,) = await rig.client.controls.spending("refunds")
    assert (usage["cost"], usage["unpriced_requests"]) == (known, 1)
    assert (today.spent, today.unpriced_tokens) == (known, 10_000)


async def test_the_daily_tokens_hold_tasks_until_they_are_raised_and_more_money_does_not_help(rig):
    rig.model.script = [TEN_THOUSAND]
    await rig.worker(rig.agent(model=HOMEMADE, limits={"daily_unpriced_tokens": 35_000}, **NO_TOOLS))
    started = await asyncio.gather(*(rig.start() for _ in range(5)))
    held = [task for task in [await task.wait() for task in started] if task.state == "paused"]

    assert (len(rig.model.requests), [task.pending[0].cause for task in held]) == (3, ["daily_unpriced_tokens"] * 2)
    assert held[0].reason.startswith(
        "The daily_unpriced_tokens limit of 35,000 is reached: refunds has spent 30,000 to"
    )
    assert await rig.client.controls.set_budget("refunds", 100_000) == []
    assert len(await rig.client.controls.set_budget("refunds", today_tokens=100_000)) == 2
    await asyncio.gather(*(task.completes() for task in started))
    assert (await rig.client.controls.spending())[0].budget == 100_000


async def test_an_alert_comes_once_when_most_of_the_tokens_are_spent(rig):
    await (await rig.run([TEN_THOUSAND], model=HOMEMADE, **NO_TOOLS)).completes()
    await rig.sql("update stewardry.spending set tokens = tokens + 40000000")

    later = [await rig.start() for _ in range(2)]
    await asyncio.gather(*(task.completes() for task in later))

    assert [event.text for task in later for event in await task.events("alert")] == [
        "40,010,000 tokens of the daily budget of 50,000,000 unpriced tokens for refunds is spent."
    ]


async def test_a_refused_request_takes_no_tokens_and_one_that_may_have_been_served_takes_its_worst_case(rig):
    replies = iter([HttpError(429, headers={"Retry-After": "0"}), HttpResponse("{"), TEN_THOUSAND])
    task = await rig.run(lambda _: next(replies), model=HOMEMADE, **NO_TOOLS)

    assert (await task.completes())["usage"]["unpriced_requests"] == 2

    (charged,), (today,) = await task.events("charged"), await rig.client.controls.spending()
    assert (charged.cost, today.unpriced_tokens) == (None, charged.input_tokens + 20_000)


async def test_a_requester_gets_a_tenth_of_the_tokens(rig):
    rig.model.script, limits = [TEN_THOUSAND], {"daily_unpriced_tokens": 150_000}
    await rig.worker(rig.agent(model=HOMEMADE, requesters=True, limits=limits, **NO_TOOLS), env=SECRETS)
    front = await rig.cockpit()
    bo, admin = await front.person("bo", "requester"), await front.person("ana", "admin")
    await rig.task(await bo.start()).completes()
    task = rig.task(await bo.start())

    held = await task.pending("handover")

    assert (held.cause, held.account.budget) == ("user_daily_unpriced_tokens", 15_000)
    assert held.cause in refusal(await bo.post("/tasks", json={"agent": "refunds", "goal": "More"}), 429)
    await admin.do("/agents/refunds/budget", today_tokens=300_000)
    await task.completes()


@pytest.mark.parametrize("given", [{}, {"today_tokens": -1}, {"today_tokens": 1.5}, {"today_tokens": 10**30}])
async def test_a_budget_that_is_no_count_of_tokens_is_refused(rig, given):
    with pytest.raises(InvalidInput, match="budget"):
        await rig.client.controls.set_budget("refunds", **given)


async def test_reservations_on_many_connections_stay_within_the_tokens(rig):
    database = await Database.connect(rig.settings.database_url)
    await database.write(agents.register, "a", None, 70.0)
    await database.write(spending.set_budget, "a", None, 1_000)
    room = spending.Room(budget=10**6, share=0.8, tokens=None, cost=None)

    async def spend(key):
        await database.write(tasks.create, key, Opening(id=str(key), agent="a", goal="g"))
        while True:
            worst = spending.Reservation(id=uuid4(), model="m", input_tokens=4, output_tokens=6, cost=None)
            if not await database.change(spending.reserve_if_room, key, "a", worst, timedelta(minutes=1), room):
                return
            await database.change(spending.settle, worst.id, None, 10)

    await asyncio.gather(*(spend(uuid4()) for _ in range(10)))

    (today,) = await database.read(spending.today, "a")
    await database.close()
    assert (today.unpriced_tokens, today.reserved_tokens) == (790, 0)


async def test_what_the_release_has_stored_with_no_price_is_unknown(servers):
    url, keys = (await isolated(servers)).database_url, {}
    connection = await asyncpg.connect(url)

    async def store(name, costs, *, pruned=False, origin=None):
        keys[name] = uuid4()
        await connection.execute(
            "insert into stewardry.tasks (key, id, agent, goal, step, input_tokens, cost, pruned, origin)"
            " values ($1, $2, 'a', 'g', 2, 100, $3::float8, $4, $5)",
            *(keys[name], name, sum(filter(None, costs)), pruned, origin and json.dumps({"kind": origin})),
        )
        await connection.executemany(
            "insert into stewardry.events (task, seq, at, type, body) values ($1, $2, now(), 'planned', $3)",
            [(keys[name], seq, json.dumps({"cost": cost})) for seq, cost in enumerate([] if pruned else costs)],
        )

    await connection.execute(query("migrations.prepare"))
    for file in sorted((SQL / "migrations").iterdir(), key=lambda file: file.name):
        if file.name.startswith("0008"):
            for name, costs in {"free": [0, 0], "mixed": [0.5, None], "unpriced": [None, None]}.items():
                await store(name, costs)
            await store("pruned", [None, None], pruned=True)
            await store("imported", [0, 0], origin="import")
        await connection.execute(file.read_text())
    await store("after the migration", [None, None])
    await connection.close()
    database = await Database.connect(url, size=1)

    usages = {name: await database.read(tasks.usage, key) for name, key in keys.items()}

    await database.close()
    assert {name: (usage.cost, usage.unpriced_requests) for name, usage in usages.items()} == {
        "free": (0, 0),
        "mixed": (0.5, 1),
        **dict.fromkeys(["unpriced", "pruned", "imported", "after the migration"], (None, 2)),
    }
