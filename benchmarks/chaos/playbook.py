"""What the model says next. It has no memory but the conversation, so after a restore it plans lost writes again."""

import json
from collections.abc import Iterator, Sequence

from benchmarks.chaos.workload import POISON, Job
from stewardry.records.values import JsonObject

Call = tuple[str, dict[str, object]]

ALREADY_DONE = "It took effect before the restore."
"""An operator's note on rejecting a write that Postgres has lost."""
_TRY_AGAIN = ("Make the call again", "This call was sent, and may have landed")
"""What the runtime says only after a restore."""


def next_calls(job: Job, messages: Sequence[JsonObject]) -> list[Call]:
    """None once it is time for the report."""
    replies: list[list[Call]] = [[(POISON, {}) if job.poison else ("look", {"account": job.id})]]
    for write in job.writes:
        call = (write.tool, write.arguments)
        replies.append([call, call] if write.repeat == "repeat in one reply" else [call])
        replies += [[call]] if write.repeat == "repeat in the next step" else []
    over = sum(not any(words in json.dumps(reply[0][1]) for words in _TRY_AGAIN) for reply in _replies(messages))
    return replies[over] if over < len(replies) else []


def done(messages: Sequence[JsonObject]) -> list[str]:
    """The writes of which it has been told that they took effect."""
    refs = (
        arguments["ref"]
        for reply in _replies(messages)
        for arguments, result in reply
        if "ref" in arguments and (result["status"] == "ok" or ALREADY_DONE in result.get("message", ""))
    )
    return list(dict.fromkeys(refs))


def _replies(messages: Sequence[JsonObject]) -> Iterator[list[tuple[JsonObject, JsonObject]]]:
    """Of each earlier reply that made calls, their arguments and results."""
    results = (json.loads(message["content"]) for message in messages if message["role"] == "tool")
    for message in messages:
        if calls := message.get("tool_calls"):
            yield [(json.loads(call["function"]["arguments"]), next(results)) for call in calls]
