"""What a model call costs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from genai_prices import Usage, calc_price

from stewardry.config.models import Model, Price
from stewardry.records.values import as_text
from stewardry_activities.models.endpoints import PROVIDERS, Endpoints
from stewardry_activities.models.replies import ModelReply, TokenUsage, price_terms
from stewardry_activities.models.tokens import estimate_tokens

_OPEN_WEIGHTS = re.compile(r"gpt-oss|deepseek|kimi|glm|minimax|command|(open-|labs-)?[a-z]+[sx]tral", re.IGNORECASE)
"""The families that anyone may serve, of those whose maker genai-prices knows by a bare name."""
_MAKERS_ALIAS = re.compile(r"deepseek-(chat|reasoner)|.*-latest", re.IGNORECASE)
"""Names in those families that only their maker's API has."""


def cost(model: Model, tokens: TokenUsage, endpoints: Endpoints) -> float | None:
    """Return what some tokens cost, by the agent file's price or else the known one. None if there is neither.

    The known price is that of the provider at the model's address, or else that of the only one who sells the model.
    """
    read = min(tokens.cached, tokens.input)
    written = min(tokens.cache_write, tokens.input - read)
    if model.price:
        return _at_price(model.price, tokens.input - read - written, read, written, tokens.output)
    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(tokens.cache_write_1h, written),
    )
    terms = {"service_tier": "default", **price_terms(model.parameters), **tokens.terms}
    for provider in _providers(model, endpoints):
        with suppress(LookupError):
            return float(calc_price(usage, model.name, price_context=terms, **provider).total_price)
    return None


def _providers(model: Model, endpoints: Endpoints) -> list[dict[str, Any]]:
    """Return the ways in which genai-prices is to look for a model's provider, best first.

    Whatever serves a closed model, such as a proxy, buys it from its maker. An open one may run anywhere at any cost,
    so its maker's price stands in only while the address has yet to be given.
    """
    address = endpoints.address(model)
    own: dict[str, Any] = (
        {"provider_id": "aws"} if model.platform == "bedrock-mantle" else {"provider_api_url": address}
    )
    is_open = _OPEN_WEIGHTS.match(model.name) and not _MAKERS_ALIAS.fullmatch(model.name)
    if is_open and address not in (None, PROVIDERS[model.api].VENDOR.url):
        return [own]
    return [own, {"provider_id": "openai" if model.name.startswith("text-embedding-") else None}]


def _at_price(price: Price, plain: int, read: int, written: int, output: int) -> float:
    inputs = ((plain, price.input), (read, price.cached_input), (written, price.cache_write))
    prompt = sum(count * (price.input if rate is None else rate) for count, rate in inputs)
    return (prompt + output * price.output) / 1e6


def worst_cost(model: Model, input_tokens: int, endpoints: Endpoints) -> float | None:
    """Return the most that a request can cost: the longest reply, and a cache write of the prompt if that is dearer.

    `input_tokens` is the most that the prompt can have, so a rate for long prompts applies whenever it may.
    """
    plain = TokenUsage(input=input_tokens, output=model.max_output_tokens)
    for_an_hour = (model.parameters.get("cache_control") or {}).get("ttl") == "1h"
    written = replace(plain, cache_write=input_tokens, cache_write_1h=input_tokens * for_an_hour)
    costs = [cost(model, tokens, endpoints) for tokens in (plain, written)]
    return max((each for each in costs if each is not None), default=None)


def flat_price(model: Model, endpoints: Endpoints) -> Price | None:
    """Return a model's price for short prompts, as an agent file would give it."""
    usages = {
        "input": TokenUsage(input=1, output=0),
        "output": TokenUsage(input=0, output=1),
        "cached_input": TokenUsage(input=1, output=0, cached=1),
        "cache_write": TokenUsage(input=1, output=0, cache_write=1),
    }
    if (base := cost(model, TokenUsage(input=0, output=0), endpoints)) is None:
        return None
    return Price(**{name: ((cost(model, one, endpoints) or 0) - base) * 1e6 for name, one in usages.items()})


def counted(reply: ModelReply, estimate: int) -> TokenUsage:
    """Return a reply's token usage.

    Neither a prompt nor a reply is ever empty, so where the provider counts none, our estimate stands.
    """
    reported = reply.tokens or TokenUsage(input=0, output=0)
    output = as_text([reply.text, reply.reasoning, *(call.arguments for call in reply.calls)])
    return replace(reported, input=reported.input or estimate, output=reported.output or estimate_tokens(output))


def unpriced(models: Sequence[Model], endpoints: Endpoints) -> list[str]:
    return [model.name for model in models if cost(model, TokenUsage(input=1, output=1), endpoints) is None]
