"""The replies and the queued answers of open items, so that nobody sends one again without knowing of it."""

from collections.abc import Sequence
from datetime import timedelta

from stewardry.records.item_activity import ItemActivity, SentReply
from stewardry.records.signals import Approve, Finish, Message, Reply, Signal
from stewardry.records.values import cut
from stewardry.store.session import Session

_LATEST = 20
_LONGEST_REPLY = 2000
_KINDS_ANSWERED = {
    "resume": ["handover"],
    "reply": ["handover"],
    "message": ["question"],
    "finish": ["handover", "question", "approval"],
}
"""The items that a signal answers when it names none."""


async def note_queued(sql: Session, task_id: str, delivery: str, name: str, signal: Signal, age: timedelta) -> None:
    """Store that an answer waits in Temporal. `age` is how long ago it was first sent."""
    item = signal.item if isinstance(signal, Message | Reply | Finish) else getattr(signal, "id", None)
    action = "edit" if isinstance(signal, Approve) and signal.arguments is not None else name
    kinds = _KINDS_ANSWERED.get(name, [])
    await sql.run("item_activity.note_queued", task_id, item, kinds, delivery, action, signal.by, age)


async def of_items(sql: Session, items: Sequence[tuple[str, str]]) -> dict[tuple[str, str], ItemActivity]:
    """Return the activity of each item that is open, by its task's id and its own."""
    rows = await sql.rows("item_activity.of_items", *zip(*items, strict=True), _LATEST) if items else []
    return {
        (row["task"], row["item"]): ItemActivity(
            replies=tuple(
                SentReply(**reply | {"text": cut(reply["text"], _LONGEST_REPLY)}) for reply in row["replies"]
            ),
            queued=row["queued"],
        )
        for row in rows
    }
