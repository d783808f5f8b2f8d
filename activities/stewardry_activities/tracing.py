"""Spans, by OpenTelemetry's conventions for generative AI. Without a provider they cost next to nothing.

A task's trace has the key of its topmost task as its id, and the task's own span is named by half of its own key. So
any worker can add to the trace, days later, with no context passed through Temporal and nothing for a replay to repeat.
"""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from uuid import UUID

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.util.types import AttributeValue

from stewardry.config.models import Model
from stewardry.records.calls import Settlement
from stewardry.records.messages import Part
from stewardry.records.values import Json, JsonObject, as_text, cut
from stewardry.store.tasks import TaskRow
from stewardry.tools import ToolContext
from stewardry_activities.models.replies import ModelReply
from stewardry_activities.models.requests import ModelRequest

tracer = trace.get_tracer("stewardry")
_CONTENT = 100_000
_PROVIDERS = {"openai.azure.com": "azure.ai.openai", "anthropic.com": "anthropic", "googleapis.com": "gcp.gemini"}
_PROVIDERS |= {"deepseek.com": "deepseek", "groq.com": "groq", "mistral.ai": "mistral_ai", "x.ai": "x_ai"}
_PLATFORMS = {"bedrock": "aws.bedrock", "bedrock-mantle": "aws.bedrock", "vertex": "gcp.vertex_ai"}


def span_id(key: UUID) -> int:
    return key.int >> 64


def below(family: Sequence[UUID]) -> Context:
    """The place under a task's span. `family` runs from the topmost task to that one."""
    sampler = getattr(trace.get_tracer_provider(), "sampler", None)
    sampled = sampler and sampler.should_sample(Context(), family[0].int, "invoke_agent").decision.is_sampled()
    parent = SpanContext(family[0].int, span_id(family[-1]), is_remote=True, trace_flags=TraceFlags(bool(sampled)))
    return trace.set_span_in_context(NonRecordingSpan(parent))


@contextmanager
def _span(
    name: str, attributes: dict[str, AttributeValue], kind: SpanKind = SpanKind.INTERNAL, parent: Context | None = None
) -> Iterator[Span]:
    """An error gives only its type, since its message may quote what was said."""
    span = tracer.start_span(name, parent, kind, attributes)
    with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            yield span
        except Exception as error:
            _failed(span, type(error).__name__)
            raise


def _failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _content(span: Span, name: str, value: Json) -> None:
    if os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower() in ("true", "span_only"):
        span.set_attribute(name, cut(as_text(value), _CONTENT))


def activity_span(name: str, task: TaskRow, attempt: int) -> AbstractContextManager[object]:
    if not hasattr(trace.get_tracer_provider(), "sampler"):
        return nullcontext()
    about: dict[str, AttributeValue] = {"gen_ai.conversation.id": task.id, "gen_ai.agent.name": task.agent}
    about["stewardry.attempt"] = attempt
    return _span(name, about, parent=below([*(each.key for each in task.lineage), task.key]))


async def chat(
    model: Model, where: Callable[[], str], request: ModelRequest, ask: Callable[[], Awaitable[ModelReply]]
) -> ModelReply:
    if not trace.get_current_span().is_recording():
        return await ask()
    host = where()
    by_host = (name for domain, name in _PROVIDERS.items() if f".{host}".endswith(f".{domain}"))
    provider = _PLATFORMS.get(model.platform or "") or next(
        by_host, "anthropic" if model.api == "anthropic" else "openai"
    )
    about: dict[str, AttributeValue] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model.name,
        "gen_ai.request.max_tokens": model.max_output_tokens,
        "server.address": host,
    }
    with _span(f"chat {model.name}", about, SpanKind.CLIENT) as span:
        system = {"role": "system", "parts": [{"type": "text", "content": request.content.head.instructions}]}
        _content(span, "gen_ai.input.messages", [system, *(_message(m.role, m.parts) for m in request.messages)])
        reply = await ask()
        span.set_attribute("gen_ai.response.finish_reasons", [reply.finish_reason or ""])
        if tokens := reply.tokens:
            span.set_attributes(
                {"gen_ai.usage.input_tokens": tokens.input, "gen_ai.usage.output_tokens": tokens.output}
            )
        said = _message("assistant", reply.parts)
        _content(span, "gen_ai.output.messages", [said | {"finish_reason": reply.finish_reason}])
        return reply


def _message(role: str, parts: Sequence[Part]) -> JsonObject:
    """A message by the conventions. A file is left out, and its label stands for it."""
    shown: list[JsonObject] = []
    for part in parts:
        if part.type == "text":
            shown.append({"type": "text", "content": part.text})
        elif part.type == "call":
            shown.append({"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments})
        elif part.type == "result":
            shown.append({"type": "tool_call_response", "id": part.call_id, "response": part.text})
    return {"role": role, "parts": shown}


async def tool(name: str, arguments: JsonObject, context: ToolContext, sending: Awaitable[Settlement]) -> Settlement:
    if not trace.get_current_span().is_recording():
        return await sending
    about: dict[str, AttributeValue] = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    with _span(f"execute_tool {name}", about | {"gen_ai.tool.call.id": context.idempotency_key}) as span:
        _content(span, "gen_ai.tool.call.arguments", arguments)
        settlement = await sending
        _content(span, "gen_ai.tool.call.result", settlement.result.data or settlement.result.message)
        if settlement.result.status == "error":
            _failed(span, settlement.outcome)
        return settlement
