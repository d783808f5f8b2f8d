"""People's new messages as the model reads them: filtered, masked, and cut as a group if they are long or many.

Someone who pastes logs must not be able to stop the task by that. Whatever is cut, `read_result` has.
"""

from collections.abc import Collection, Mapping, Sequence

from stewardry.records.attachments import Attachment
from stewardry.records.messages import PromptMessage, TextPart
from stewardry.records.values import cut, digest
from stewardry_activities.models.tokens import estimate_tokens
from stewardry_activities.prompt.redaction import Redactor

READ_ON = "For the rest, call read_result with call_id"
SAID = "user-"
"""How the id by which a long message is paged starts."""
ALL_SAID = "user-step-"
"""With a step's number, the id by which all the messages that were new in its prompt are paged."""
SHARES = (0.6, 0.3, 0.15, 0.07, 0.02)
"""Of the ceiling, what the new messages may take whole. The later ones are for a prompt that has less to spare."""
_FRAME = 12
"""Tokens that a message takes beside its text."""
_LEAST = 100
"""Tokens below which a message is left out, and not cut further."""


def paging_id(input_id: str) -> str:
    return SAID + digest(input_id, length=8)


def shown(
    unread: Mapping[str, str], attached: Mapping[str, Sequence[Attachment]], step: int, redactor: Redactor, share: float
) -> list[PromptMessage]:
    """Return the messages for the prompt of `step`, oldest first. `unread` and `attached` go by a message's id."""
    texts = _fitted({input_id: redactor.filtered("input", text) for input_id, text in unread.items()}, redactor, share)
    files = {input_id: redactor.files("input", attached.get(input_id, ())) for input_id in unread}
    messages = [
        PromptMessage(role="user", parts=(TextPart(text=redactor.masked(text)), *files[input_id]))
        for input_id, text in texts.items()
    ]
    if not (left_out := [input_id for input_id in unread if input_id not in texts]):
        return messages
    note = f"From the runtime: {len(left_out):,} earlier messages do not fit. {READ_ON} {ALL_SAID}{step}."
    theirs = (file for input_id in left_out for file in files[input_id])
    return [PromptMessage(role="user", parts=(TextPart(text=note), *theirs)), *messages]


def _fitted(texts: dict[str, str], redactor: Redactor, share: float) -> dict[str, str]:
    """Return the texts that fit. Past their `share` they get half of it: the longest give way, and then the oldest."""
    sizes = {input_id: estimate_tokens(text) + _FRAME for input_id, text in texts.items()}
    if sum(sizes.values()) <= redactor.room * share:
        return texts
    room = int(redactor.room * share / 2)
    kept = _newest(sizes, room)
    longest = _longest(kept.values(), room)
    fitted = {input_id: texts[input_id] for input_id in kept}
    for input_id, text in fitted.items():
        if kept[input_id] > max(longest, _LEAST):
            limit = redactor.safe_cut(text, len(text) * longest // kept[input_id])
            fitted[input_id] = f"{cut(text, limit)} {READ_ON} {paging_id(input_id)} and offset {limit}."
    return fitted


def _newest(sizes: Mapping[str, int], room: int) -> dict[str, int]:
    """Return the newest messages that fit once cut, and at least one."""
    entries = list(sizes.items())
    for count, (_, size) in enumerate(reversed(entries)):
        if (room := room - min(size, _LEAST)) < 0:
            return dict(entries[-max(count, 1) :])
    return dict(entries)


def _longest(sizes: Collection[int], room: int) -> int:
    """Return the size to which the longer ones must be cut for all to fit."""
    for index, size in enumerate(sorted(sizes)):
        if size > (fair := room // (len(sizes) - index)):
            return fair
        room -= size
    return max(sizes)
