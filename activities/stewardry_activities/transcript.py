"""What the next prompt adds to the transcript."""

from collections.abc import Iterable

from pydantic_core import to_json

from stewardry.calls import Result
from stewardry.steps import PromptMessage
from stewardry.store.steps import LatestStep
from stewardry.values import as_text
from stewardry_activities.screen import Screen

SHOWN_TO_MODEL = 20_000
"""Characters of one result."""
_READ_ON = "For the rest, call read_result with call_id"


def additions(latest: LatestStep, screen: Screen, notices: Iterable[str] = ()) -> list[PromptMessage]:
    """Results come first, so that each call is followed by exactly one, whatever people said in between."""
    bodies = [
        {"role": "tool", "tool_call_id": call.id, "content": _shown(call.id, call.result, screen)}
        for call in latest.calls
        if call.result
    ]
    said = []
    if latest.step is None:
        said.append(screen.incoming("input", latest.task.goal))
    elif latest.step.ending and latest.step.ending.kind == "correction":
        said.append(screen.masked(latest.step.ending.content))
    said += [*notices, *(screen.incoming("input", text) for text in latest.unread.values())]
    bodies += [{"role": "user", "content": text} for text in said]
    return [PromptMessage(body=body) for body in bodies]


def call_ids(latest: LatestStep) -> set[str]:
    return {call["id"] for message in latest.transcript for call in message.body.get("tool_calls", [])}


def has_cut_result(messages: Iterable[PromptMessage]) -> bool:
    return any(message.body["role"] == "tool" and _READ_ON in message.body["content"] for message in messages)


def _shown(call_id: str, result: Result, screen: Screen) -> str:
    parts = ("data", "message", "suggestion")
    result = result.model_copy(update={part: screen.filtered("results", getattr(result, part)) for part in parts})
    limit = screen.safe_cut(as_text(result.data), SHOWN_TO_MODEL)
    shown = result.shortened(limit)
    if shown.data is not result.data:
        paging = f"{_READ_ON} {call_id} and offset {limit}."
        shown = shown.model_copy(update={"suggestion": f"{result.suggestion or ''} {paging}".strip()})
    shown = shown.model_copy(update={part: screen.masked(getattr(shown, part)) for part in parts})
    if shown.fetched_at:
        shown = shown.model_copy(update={"fetched_at": shown.fetched_at.replace(microsecond=0)})
    fields = shown.model_dump(mode="json", exclude={"fault", "needs_person"}, exclude_defaults=True)
    # The data goes last, since a prompt that is short of room keeps only the start of a result.
    return to_json(dict(sorted(fields.items(), key=lambda field: field[0] == "data"))).decode()
