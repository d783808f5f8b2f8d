"""Which of a window's attachments a prompt shows. The others are only named, and `open_attachment` shows them again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stewardry.config.models import FileKind
from stewardry.records.attachments import Attachment
from stewardry_activities.models.tokens import PAGE_TOKENS, file_tokens
from stewardry_activities.prompt.window import RECENT, Window

SHARE = 0.5
"""Of the ceiling, the most that files take."""
MAX_FILES = 20
MAX_PAGES = 100
MAX_BYTES = 12_000_000
"""Of one request's files together. With these three, it is within Anthropic's limits on any platform."""


@dataclass(frozen=True)
class ShownFile:
    message: int
    attachment: Attachment


@dataclass(frozen=True)
class Choice:
    shown: Sequence[ShownFile] = ()
    unseen: Sequence[str] = ()
    """The ids of those that opening them again would not show."""

    @property
    def tokens(self) -> int:
        return sum(file_tokens(file.attachment) for file in self.shown)


def choose(window: Window, kinds: Collection[FileKind], refused: Collection[str], tokens: int) -> Choice:
    """Choose the files of the latest steps that fit within `tokens`, the newest message's first, and its smallest."""
    shown: dict[str, ShownFile] = {}
    unseen, oldest = set(refused), _oldest_shown(window)
    for message in reversed(window.messages):
        wanted = (file for file in message.files if file.kind in kinds and file.id not in (*shown, *unseen))
        for file in sorted(wanted, key=file_tokens):
            if (PAGE_TOKENS if file.pages else file_tokens(file)) > tokens:
                unseen.add(file.id)
            elif message.number >= oldest and fits([*(each.attachment for each in shown.values()), file], tokens):
                shown[file.id] = ShownFile(message.number, file)
    return Choice(list(shown.values()), sorted(unseen))


def fits(files: Collection[Attachment], tokens: int) -> bool:
    return (
        len(files) <= MAX_FILES
        and sum(file.pages or 0 for file in files) <= MAX_PAGES
        and sum(file.model_size or 0 for file in files) <= MAX_BYTES
        and sum(map(file_tokens, files)) <= tokens
    )


def _oldest_shown(window: Window) -> int:
    """The number of the first message whose files are still shown.

    A file stays for `RECENT` steps at least. Files leave together, once in so many steps, since each time breaks a
    provider's cache.
    """
    replies = [message.number for message in window.messages if message.role == "assistant"]
    step = ((window.archived + len(replies)) // RECENT - 1) * RECENT
    return replies[max(step - window.archived - 1, 0)] if step > 0 and replies else 0
