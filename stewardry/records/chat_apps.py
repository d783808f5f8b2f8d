"""What is stored for chat apps such as Slack: linked accounts, posted messages, and clicks on their buttons."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from stewardry.items import Approval, Decision
from stewardry.records.attachments import Attachments
from stewardry.records.signals import Note, Seen
from stewardry.records.task_writes import CallOutcome
from stewardry.records.tasks import State
from stewardry.records.tenants import Tenant
from stewardry.records.values import JsonObject, Record


class ChatAccount(Record):
    """An account in a chat app, and the person whose votes its clicks are."""

    app: str
    account: str
    name: str
    tenant: Tenant = None
    linked_at: datetime


class ChatMessage(Record):
    """A message in one channel, posted or yet to be. The table `chat_messages` describes its fields."""

    id: UUID
    channel: str
    task: UUID
    item: str | None
    text: str | None
    erased: bool
    posted_as: str | None
    shown: str | None
    seen: int | None
    seen_at: datetime | None
    revision: int
    tries: int
    created_at: datetime


class Subject(Record):
    """What a message is about, as it stands now."""

    task: str
    agent: str
    goal: str
    user: JsonObject | None
    tenant: str | None = None
    state: State
    approval: Approval | None
    open: bool | None
    decision: Decision | None
    attachments: Attachments = ()
    call: CallOutcome | None = None
    """Set once it is approved."""


class Click(Record):
    """A press of Approve or Reject, which its chat app has vouched for."""

    id: str
    """The same each time that the app delivers this press."""
    account: str
    channel: str
    message: UUID
    signal: Literal["approve", "reject"]
    seen: Seen
    """The approval's `message_count` as the message showed it."""
    note: Note | None = None


class StoredClick(Record):
    click: Click
    tries: int
    received_at: datetime


class Backlog(Record):
    """The messages that are failing or overdue."""

    count: int
    error: str | None
