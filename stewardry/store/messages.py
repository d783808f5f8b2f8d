"""A transcript's messages as rows of the table `messages`."""

from stewardry.prompts import format_1
from stewardry.records.messages import PromptMessage
from stewardry.records.values import JsonObject

_COLUMNS = {"number", "origin", "short", "passing"}


def to_row(message: PromptMessage) -> JsonObject:
    """Return a message's row.

    Its body has no `role` at the top. So a worker of format 1, which may run beside this one, fails on the row and
    leaves the step to another, where it would otherwise send a request that makes no sense.
    """
    fields = message.model_dump(mode="json", exclude_none=True)
    return {name: fields.pop(name, None) for name in _COLUMNS} | {"body": {"message": fields}}


def from_row(row: JsonObject) -> PromptMessage:
    body = row["body"]
    said = body.get("message") or {"role": body["role"], "parts": format_1.parts(body)}
    return PromptMessage(**row, **said)
