"""What people have already done about an item that is still open."""

from datetime import datetime

from stewardry.records.values import Record


class SentReply(Record):
    """What staff told the user while the task was handed over."""

    by: str
    at: datetime
    text: str
    messages_since: int
    """How many messages the task has had since."""


class QueuedAnswer(Record):
    """An answer that was sent while no worker ran."""

    action: str
    """The name of its signal, or `edit` for an approval with other arguments."""
    by: str | None
    at: datetime
    refusal: str | None
    """Why the task did not take it. None while it waits."""


class ItemActivity(Record):
    replies: tuple[SentReply, ...] = ()
    queued: tuple[QueuedAnswer, ...] = ()
