"""All that a requester is shown of a task. It is built up from what is meant for them, never by leaving things out."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from stewardry.client.client import Client
from stewardry.items import Approval, ConsentRequest, Handover, Item, Question
from stewardry.records import events
from stewardry.records.attachments import Attachments
from stewardry.records.signals import GIVEN
from stewardry.records.tasks import CLOSED, InboxEntry, State, Task, user_id
from stewardry.records.values import Json, JsonObject, Record, is_none


class OpenQuestion(Record):
    kind: Literal["question"] = "question"
    id: str
    text: str


class Confirmation(Record):
    kind: Literal["approval"] = "approval"
    id: str
    tool: str
    arguments: JsonObject
    impact: str | None
    expires_at: datetime | None


class OpenConsent(Record):
    kind: Literal["consent"] = "consent"
    id: str
    service: str
    scopes: list[str]
    link: str
    expires_at: datetime

    @classmethod
    def of(cls, request: ConsentRequest) -> "OpenConsent":
        return cls(**request.model_dump(include=set(cls.model_fields)))


class Conversation(Record):
    id: str
    agent: str
    goal: str | None
    """None unless they wrote it."""
    attachments: Attachments = ()
    """Those of the goal, if they wrote it."""
    state: State
    reply: str | None
    pending: list[OpenQuestion | Confirmation | OpenConsent]
    output: Json
    created_at: datetime
    over_budget_until: datetime | None = Field(default=None, exclude_if=is_none)
    """Set while the task waits because their own budget for the day is spent."""


def user_of(task: Task) -> str | None:
    return user_id(task.user)


async def is_own(client: Client, task: Task, name: str) -> bool:
    if user_of(task) != name or task.parent or task.terms.undoes or task.origin:
        return False
    return any(agent.requesters for agent in await client.browse.agents(task.agent))


def requester_view(task: Task, waiting: list[InboxEntry], said_last: str | None) -> Conversation:
    return Conversation(
        id=task.id,
        agent=task.agent,
        goal=task.goal if task.started_by == user_of(task) else None,
        attachments=task.attachments if task.started_by == user_of(task) else (),
        state=task.state,
        reply=said_last,
        pending=[shown for entry in waiting if entry.user == task.user and (shown := _for_user(entry.item))],
        output=_output(task),
        created_at=task.created_at,
        over_budget_until=next(
            (item.expires_at for entry in waiting if isinstance(item := entry.item, Handover) and item.account), None
        ),
    )


def _output(task: Task) -> Json:
    """The task's output, if the requester may see it.

    A task that someone finishes ends on the model's latest text, which may not have been meant for the user.
    """
    return None if task.reason and task.output == task.reply else task.output


def _for_user(item: Item) -> OpenQuestion | Confirmation | OpenConsent | None:
    if isinstance(item, ConsentRequest):
        return OpenConsent.of(item)
    if isinstance(item, Question):
        return OpenQuestion(id=item.id, text=item.text)
    if isinstance(item, Approval) and item.ballot.awaits_user:
        return Confirmation(**item.model_dump(include=set(Confirmation.model_fields)))
    return None


def told(event: events.Event, task: Task) -> JsonObject | None:
    """What the stream of replies says of an event."""
    match event:
        case events.Planned() if event.reply:
            return {"type": "reply", "from": "agent", "text": event.reply}
        case events.Asked(item=Question(call=str()) as question):
            return {"type": "reply", "from": "agent", "text": question.text}
        case events.Replied():
            return {"type": "reply", "from": "staff", "text": event.text}
        case events.MessageReceived() if event.by == user_of(task):
            message_id = event.id.removeprefix(GIVEN) if event.id.startswith(GIVEN) else None
            return {"type": "message", "id": message_id, **event.model_dump(include={"text", "attachments"})}
        case events.Asked(item=Approval() as item) if confirmation := _for_user(item):
            return {"type": "confirmation", **confirmation.model_dump(mode="json", exclude={"kind"})}
        case events.Asked(item=ConsentRequest() as item):
            return {"type": "consent", **OpenConsent.of(item).model_dump(mode="json", exclude={"kind"})}
        case events.StateChanged() if event.state in CLOSED:
            return {"type": "end", "state": event.state, "output": _output(task)}
    return None
