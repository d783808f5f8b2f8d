"""What the next prompt adds to the transcript."""

from collections.abc import Iterable

from pydantic_core import to_json

from stewardry.calls import Result
from stewardry.steps import PromptMessage
from stewardry.store.steps import LatestStep

SHOWN_TO_MODEL = 20_000
"""Characters of one result."""
_READ_ON = "For the rest, call read_result with call_id"


def additions(latest: LatestStep) -> list[PromptMessage]:
    """Results come first, so that each call is followed by exactly one, whatever people said in between."""
    bodies = [
        {"role": "tool", "tool_call_id": call.id, "content": _shown(call.id, call.result)}
        for call in latest.calls
        if call.result
    ]
    if latest.step is None:
        bodies.append({"role": "user", "content": latest.task.goal})
    elif latest.step.ending and latest.step.ending.kind == "correction":
        bodies.append({"role": "user", "content": latest.step.ending.content})
    bodies += [{"role": "user", "content": text} for text in latest.unread.values()]
    return [PromptMessage(body=body) for body in bodies]


def call_ids(latest: LatestStep) -> set[str]:
    return {call["id"] for message in latest.transcript for call in message.body.get("tool_calls", [])}


def has_cut_result(messages: Iterable[PromptMessage]) -> bool:
    return any(message.body["role"] == "tool" and _READ_ON in message.body["content"] for message in messages)


def _shown(call_id: str, result: Result) -> str:
    shown = result.shortened(SHOWN_TO_MODEL)
    if shown.data is not result.data:
        paging = f"{_READ_ON} {call_id} and offset {SHOWN_TO_MODEL}."
        shown = shown.model_copy(update={"suggestion": f"{result.suggestion or ''} {paging}".strip()})
    if shown.fetched_at:
        shown = shown.model_copy(update={"fetched_at": shown.fetched_at.replace(microsecond=0)})
    fields = shown.model_dump(mode="json", exclude={"fault", "needs_person"}, exclude_defaults=True)
    # The data goes last, since a prompt that is short of room keeps only the start of a result.
    return to_json(dict(sorted(fields.items(), key=lambda field: field[0] == "data"))).decode()
