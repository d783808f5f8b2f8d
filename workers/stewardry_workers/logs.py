"""Keeping secrets and personal data out of a worker's logs, whether the runtime, a library or a tool writes them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from uuid import uuid4

from stewardry.values import clean
from stewardry_activities.agents import Agent
from stewardry_policies import masking


class _Redaction(logging.Filter):
    """A record does not say which agent it is about, so it gets the secrets and the masks of all."""

    def __init__(self, agents: Sequence[Agent]) -> None:
        super().__init__()
        self._agents, self._salt = agents, uuid4().hex

    def filter(self, record: logging.LogRecord) -> bool:
        try:
            record.msg, record.args = self._redacted(record.getMessage()), None
        except (TypeError, ValueError, KeyError):  # A filter that raised would fail the tool that logged.
            record.msg, record.args = self._redacted(f"{record.msg} {record.args}"), None
        if record.exc_info:
            record.exc_text = self._redacted(logging.Formatter().formatException(record.exc_info))
            record.exc_info = None
        return True

    def _redacted(self, text: str) -> str:
        for agent in self._agents:
            text = agent.secrets.out_of(text)
            if (mask := agent.file.settings.policy.mask).kinds:
                text, _ = masking.mask(clean(text), mask, self._salt)
        return text


@contextmanager
def redacted_logs(agents: Sequence[Agent]) -> Iterator[None]:
    """For the handlers that the root logger has now."""
    redaction = _Redaction(agents)
    handlers = [*logging.getLogger().handlers, *filter(None, [logging.lastResort])]
    for handler in handlers:
        handler.addFilter(redaction)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(redaction)
