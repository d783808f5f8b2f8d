"""Exporting traces over OTLP, and the spans of a task as a whole."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from uuid import UUID

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from stewardry.errors import InvalidInput
from stewardry.records.events import StateChanged
from stewardry.records.tasks import CLOSED
from stewardry.store.session import Appended
from stewardry_activities.tracing import below, span_id, tracer

_ending: ContextVar[UUID | None] = ContextVar("ending", default=None)


class _Ids(RandomIdGenerator):
    """Gives a task's span the ids that follow from the task's key.

    That span is made only as the task ends, and its children have named it by those ids all along.
    """

    def generate_trace_id(self) -> int:
        return key.int if (key := _ending.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return span_id(key) if (key := _ending.get()) else super().generate_span_id()


def endpoint(environ: Mapping[str, str] = os.environ) -> str | None:
    if environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    return environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or None


@contextmanager
def exporting() -> Iterator[None]:
    """Export the whole process's traces while the context is open, if OpenTelemetry's variables name a collector."""
    if endpoint() is None:
        yield
        return
    if (
        os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    ) == "grpc":
        raise InvalidInput(
            "Traces are sent over HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and the port to 4318."
        )
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    resource = Resource.create({"service.version": version("stewardry")})
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "stewardry"}))
    provider = TracerProvider(resource=resource, id_generator=_Ids())
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()


def trace_task(appended: Appended) -> None:
    """Add a span of no length for each change of a task's state. When the task ends, add the task's own span."""
    family = [*appended.above, appended.key]
    attributes = {"gen_ai.conversation.id": appended.id, "gen_ai.agent.name": appended.agent}
    for event in (event for event in appended.events if isinstance(event, StateChanged)):
        if event.state not in CLOSED:
            tracer.start_span(f"task {event.state}", below(family), attributes=attributes).end()
            continue
        attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.version": appended.version or ""}
        parent, since = below(appended.above) if appended.above else Context(), appended.created_at.timestamp()
        token = _ending.set(appended.key)
        span = tracer.start_span(
            f"invoke_agent {appended.agent}", parent, attributes=attributes, start_time=int(since * 1e9)
        )
        _ending.reset(token)
        span.set_attribute("stewardry.state", event.state)
        span.set_status(trace.StatusCode.ERROR if event.state == "failed" else trace.StatusCode.UNSET)
        span.end()
