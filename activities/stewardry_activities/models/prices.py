"""What a model call costs."""

from collections.abc import Sequence
from dataclasses import replace

from genai_prices import Usage, calc_price

from stewardry.config.agent import Model
from stewardry.records.values import as_text
from stewardry_activities.models.replies import ModelReply, TokenUsage


def cost(model: Model, tokens: TokenUsage) -> float | None:
    """Return what some tokens cost, by the agent file's price or else the known one. None if there is neither."""
    cached = min(tokens.cached, tokens.input)
    if price := model.price:
        cached_price = price.input if price.cached_input is None else price.cached_input
        return ((tokens.input - cached) * price.input + cached * cached_price + tokens.output * price.output) / 1e6
    usage = Usage(input_tokens=tokens.input, output_tokens=tokens.output, cache_read_tokens=cached)
    try:
        return float(calc_price(usage, model.name).total_price)
    except LookupError:
        return None


def counted(reply: ModelReply, estimate: int) -> TokenUsage:
    """Return a reply's token usage.

    Neither a prompt nor a reply is ever empty, so where the provider counts none, our estimate stands.
    """
    reported = reply.tokens or TokenUsage(input=0, output=0)
    output = as_text([reply.text, reply.reasoning, *(call.arguments for call in reply.calls)])
    return replace(reported, input=reported.input or estimate, output=reported.output or estimate_tokens(output))


def unpriced(models: Sequence[Model]) -> list[str]:
    return [model.name for model in models if cost(model, TokenUsage(input=1, output=1)) is None]


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens, for fitting a prompt and for providers that report no usage.

    Counting bytes is fair to Chinese text too.
    """
    return len(text.encode()) // 3 + 1
