"""What a request costs, against genai-prices called as it documents."""

import json

import pytest
from genai_prices import Usage, calc_price, extract_usage

from harness.commands import ROOT
from stewardry import Agent
from stewardry.config.models import Model
from stewardry_activities.models import openai_chat, prices
from stewardry_activities.models.endpoints import PROVIDERS, Endpoints
from stewardry_activities.models.replies import TokenUsage
from stewardry_evals.stack import played

DATA = ROOT.parent / "shared/data"
ENDPOINTS = Endpoints({})
ADDRESSES = {
    "anthropic": "https://api.anthropic.com",
    "google": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openai": "https://api.openai.com/v1",
    "azure": "https://acme.openai.azure.com/openai/v1",
    "cerebras": "https://api.cerebras.ai/v1",
    "deepseek": "https://api.deepseek.com",
    "groq": "https://api.groq.com/openai/v1",
    "huggingface": "https://router.huggingface.co/together",
    "mistral": "https://api.mistral.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "zai": "https://api.z.ai/api/paas/v4",
}
TOKENS = TokenUsage(input=10_000, output=1_000)


def listed(name, provider, tier="default", **usage):
    usage = Usage(input_tokens=TOKENS.input, output_tokens=TOKENS.output, **usage)
    return float(calc_price(usage, name, provider_id=provider, price_context={"service_tier": tier}).total_price)


def recordings():
    """Each recorded reply that is no error: its provider, its API, and its events or its body."""
    for file in ("provider_replies.jsonl", "native_replies.jsonl"):
        for recorded in map(json.loads, (DATA / file).read_text().splitlines()):
            api, text = recorded.get("api", "chat"), recorded["body"]
            provider = recorded.get("provider", "anthropic" if api == "anthropic" else "openai")
            if "error" not in recorded["expect"]:
                data = [line[5:].strip() for line in text.splitlines() if line.startswith("data:")]
                events = [each if each == "[DONE]" else json.loads(each) for each in data]
                yield (
                    recorded["id"],
                    provider,
                    api,
                    events if "stream" in recorded["content_type"] else json.loads(text),
                )


def with_usage(events, api):
    """The part of a stream that has its model and its usage, found without our own reader."""
    if api == "anthropic":
        (start,), (end,) = ([e for e in events if e["type"] == kind] for kind in ("message_start", "message_delta"))
        return start["message"] | {"usage": start["message"]["usage"] | end["usage"]}
    chunks = [event.get("response", event) for event in events if event != "[DONE]"]
    counted = [chunk | chunk.get("x_groq", {}) for chunk in chunks]
    return next((chunk for chunk in reversed(counted) if chunk.get("usage")), {})


def their_price(body, provider, api):
    """Raises `LookupError` or `ValueError` where genai-prices knows no provider, price or usage."""
    flavor = "default" if provider in ("anthropic", "groq", "mistral") else api
    extracted = extract_usage(body, provider_api_url=ADDRESSES[provider], api_flavor=flavor)
    terms = body | body["usage"]
    context = {name: terms[name] for name in ("service_tier", "speed", "inference_geo") if terms.get(name)}
    return extracted.usage, float(extracted.calc_price(price_context=context).total_price)


@pytest.mark.skipif(not DATA.exists(), reason=f"the recordings are not in {DATA}")
def test_a_recorded_reply_costs_what_genai_prices_makes_of_its_body():
    ours, theirs = {}, {}

    for id, provider, api, sent in recordings():
        streamed, reader = isinstance(sent, list), PROVIDERS[api]
        body = with_usage(sent, api) if streamed else sent
        try:
            usage, price = their_price(body, provider, api)
        except (LookupError, ValueError):
            continue
        if usage.input_tokens:  # A reply with no counts is charged by an estimate.
            reply = reader.read(reader.join(sent) if streamed else sent)
            model = Model(name=body["model"], api=api, base_url=ADDRESSES[provider])
            ours[id], theirs[id] = prices.cost(model, reply.tokens, ENDPOINTS), price

    # Gemini bills its reasoning, which genai-prices does not find in a chat's usage.
    dearer = [ours.pop(id) > theirs.pop(id) for id in list(theirs) if id.startswith("google")]
    assert (dearer, len(theirs) > 750) == ([True, True], True)
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize(("name", "provider"), [("openai/gpt-5-mini", "openrouter"), ("gpt-oss-120b", "cerebras")])
def test_the_price_is_that_of_the_provider_at_the_address(name, provider):
    written = prices.cost(Model(name=name, base_url=ADDRESSES[provider]), TOKENS, ENDPOINTS)
    by_default = prices.cost(Model(name=name), TOKENS, Endpoints({"OPENAI_BASE_URL": ADDRESSES[provider]}))

    assert written == by_default == listed(name, provider)


@pytest.mark.parametrize("base_url", ["http://127.0.0.1:1/v1", "${NOT_SET}"])
def test_at_an_unknown_address_the_price_is_the_makers(base_url):
    models = [Model(name=name, base_url=base_url) for name in ("gpt-5-mini", "our-own")]

    assert prices.cost(models[0], TOKENS, ENDPOINTS) == listed("gpt-5-mini", "openai")
    assert prices.unpriced(models, ENDPOINTS) == ["our-own"]


