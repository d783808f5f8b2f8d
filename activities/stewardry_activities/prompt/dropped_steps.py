"""What stands in a prompt for the steps that have left it: a line of ids and amounts for each, while there is room."""

from collections.abc import Sequence

from pydantic_core import from_json

from stewardry.records.messages import PromptMessage
from stewardry_activities.models.tokens import tokens_in
from stewardry_activities.prompt import short_forms

_OPENING = (
    "From the runtime: your steps 1 to {} have left this conversation. The user's messages from then were answered, "
    "and some may have left too. read_result reads and searches all of it."
)
_STEP = "- step "


def dropped_steps_note(archived: int, lines: Sequence[str], summary: str | None) -> str:
    """Return the note that stands for the first `archived` steps, which is a prompt's `lead`."""
    return "\n".join([_OPENING.format(archived), *([f"In summary: {summary}"] if summary else []), *lines])


def lines_after(earlier: str | None, archived: int, leaving: Sequence[PromptMessage], tokens: int) -> list[str]:
    """Return the note's lines once more steps have left, within `tokens`.

    `earlier` is the lead for the first `archived` steps, and `leaving` are the messages of the next ones.
    """
    lines = [line for line in (earlier or "").splitlines() if line.startswith(_STEP)]
    step, tools = archived, {}
    for message in leaving:
        if message.role == "assistant":
            step, tools = step + 1, {call.id: call.name for call in message.calls}
        elif (result := message.result) and (values := _essentials(result.text)):
            lines.append(f"{_STEP}{step}, {tools.get(result.call_id)}: {values}")
    while lines and tokens_in(lines) > tokens:
        # The first lookups say who and what the task is about, so it is the middle that goes.
        del lines[min(2, len(lines) - 1)]
    return lines


def _essentials(content: str) -> str:
    result = from_json(content)
    return " ".join(
        filter(None, [result.get("code") and f"({result['code']})", short_forms.essentials(result.get("data"))])
    )
