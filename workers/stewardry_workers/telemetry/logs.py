"""A worker's logs: what they say of tasks, and their JSON form."""

import json
import logging
from datetime import UTC, datetime
from functools import cache

from opentelemetry import trace
from temporalio import activity
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from stewardry.records import events
from stewardry.store.session import Appended

_log = logging.getLogger("stewardry.tasks")


@cache
def forward_temporal_logs() -> None:
    """Have the SDK's core log through Python, so that its lines get the same format and redaction.

    Left alone, it prints them on standard output.
    """
    forwarding = LogForwardingConfig(logger=logging.getLogger("temporalio.core"), append_target_to_name=False)
    config = LoggingConfig(filter=LoggingConfig.default.filter, forwarding=forwarding)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=config)), error_if_already_set=False)


def log_events(appended: Appended) -> None:
    """Log a task's changes of state, the outcomes of its writes and its failures, without any of their content."""
    fields = {"task": appended.id, "trace_id": [*appended.above, appended.key][0].hex, "agent": appended.agent}
    for event in appended.events if _log.isEnabledFor(logging.INFO) else ():
        match event:
            case events.StateChanged():
                _log.info("%s is %s", appended.id, event.state, extra=fields)
            case events.WriteSettled():
                _log.info("%s: the write %s: %s", appended.id, event.tool, event.outcome, extra=fields)
            case events.ModelFailed():
                _log.warning("%s: the model %s failed (%s)", appended.id, event.model, event.cause, extra=fields)
            case events.ToolFailed():
                _log.warning("%s: the tool %s failed", appended.id, event.tool, extra=fields)


class JsonFormatter(logging.Formatter):
    """Formats each record as one line of JSON. Whatever a tool or a library logs in an activity names its task too."""

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": at, "level": record.levelname.lower(), "logger": record.name, "message": record.getMessage()}
        if activity.in_activity():
            line["task"] = activity.info().workflow_id or ""
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line |= {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}
        line |= {name: str(getattr(record, name)) for name in ("task", "trace_id", "agent") if hasattr(record, name)}
        if error := record.exc_text or (record.exc_info and self.formatException(record.exc_info)):
            line["exception"] = error
        return json.dumps(line)
