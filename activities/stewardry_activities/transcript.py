"""What the next prompt adds to the transcript."""

from stewardry.calls import Result
from stewardry.steps import PromptMessage
from stewardry.store.steps import LatestStep

SHOWN_TO_MODEL = 20_000
"""Characters of one result."""


def additions(latest: LatestStep) -> list[PromptMessage]:
    """Results come first, so that each call is followed by exactly one, whatever people said in between."""
    bodies = [
        {"role": "tool", "tool_call_id": call.id, "content": _shown(call.result)}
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


def _shown(result: Result) -> str:
    return result.shortened(SHOWN_TO_MODEL).model_dump_json(exclude_none=True)
