"""What a model call costs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from genai_prices import Usage, calc_price

from stewardry.config.agent import Model, Price
from stewardry.records.values import as_text
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.replies import ModelReply, TokenUsage


def cost(model: Model, tokens: TokenUsage, endpoints: Endpoints) -> float | None:
    """Return what some tokens cost, by the agent file's price or else the known one. None if there is neither.

    The known price is that of the provider at the model's address. Where that lists none, as behind a proxy, it is that
    of the model's maker.
    """
    read = min(tokens.cached, tokens.input)
    written = min(tokens.cache_write, tokens.input - read)
    if model.price:
        return _at_price(model.price, tokens.input - read - written, read, written, tokens.output)
    usage = Usage(
        input_tokens=tokens.input, output_tokens=tokens.output, cache_read_tokens=read, cache_write_tokens=written
    )
    tier = {"service_tier": tokens.service_tier or as_text(model.parameters.get("service_tier") or "default")}
    for address in (endpoints.address(model), None):
        with suppress(LookupError):
            return float(calc_price(usage, model.name, provider_api_url=address, price_context=tier).total_price)
    return None


def _at_price(price: Price, plain: int, read: int, written: int, output: int) -> float:
    inputs = ((plain, price.input), (read, price.cached_input), (written, price.cache_write))
    prompt = sum(count * (price.input if rate is None else rate) for count, rate in inputs)
    return (prompt + output * price.output) / 1e6


def worst_cost(model: Model, input_tokens: int, endpoints: Endpoints) -> float | None:
    """Return the most that a request can cost: the longest reply, and a cache write of the prompt if that is dearer."""
    plain = TokenUsage(input=input_tokens, output=model.max_output_tokens)
    costs = [cost(model, tokens, endpoints) for tokens in (plain, replace(plain, cache_write=input_tokens))]
    return max((each for each in costs if each is not None), default=None)


def counted(reply: ModelReply, estimate: int) -> TokenUsage:
    """Return a reply's token usage.

    Neither a prompt nor a reply is ever empty, so where the provider counts none, our estimate stands.
    """
    reported = reply.tokens or TokenUsage(input=0, output=0)
    output = as_text([reply.text, reply.reasoning, *(call.arguments for call in reply.calls)])
    return replace(reported, input=reported.input or estimate, output=reported.output or estimate_tokens(output))


def unpriced(models: Sequence[Model], endpoints: Endpoints) -> list[str]:
    return [model.name for model in models if cost(model, TokenUsage(input=1, output=1), endpoints) is None]


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens, for fitting a prompt and for providers that report no usage.

    Counting bytes is fair to Chinese text too.
    """
    return len(text.encode()) // 3 + 1