@pytest.mark.parametrize("base_url", ["http://127.0.0.1:11434/v1", ADDRESSES["anthropic"]])
@pytest.mark.parametrize("name", ["gpt-oss-120b", "deepseek-v3.2", "mistral-nemo", "mixtral-8x7b", "kimi-k2", "GLM-5"])
def test_an_open_model_has_no_price_at_an_address_that_does_not_list_it(name, base_url):
    assert prices.cost(Model(name=name, base_url="${NOT_SET}"), TOKENS, ENDPOINTS) > 0
    assert prices.cost(Model(name=name, base_url=base_url), TOKENS, ENDPOINTS) is None


@pytest.mark.parametrize(
    ("name", "maker"),
    [("deepseek-chat", "deepseek"), ("mistral-small-latest", "mistral"), ("text-embedding-3-small", "openai")],
)
def test_what_only_its_maker_sells_has_that_price_behind_a_proxy(name, maker):
    assert prices.cost(Model(name=name, base_url="http://127.0.0.1:4000/v1"), TOKENS, ENDPOINTS) == listed(name, maker)


def test_a_scripted_model_has_the_price_of_the_one_that_it_plays():
    agent = Agent(name="a", instructions="Go.", model={"name": "gpt-oss-120b", "base_url": ADDRESSES["cerebras"]})

    model = played(agent, {}).settings.model

    cost = prices.cost(model, TOKENS, Endpoints({"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}))
    assert cost == pytest.approx(listed("gpt-oss-120b", "cerebras"))


def test_the_worst_case_is_at_the_rate_for_long_prompts_once_a_prompt_may_be_one():
    model = Model(name="gpt-5.4", max_output_tokens=1_000)

    short, long = (prices.worst_cost(model, size, ENDPOINTS) for size in (270_000, 280_000))

    assert (short, long) == pytest.approx((0.27 * 2.5 + 0.001 * 15, 0.28 * 5 + 0.001 * 22.5))


@pytest.mark.parametrize(
    ("asked", "served", "billed"),
    [("priority", None, "priority"), ("priority", "default", "default"), (None, "priority", "priority")],
)
def test_the_tier_that_served_a_streamed_reply_is_billed_or_else_the_one_asked_for(asked, served, billed):
    usage = {"prompt_tokens": TOKENS.input, "completion_tokens": TOKENS.output}
    reply = openai_chat.read(openai_chat.join([{"service_tier": served}, {"usage": usage}, "[DONE]"]))

    cost = prices.cost(Model(name="gpt-5-mini", parameters={"service_tier": asked}), reply.tokens, ENDPOINTS)

    assert listed("gpt-5-mini", "openai", "priority") > listed("gpt-5-mini", "openai")
    assert cost == listed("gpt-5-mini", "openai", billed)


def test_the_worst_case_is_a_cache_write_in_the_tier_that_is_asked_for():
    model = Model(name="gpt-5.6", max_output_tokens=TOKENS.output, parameters={"service_tier": "priority"})

    worst = prices.worst_cost(model, TOKENS.input, ENDPOINTS)

    assert worst == listed("gpt-5.6", "openai", "priority", cache_write_tokens=TOKENS.input)
    assert worst > prices.cost(model, TOKENS, ENDPOINTS)


@pytest.mark.parametrize(("cache", "cost"), [({}, 2_100), ({"cached_input": 0, "cache_write": 4}, 1_700)])
def test_a_files_own_price_may_tell_reads_and_writes_of_the_cache_apart(cache, cost):
    model = Model(name="gpt-5-mini", price={"input": 2, "output": 10, **cache})

    tokens = TokenUsage(input=1_000, output=10, cached=500, cache_write=300)

    assert prices.cost(model, tokens, ENDPOINTS) == pytest.approx(cost / 1e6)


def test_claudes_fast_mode_and_writes_for_an_hour_are_billed():
    written = {"cache_creation_input_tokens": 5_000, "cache_creation": {"ephemeral_1h_input_tokens": 4_000}}
    usage = {"input_tokens": 100, "output_tokens": 1_000, "speed": "fast", **written}
    body = {"model": "claude-opus-5", "content": [], "usage": usage}

    cost = prices.cost(Model(name=body["model"], api="anthropic"), PROVIDERS["anthropic"].read(body).tokens, ENDPOINTS)

    assert cost == pytest.approx(their_price(body, "anthropic", "anthropic")[1])
    assert cost == pytest.approx((100 * 10 + 1_000 * 12.5 + 4_000 * 20 + 1_000 * 50) / 1e6)


@pytest.mark.parametrize(
    ("place", "name", "provider"),
    [
        ({"platform": "bedrock"}, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
        ({"platform": "bedrock-mantle"}, "anthropic.claude-opus-5", "aws"),
        ({"platform": "vertex", "project": "shop"}, "claude-sonnet-4-5@20250929", "google"),
    ],
)
def test_claude_in_a_cloud_costs_that_clouds_price(place, name, provider):
    assert prices.cost(Model(name=name, region="us-east-1", **place), TOKENS, ENDPOINTS) == listed(name, provider)
