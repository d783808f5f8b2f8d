"""A person's word on whether a call that was made in shadow was the right one."""

from pydantic import StrictBool, StrictInt

from stewardry.errors import Refused
from stewardry.records.events import Marked
from stewardry.records.signals import Signed


class Mark(Signed):
    right: StrictBool
    replaces: StrictInt | None = None
    """The `seq` of someone else's mark on this call, which the sender has seen."""


class AlreadyMarked(Refused):
    """Someone else has marked the call, and the sender had not seen that."""

    def __init__(self, mark: Marked) -> None:
        self.mark = mark
        note = f" ({mark.note})" if mark.note else ""
        super().__init__(
            f"{mark.by} has marked this call {'right' if mark.right else 'wrong'}{note}, and that stands. "
            f"To replace it, mark the call again with `replaces` set to {mark.seq}."
        )
