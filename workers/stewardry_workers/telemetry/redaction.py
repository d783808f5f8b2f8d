"""Keeping secrets and personal data out of what a worker logs, and of what its tools print."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TextIO
from uuid import uuid4

from temporalio import activity

from stewardry.records.values import clean
from stewardry_activities.credentials.seen import SEEN
from stewardry_activities.runtime.agents import AgentLoader
from stewardry_policies import masking

_SALT = uuid4().hex
_SEE_CREDENTIALS = ("httpx2", "httpcore2.http11", "mcp.client.streamable_http", "mcp.client.stdio")
_agents: list[AgentLoader] = []
"""The agents of every worker in this process. A line does not name its agent, so the secrets of all are taken out."""


@contextmanager
def redacted_output(agents: Sequence[AgentLoader]) -> Iterator[None]:
    """Redact logs, and what tools print, for these agents while the context is open."""
    _redact_records()
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _RedactedStream):
            setattr(sys, name, _RedactedStream(stream))
    try:
        with _knowing(agents):
            yield
    finally:
        for name in ("stdout", "stderr"):
            if isinstance(stream := getattr(sys, name), _RedactedStream) and not _agents:
                setattr(sys, name, stream.wrapped)


@contextmanager
def redacted_own_logs(agents: Sequence[AgentLoader]) -> Iterator[None]:
    """Redact only what Stewardry's own loggers say, in a process whose logging and output are an application's.

    Credentials are also taken out of what the libraries say that send them.
    """
    for name in [name for name in logging.root.manager.loggerDict if name.startswith("stewardry.")]:
        logging.getLogger(name).addFilter(_redacting)
    for name in _SEE_CREDENTIALS:
        logging.getLogger(name).addFilter(_without_credentials)
    with _knowing(agents):
        yield


@contextmanager
def _knowing(agents: Sequence[AgentLoader]) -> Iterator[None]:
    _agents.extend(agents)
    try:
        yield
    finally:
        for agent in agents:
            _agents.remove(agent)


def _redacting(record: logging.LogRecord) -> bool:
    _redact(record)
    return True


def _without_credentials(record: logging.LogRecord) -> bool:
    if SEEN:
        _redact(record, SEEN.out_of)
    return True


def _redacted(text: str) -> str:
    text = SEEN.out_of(text)
    for loader in tuple(_agents):
        text = loader.secrets.out_of(text)
        if (mask := loader.agent.settings.policy.mask).kinds:
            text, _ = masking.mask(clean(text), mask, _SALT)
    return text


@cache
def _redact_records() -> None:
    """Install a log record factory that redacts each record as it is made.

    That way no handler gets the original, whoever adds the handler and when.
    """
    make: Callable[..., logging.LogRecord] = logging.getLogRecordFactory()

    def make_redacted(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make(*arguments, **keywords)
        if _agents:
            _redact(record)
        return record

    logging.setLogRecordFactory(make_redacted)


def _redact(record: logging.LogRecord, change: Callable[[str], str] = _redacted) -> None:
    """Redact a record in place. One with nothing to hide keeps its arguments and exception, which some handlers use."""
    try:
        message, well_formed = record.getMessage(), True
    except (TypeError, ValueError, KeyError):  # To raise would fail the tool that logged.
        message, well_formed = f"{record.msg} {record.args}", False
    if (redacted := change(message)) != message or not well_formed:
        record.msg, record.args = redacted, None
    if record.exc_info:
        trace = logging.Formatter().formatException(record.exc_info)
        if (redacted := change(trace)) != trace:
            record.exc_text, record.exc_info = redacted, None


class _RedactedStream:
    """Redacts what is written inside an activity, which is a tool's.

    The rest is the command's own, and is left alone.
    """

    def __init__(self, wrapped: TextIO) -> None:
        self.wrapped = wrapped

    def write(self, text: str) -> int:
        self.wrapped.write(_redacted(text) if activity.in_activity() else text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)
