"""Which events people are told of, and in what words."""

from datetime import datetime

from stewardry.config.triggers import Topic
from stewardry.items import Approval, ConsentRequest, Handover, Item, Question, SpentAccount, UnknownOutcome
from stewardry.records import events
from stewardry.records.tasks import CLOSED
from stewardry.records.tenants import Tenant
from stewardry.records.values import Record


class Notification(Record):
    topic: Topic
    summary: str
    """It follows the agent's name. It quotes no user, model or tool, since a chat would obey markup in that."""
    item: str | None = None
    once: str | None = None
    """Of an agent's notices with the same, only the first is sent."""
    outage: str | None = None
    """A channel does not get it while another task that it hears of is handed over for this outage."""


class OutboxEntry(Record):
    """A notice on its way to one channel."""

    id: str
    channel: str
    agent: str
    """Whose channel it is. The task may be its sub-agent's."""
    task: str
    tenant: Tenant = None
    notice: Notification
    item: Item | None
    event: events.Event
    tries: int
    created_at: datetime


def notification_for(event: events.Event) -> Notification | None:
    match event:
        case events.Asked(item=item):
            return _asked(item)
        case events.Voted() if event.vote.confirms:
            return Notification(
                topic="approval", summary=f"has a confirmed call that awaits {event.awaits}", item=event.id
            )
        case events.Chased():
            how = "is still waiting for an approval" if event.type == "reminded" else "has escalated an approval"
            return Notification(topic="reminder", summary=how, item=event.id)
        case events.Alert():
            return Notification(
                topic="deadline" if event.about == "deadline" else "budget", summary=f"warns: {event.text}"
            )
        case events.StateChanged() if event.state in CLOSED:
            return Notification(topic="finished", summary=f"has ended a task, which is {event.state}")
    return None


def _asked(item: Item) -> Notification | None:
    match item:
        case Approval():
            awaits = "its user's confirmation" if item.ballot.awaits_user else item.awaits or "an approval"
            return Notification(
                topic="approval", summary=f"wants to call {item.tool}, and awaits {awaits}", item=item.id
            )
        case Question():
            return Notification(topic="question", summary="has a question", item=item.id)
        case ConsentRequest():
            return Notification(topic="question", summary="waits for its user to connect an account", item=item.id)
        case UnknownOutcome():
            return Notification(topic="handover", summary=f"does not know whether {item.tool} landed", item=item.id)
        case Handover(account=SpentAccount() as account):
            once = f"{account.name} {account.budget} until {item.expires_at}"
            summary = f"holds tasks that have reached {item.cause}"
            return Notification(topic="budget", summary=summary, item=item.id, once=once)
        case Handover(hold="daily_cost"):
            once = f"{item.budget} until {item.expires_at}"
            return Notification(topic="budget", summary="has spent its budget for today", item=item.id, once=once)
        case Handover(outage=str() as outage):
            summary = f"has tasks that still wait for {outage}, which keeps failing"
            return Notification(topic="handover", summary=summary, item=item.id, outage=outage)
        case Handover(stalled=True):
            return Notification(topic="handover", summary="has a task that has stalled", item=item.id)
        case Handover() if item.cause not in ("halt", "paused", "parent_paused"):
            why = ", as it has reached a limit" * item.limit
            return Notification(topic="handover", summary=f"has handed a task over{why}", item=item.id)
    return None
