"""What the next prompt adds to the transcript."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pydantic_core import to_json

from stewardry.records.calls import Call, Result
from stewardry.records.large_values import text_of
from stewardry.records.messages import Binding, Part, PromptMessage, ResultPart, TextPart
from stewardry.records.sealed_text import HANDLE
from stewardry.records.values import Json, cut
from stewardry.store.steps import LatestStep
from stewardry_activities.builtin_tools import read_link
from stewardry_activities.prompt import short_forms, unread_messages
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.prompt.unread_messages import READ_ON, SHARES
from stewardry_activities.prompt.window import Window

SHOWN_TO_MODEL = 20_000
"""Characters of one result, at most."""
FIRST_ITEMS = 5
_NOT_FOR_MODEL = {"fault", "needs_person", "untrusted", "attachments", "links", "added_field"}


def window(
    latest: LatestStep,
    redactor: Redactor,
    notices: Iterable[str] = (),
    share: float = SHARES[0],
    large: Mapping[str, PromptMessage] | None = None,
) -> Window:
    """The latest prompt's window, with all that has come since.

    Results come first, so that each call is followed by exactly one, whatever people said in between. `share` is how
    much of the ceiling people's new messages may take. `large` has the messages for `latest.large`.
    """

    def message(call: Call) -> PromptMessage:
        return (large or {}).get(call.id) or result_message(call.id, call.result or _waiting(call), redactor)

    added = list(map(message, latest.calls))
    for call in latest.parked:
        if call.result:
            result = message(call)
            text = f"From the runtime: your call {call.id} has its result: {result.text}"
            added.append(PromptMessage(role="user", parts=(TextPart(text=text), *result.parts[1:]), passing=True))
    if latest.step is None:
        goal, attached = {"goal": latest.task.first_message}, {"goal": latest.task.attachments}
        added += unread_messages.shown(goal, attached, 1, redactor, share)
    elif latest.step.ending and latest.step.ending.kind == "correction":
        added.append(PromptMessage.from_user(redactor.masked(latest.step.ending.content), passing=True))
    added += map(PromptMessage.from_user, notices)
    added += unread_messages.shown(latest.unread, latest.attached, latest.task.step + 1, redactor, share)
    first = latest.transcript[-1].number + 1 if latest.transcript else 1
    messages = [
        *latest.transcript,
        *(each.model_copy(update={"number": n}) for n, each in enumerate(added, first)),
    ]
    prompt = latest.step and latest.step.prompt
    return Window(messages, prompt.short_before, prompt.archived) if prompt else Window(messages)


def _waiting(call: Call) -> Result:
    how = "waits for approval" if call.verdict.asks else "waits for a call before it"
    message = f"This call, with the id {call.id}, {how} and has not run. You will be told its result."
    return Result(status="pending", message=message, suggestion="Meanwhile you can read, answer, or withdraw it.")


def reply_message(parts: Sequence[Part], origin: str | None, binding: Binding | None, number: int) -> PromptMessage:
    """Return a model's reply as a message of the transcript, with its short form.

    One with calls or reasoning never shrinks, since providers want those back as they gave them.
    """
    reply = PromptMessage(role="assistant", parts=tuple(parts), origin=origin, binding=binding, number=number)
    if any(part.type != "text" or part.opaque for part in parts):
        return reply
    return reply.model_copy(update={"short": _if_shorter(short_forms.of_data(reply.text), reply.text)})


def _if_shorter(short: str, whole: str) -> str | None:
    return short if len(short) * 1.5 < len(whole) else None


def has_link(messages: Iterable[PromptMessage]) -> bool:
    return any(message.role == "tool" and read_link.HINT in message.text for message in messages)


def has_handle(messages: Iterable[PromptMessage]) -> bool:
    return any(HANDLE.search(message.text) for message in messages)


def has_cut_result(messages: Iterable[PromptMessage]) -> bool:
    return any(message.role != "assistant" and READ_ON in message.text for message in messages)


def as_dialogue(messages: Sequence[PromptMessage], size: int) -> str:
    """Return messages as plain text for another model to read, in about `size` bytes.

    The longest messages give way first, and then the oldest.
    """
    lines = []
    for message in messages:
        calls = (f"[calls {call.name} {call.arguments}]" for call in message.calls)
        files = (f"[with a file of the type {file.media_type}]" for file in message.files)
        lines.append(f"{message.role}: " + " ".join(filter(None, [message.text, *calls, *files])))
    longest = size
    while longest > 200 and sum(len(line[:longest].encode()) + 40 for line in lines) > size:
        longest = longest * 3 // 4
    return "\n".join(cut(line, longest) for line in lines).encode()[-size:].decode(errors="ignore")


def result_message(call_id: str, result: Result, redactor: Redactor) -> PromptMessage:
    """Return a call's result as a message of the transcript: filtered, cut and masked, with its short form."""
    parts = ("data", "message", "suggestion")
    result = result.model_copy(update={part: redactor.filtered("results", getattr(result, part)) for part in parts})
    shown = _cut(call_id, result, redactor)
    shown = shown.model_copy(update={part: redactor.masked(getattr(shown, part)) for part in parts})
    if shown.fetched_at:
        shown = shown.model_copy(update={"fetched_at": shown.fetched_at.replace(microsecond=0)})
    fields = shown.model_dump(mode="json", exclude=_NOT_FOR_MODEL, exclude_defaults=True)
    # The data goes last, since a prompt that is short of room keeps only the start of a result.
    content = to_json(dict(sorted(fields.items(), key=lambda field: field[0] == "data"))).decode()
    kept = {"status": shown.status, "code": shown.code, "message": shown.message and cut(shown.message, 200)}
    short = {key: value for key, value in (kept | {"digest": short_forms.of_data(shown.data)}).items() if value}
    said = (ResultPart(call_id=call_id, text=content), *redactor.files("results", result.attachments))
    return PromptMessage(role="tool", parts=said, short=_if_shorter(to_json(short).decode(), content))


def _cut(call_id: str, result: Result, redactor: Redactor) -> Result:
    text, most = text_of(result.data), min(SHOWN_TO_MODEL, redactor.room)
    if len(text) <= most:
        return result
    listed = the_list(result.data)
    if listed and len(listed.items) > FIRST_ITEMS and len(text_of(data := listed.with_only(FIRST_ITEMS))) <= most:
        paging = (
            f"These are the first {FIRST_ITEMS} of {len(listed.items):,} {listed.field or 'items'}. "
            f"{READ_ON} {call_id} and item {FIRST_ITEMS}, or with search."
        )
    else:
        limit = redactor.safe_cut(text, most)
        data, paging = cut(text, limit), f"{READ_ON} {call_id} and offset {limit}."
    return result.model_copy(update={"data": data, "suggestion": f"{result.suggestion or ''} {paging}".strip()})


@dataclass(frozen=True)
class ResultList:
    data: Json
    field: str | None
    items: list[Json]

    def with_only(self, count: int) -> Json:
        return self.items[:count] if self.field is None else self.data | {self.field: self.items[:count]}


def the_list(data: Json) -> ResultList | None:
    """The result itself if it is a list, or else the longest list among its fields."""
    if isinstance(data, list):
        return ResultList(data, None, data)
    lists = [(key, value) for key, value in data.items() if isinstance(value, list)] if isinstance(data, dict) else []
    return ResultList(data, *max(lists, key=lambda each: len(each[1]))) if lists else None
