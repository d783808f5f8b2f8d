"""What embeddings cost, and the budgets that hold them."""

import pytest
from aiohttp import web

from stewardry import Agent, AgentFileError

NO_TOOLS = {"tools": [], "policy": {"tools": {}}}


@pytest.fixture
async def serve(rig):
    """Starts a worker whose agent has embeddings at an endpoint that counts 1,000 tokens a request."""
    heard = []

    async def embed(request):
        heard.append(texts := (await request.json())["input"])
        data = [{"index": number, "embedding": [1, 0]} for number in range(len(texts))]
        return web.json_response({"data": data, "usage": {"prompt_tokens": 1_000}})

    application = web.Application()
    application.router.add_post("/v1/embeddings", embed)
    await (runner := web.AppRunner(application)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()

    async def start(limits=None, **embeddings):
        memory = {"lessons": False, "embeddings": {"base_url": f"http://127.0.0.1:{runner.addresses[0][1]}/v1"}}
        memory["embeddings"] |= embeddings
        rig.model.script = ["Done."]
        await rig.worker(rig.agent(memory=memory, limits=limits or {}, **NO_TOOLS))
        return heard

    yield start
    await runner.cleanup()


@pytest.mark.parametrize(
    ("embeddings", "cost"),
    [({"name": "text-embedding-3-small"}, 0.00002), ({"name": "ours", "price": {"input": 3}}, 0.003)],
)
async def test_a_recall_is_paid_for_by_its_task_and_its_day(rig, serve, embeddings, cost):
    await serve(**embeddings)
    task = await rig.start()

    usage = (await task.completes())["usage"]

    (embedded, planned), (today,) = await task.events("embedded", "planned"), await rig.client.controls.spending()
    assert (embedded.cost, usage["input_tokens"]) == (pytest.approx(cost), planned.input_tokens + 1_000)
    assert (usage["cost"], today.spent, today.reserved) == pytest.approx((planned.cost + cost, planned.cost + cost, 0))


async def test_embeddings_with_no_price_spend_tokens_and_then_recall_goes_by_words(rig, serve):
    heard = await serve({"daily_cost": 5, "daily_unpriced_tokens": 1_000}, name="ours")

    assert (await (await rig.start()).completes())["usage"]["unpriced_requests"] == 1
    await (second := await rig.start()).completes()

    (recalled,) = await second.events("recalled")
    assert (len(heard), recalled.error) == (
        1,
        "No budget is left for the embedding model ours (daily_unpriced_tokens).",
    )


@pytest.mark.slow
async def test_memory_add_says_what_it_has_cost(rig, serve):
    await serve(name="text-embedding-3-small")
    (rig.folder / "rules.md").write_text("Refunds take a week.")

    added = await rig.stewardry("memory", "add", "refunds", rig.folder / "rules.md")

    assert "Embedded by text-embedding-3-small: 1,000 tokens, cost 0.00002." in added.out


def test_a_local_model_takes_no_price():
    with pytest.raises(AgentFileError, match="a local model costs nothing"):
        Agent(name="a", instructions="Go.", model="m", memory={"embeddings": {"local": "x/y", "price": {"input": 1}}})
