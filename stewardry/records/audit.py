"""The audit log's entries and checkpoints, and what verifying it finds."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import Field, StrictInt

from stewardry.records.principals import Maker
from stewardry.records.values import JsonObject, Record

AccessAction = Literal[
    "token_created",
    "token_changed",
    "token_revoked",
    "signed_in",
    "signed_out",
    "account_linked",
    "account_unlinked",
    "credential_set",
    "credential_deleted",
    "credential_reencrypted",
    "consent_given",
    "consent_revoked",
    "consent_lapsed",
]
"""What only an admin reads in the cockpit."""
Action = Literal[
    "voted",
    "approved",
    "edited",
    "rejected",
    "expired",
    "withdrawn",
    "resolved",
    "called_back",
    "granted",
    "paused",
    "resumed",
    "handover_closed",
    "finished",
    "cancelled",
    "undo_started",
    "upgraded",
    "write_claimed",
    "write_settled",
    "halted",
    "halt_lifted",
    "budget_set",
    "deployed",
    AccessAction,
    "pruned",
    "erased",
    "task_pruned",
    "task_deleted",
    "details_erased",
    "tampering_found",
    "damage_accepted",
]
ACCESS_ACTIONS: tuple[str, ...] = get_args(AccessAction)


class Actor(Record):
    """Who did something. Only the name is there unless they had signed in."""

    name: str
    roles: list[str] = Field(default_factory=list)
    tenant: str | None = None
    token: str | None = None
    token_made_by: Maker | None = None


class AuditEntry(Record):
    number: int
    """Its place in the whole log, or for a tenant's client in that tenant's."""
    at: datetime | None = None
    action: str
    via: str = "runtime"
    """How `who` signed in: `token`, `oidc` or a chat app's name.

    `claimed`: nothing proves the name. `database`: it is a role of Postgres. `runtime`: no person acted.
    """
    who: Actor | None = None
    tenant: str | None = None
    agent: str | None = None
    version: str | None = None
    task: str | None = None
    task_key: str | None = None
    """It outlasts the task's id, which goes when the task is deleted."""
    user: str | None = None
    tool: str | None = None
    attempt: str | None = None
    """A write's step, position and attempt, such as `2.0.1`."""
    outcome: str | None = None
    problem: str | None = None
    about: JsonObject = Field(default_factory=dict)
    erased: list[Literal["who", "detail"]] = Field(default_factory=list)
    """The parts that it had, and no longer has."""
    backfilled: bool = False
    """It happened before there was a log, and was entered as the migration found it."""


class AuditCheckpoint(Record):
    """Says that a log's first `number` entries hash to `hash`. With no tenant, it is of the whole log."""

    format: Literal[1] = 1
    tenant: str | None = None
    number: Annotated[StrictInt, Field(ge=0, lt=2**63)]
    hash: str
    at: str
    key: str | None = None
    """The public half of the key that signed it, in base64."""
    signature: str | None = None

    @property
    def message(self) -> bytes:
        """What is signed."""
        return f"stewardry-audit-1\n{self.tenant or ''}\n{self.number}\n{self.hash}\n{self.at}".encode()


class LastVerification(Record):
    at: datetime
    problems: int
    """How many it listed."""


class AuditStatus(Record):
    entries: int
    checkpoint: AuditCheckpoint | None
    """The latest, or the latest that is signed if there is one."""
    uncovered_since: datetime | None
    """The time of the first entry after that checkpoint."""
    verified: LastVerification | None = None
    """The last `verify` by a role that may write. A tenant is not told."""


class Verification(Record):
    problems: list[str]
    """What is wrong, each with its place. Empty if the log is intact."""
    notes: list[str]
    """What a reader should know of how far this can be trusted."""
    entries: int
    checkpoint: AuditCheckpoint | None
    """The latest that was found to hold."""
