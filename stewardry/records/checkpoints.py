"""How Temporal and Postgres check each other.

Each activity tells the workflow how far the journal has got, and the next one looks whether that is still there. If it
is not, Postgres has been restored from a backup, or has failed over to a replica that was behind.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from pydantic import Field

from stewardry.items import Handover
from stewardry.records.calls import Outcome, WriteDigest
from stewardry.records.values import Record, is_falsy, is_none


class Checkpoint(Record):
    """An event of the journal. Its time tells it from one that took its number after a restore."""

    seq: int
    at: datetime


@dataclass(frozen=True)
class Known:
    """What a task's journal must have, since Temporal knows of it."""

    checkpoints: Sequence[Checkpoint] = ()
    step: int = 0
    claims: Sequence[UUID] = ()
    """Of attempts at a write of that step."""


class RolledBack(Exception):
    """The journal lacks something that is `Known`."""


class Sent(Record):
    """An attempt at a write, as Temporal keeps it. It holds no arguments."""

    claim: UUID
    step: int
    position: int
    idempotency_key: str
    at: datetime
    tool: str | None = None
    """None if all that is known is that the activity of a write ran."""
    digest: str | None = None
    outcome: Outcome = "unknown"
    counts: WriteDigest | None = None
    undoes: str | None = None

    @property
    def may_have_landed(self) -> bool:
        return self.outcome not in ("unsent", "refused")

    def __str__(self) -> str:
        how = "landed" if self.outcome in ("landed", "accepted") else "may have landed"
        return f"{self.tool or 'a write'} in step {self.step}, under the key {self.idempotency_key}, which {how}"


class Rollback(Record):
    """The journal has lost something that the workflow knows of."""

    step: int = 0
    """The last that it still has."""
    handover: Handover | None = None
    """None for a sub-task of which nothing is left. It must end, since the policies above it are not known."""
    subtasks: tuple[str, ...] = ()
    """The ids of those that the journal still has."""


class Checking(Record):
    """A request to an activity, which does nothing unless the journal has these."""

    checkpoints: tuple[Checkpoint, ...] = ()


class Checked(Record):
    """An activity's reply. With a `rollback`, the rest of it says nothing."""

    checkpoint: Checkpoint | None = None
    sent: tuple[Sent, ...] = Field(default=(), exclude_if=is_falsy)
    rollback: Rollback | None = Field(default=None, exclude_if=is_none)
