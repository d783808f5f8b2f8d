"""What a card shows beside its item: what has been done about it, and which answers its reader may not give."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from pydantic import Field

from stewardry.client.client import Client
from stewardry.client.pages import Page
from stewardry.errors import Refused
from stewardry.items import Approval, ConsentRequest, Handover, Item, Question, UnknownOutcome
from stewardry.records.ballots import Ballot
from stewardry.records.item_activity import ItemActivity
from stewardry.records.principals import Principal
from stewardry.records.signals import Resolve
from stewardry.records.task_writes import TaskWrite
from stewardry.records.tasks import InboxEntry, Task
from stewardry.records.voters import ensure_may_resolve
from stewardry_cockpit.auth import access
from stewardry_cockpit.auth.read_access import Reader
from stewardry_policies import voting

Action = Literal["any", "approve", "edit", "reject", "resend", "give_up", "finish"]
_Checks = dict[Action, Callable[[], object]]
_UNSENT = "It cannot be finished before what is approved has been sent. To drop that, cancel the task."


class ItemDetails(ItemActivity):
    refusals: dict[Action, str] = Field(default_factory=dict)
    """Why the task would refuse each of these from the caller. With `any`, they cannot answer at all."""
    approved: Sequence[TaskWrite] = ()
    """Of a handover or a question: the writes that are approved, and will be sent once the task goes on."""


class DetailedEntry(InboxEntry):
    details: ItemDetails


async def of_inbox(reader: Reader, page: Page[InboxEntry]) -> Page[DetailedEntry]:
    details = await _details(reader, [(entry.task, entry.item) for entry in page.items])
    entries = [DetailedEntry(**dict(entry), details=each) for entry, each in zip(page.items, details, strict=True)]
    return Page[DetailedEntry](**dict(page) | {"items": entries})


async def of_task(reader: Reader, task: Task) -> dict[str, ItemDetails]:
    """Return the details of each pending item, by its id."""
    details = await _details(reader, [(task.id, item) for item in task.pending])
    return {item.id: each for item, each in zip(task.pending, details, strict=True)}


async def _details(reader: Reader, items: Sequence[tuple[str, Item]]) -> list[ItemDetails]:
    client, details = reader.client, []
    activity = await client.browse.activity([(task_id, item.id) for task_id, item in items])
    consents = any(isinstance(item, ConsentRequest) for _, item in items)
    own = {request.id for request in await client.consents.requests()} if consents else set()
    held = [task_id for task_id, item in items if isinstance(item, Handover | Question)]
    unsent = await client.browse.approved_writes(held, reader.scope)
    for task_id, item in items:
        approved = unsent[task_id] if isinstance(item, Handover | Question) else []
        refused = {} if item.id in own else refusals(reader.caller, item, await ballot_of(client, task_id, item))
        if approved:
            refused["finish"] = _UNSENT
        done = activity.get((task_id, item.id), ItemActivity())
        details.append(ItemDetails(**dict(done), refusals=refused, approved=approved))
    return details


async def ballot_of(client: Client, task_id: str, item: Item) -> Ballot | None:
    """Return the ballot that says who may answer an item, if one does."""
    if isinstance(item, UnknownOutcome):
        return item.ballot or await client.resolvers(await client.get(task_id), item)
    return item.ballot if isinstance(item, Approval) else None


def refusals(caller: Principal, item: Item, ballot: Ballot | None) -> dict[Action, str]:
    """Try each answer against the checks that the task itself makes, and return the reasons of those that fail."""
    if isinstance(item, ConsentRequest):
        return {"any": f"Only {item.user} can answer this, at their link."}
    found: dict[Action, str] = {}
    for action, check in (_checks(caller, item, ballot) if ballot else {}).items():
        try:
            check()
        except Refused as refusal:
            found[action] = str(refusal)
    if isinstance(item, Approval) and item.undoes:
        found["edit"] = "An undo's call cannot be edited, since it would no longer undo its write."
    if not (lacking := access.refusal(caller, "operate", named=ballot.needs.roles if ballot else ())):
        return found
    # Where an approval names roles, becoming an operator would not help.
    return {"any": found["approve"] if "reject" in found else lacking}


def _checks(caller: Principal, item: Item, ballot: Ballot) -> _Checks:
    if isinstance(item, Approval):
        vote = voting.vote_of(ballot, caller.name, caller.roles)
        return {
            "approve": partial(voting.cast, ballot, vote),
            "edit": partial(voting.ensure_may_edit, item, vote),
            "reject": partial(voting.ensure_may_reject, item, vote),
        }
    if isinstance(item, UnknownOutcome) and not item.discrepancy:
        not_landed = partial(Resolve, id=item.id, by=caller.name, roles=caller.roles, landed=False)
        return {
            "resend": partial(ensure_may_resolve, ballot, not_landed()),
            "give_up": partial(ensure_may_resolve, ballot, not_landed(resend=False)),
        }
    return {}
