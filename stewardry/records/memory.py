"""What an agent remembers from one task to the next."""

from datetime import datetime
from typing import Literal

from stewardry.records.tenants import Tenant
from stewardry.records.values import JsonObject, Record, as_text, digest

Kind = Literal["lesson", "fact", "document"]
NO_USER = ""


class Recollection(Record):
    id: str
    kind: Kind
    text: str
    source: str
    """A task's id, or a document's name."""
    at: datetime
    user: str | None = None
    """None for a document that all of the agent's tasks may recall, and empty for those of tasks with no user."""
    tenant: Tenant = None
    """Only its tasks recall it. A document with neither a tenant nor a user is for every tenant."""
    expires_at: datetime | None = None
    untrusted: bool = False
    """It taints a task that recalls it."""
    subject: str | None = None
    """For a fact: what it is about. A newer fact with the same subject replaces it."""


def owner(user: JsonObject | None) -> str:
    """Return the id under which a user's memories are kept.

    A user with no id is known by a digest of all their fields.
    """
    if not user:
        return NO_USER
    return digest(user) if user.get("id") in (None, "") else as_text(user["id"])
