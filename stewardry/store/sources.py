"""What a task has been given, read back in order to find where a call's values came from."""

from collections.abc import Sequence
from uuid import UUID

from stewardry.records.calls import Call
from stewardry.records.sources import PastCall, Source
from stewardry.records.trigger_events import TriggerEvent
from stewardry.store.session import Lookup

LATEST, MAX_BYTES = 200, 4_000_000
"""How many results, and again messages and events, are read, and their size together."""
_LATEST_SEALED = 2000


def results(task: UUID, before: int) -> Lookup[list[PastCall]]:
    """The results that the model had when it planned a step, the latest first."""
    return Lookup("sources.results", task, before, LATEST, MAX_BYTES, read=lambda rows: [PastCall(**r) for r in rows])


def sealed(root: UUID) -> Lookup[list[Source]]:
    limits = (_LATEST_SEALED, MAX_BYTES)
    return Lookup("sources.sealed", root, *limits, read=lambda rows: [Source(kind="untrusted", **r) for r in rows])


def events(task: UUID) -> Lookup[list[TriggerEvent]]:
    return Lookup("sources.events", task, LATEST, read=lambda rows: [TriggerEvent(**row["body"]) for row in rows])


def goal(task: UUID) -> Lookup[list[str]]:
    return Lookup("sources.goal", task, read=lambda rows: [row["goal"] for row in rows])


def messages(task: UUID) -> Lookup[list[str]]:
    return Lookup("sources.messages", task, LATEST, read=lambda rows: [row["text"] for row in rows])


def intents(task: UUID, call: Call, intend: str, but: Sequence[str]) -> Lookup[list[PastCall]]:
    """The task's accepted calls to the built-in tool `intend`, and those to this call's tool, in order.

    It leaves out the calls that were invalid, or were not run for one of the codes in `but`.
    """
    wanted = (task, call.step, call.position, call.tool, intend, but)
    return Lookup("sources.intents", *wanted, read=lambda rows: [PastCall(**row) for row in rows])
