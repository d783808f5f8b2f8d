"""What a request costs, against genai-prices called as it documents."""

import json

import pytest
from genai_prices import Usage, calc_price, extract_usage

from harness.commands import ROOT
from stewardry.config.agent import Model
from stewardry_activities.models import openai_chat, openai_responses, prices
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.replies import TokenUsage

DATA = ROOT.parent / "shared/data"
ENDPOINTS = Endpoints({})
ADDRESSES = {
    "openai": "https://api.openai.com/v1",
    "azure": "https://acme.openai.azure.com/openai/v1",
    "cerebras": "https://api.cerebras.ai/v1",
    "deepseek": "https://api.deepseek.com",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "zai": "https://api.z.ai/api/paas/v4",
}
TOKENS = TokenUsage(input=10_000, output=1_000)


def listed(name, provider, tier="default", **usage):
    usage = Usage(input_tokens=TOKENS.input, output_tokens=TOKENS.output, **usage)
    return float(calc_price(usage, name, provider_id=provider, price_context={"service_tier": tier}).total_price)


def recordings():
    """Each recorded reply that is no stream and no error, with its provider and its API."""
    for file in ("provider_replies.jsonl", "native_replies.jsonl"):
        for recorded in map(json.loads, (DATA / file).read_text().splitlines()):
            api = recorded.get("api", "chat")
            provider = recorded.get("provider", "openai")
            whole = "json" in recorded["content_type"] and "error" not in recorded["expect"]
            if whole and provider in ADDRESSES and api in ("chat", "responses"):
                yield recorded["id"], provider, api, json.loads(recorded["body"])


@pytest.mark.skipif(not DATA.exists(), reason=f"the recordings are not in {DATA}")
def test_a_recorded_reply_costs_what_genai_prices_makes_of_its_body():
    ours, theirs = {}, {}

    for id, provider, api, body in recordings():
        flavor = "default" if provider in ("groq", "mistral") else api
        tier = {"service_tier": body.get("service_tier") or "default"}
        try:
            extracted = extract_usage(body, provider_api_url=ADDRESSES[provider], api_flavor=flavor)
            price = extracted.calc_price(price_context=tier)
        except (LookupError, ValueError):
            continue
        if extracted.usage.input_audio_tokens or not extracted.usage.input_tokens:
            continue  # No audio is ever sent, and a reply with no counts is charged by an estimate.
        theirs[id] = float(price.total_price)
        reply = (openai_responses if api == "responses" else openai_chat).read(body)
        ours[id] = prices.cost(Model(name=body["model"], base_url=ADDRESSES[provider]), reply.tokens, ENDPOINTS)

    assert len(theirs) > 400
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


@pytest.mark.parametrize(
    ("asked", "served", "billed"),
    [("priority", None, "priority"), ("priority", "default", "default"), (None, "priority", "priority")],
)
def test_the_tier_that_served_a_streamed_reply_is_billed_or_else_the_one_asked_for(asked, served, billed):
    usage = {"prompt_tokens": TOKENS.input, "completion_tokens": TOKENS.output}
    reply = openai_chat.read(openai_chat.join([{"service_tier": served}, {"usage": usage}], ended=True))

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
