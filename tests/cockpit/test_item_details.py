"""What the API says beside an item: what its caller may not do, and what is queued."""

import pytest

from harness.cockpit import queue_at_once
from harness.polling import eventually
from harness.rig import REFUND
from stewardry.config.policy import ApprovalSettings
from stewardry.items import Approval, Question, UnknownOutcome
from stewardry.records.ballots import Ballot, Demand, Needs, Vote
from stewardry.records.principals import Principal
from stewardry_cockpit.item_details import refusals

FINANCE = Ballot(
    needs=Needs(demands=(Demand(quorum=2, roles=("finance",), escalate_to=("lead",)),)),
    user=("uma",),
    votes=(Vote(by="bob", roles=("finance",)),),
)
CONFIRMED_FIRST = Ballot(needs=Needs(confirm=True), user=("uma",))
CALL = {"id": "1", "step": 1, "tool": "refund", "arguments": {}, "reason": "Why"}
VOTING = {"approve", "edit", "reject"}


def approval(ballot):
    return Approval(**CALL, position=0, impact=None, rule="High", terms=ApprovalSettings(), ballot=ballot)


@pytest.mark.parametrize(
    ("item", "name", "role", "refused", "reason"),
    [
        (approval(FINANCE), "ana", "finance", set(), ""),
        (approval(FINANCE), "ana", "admin", VOTING, "It takes the role finance"),
        (approval(FINANCE), "ana", "lead", VOTING, "It takes the role finance"),
        (approval(FINANCE), "ana", "viewer", {"any"}, "It takes the role finance to approve"),
        (approval(FINANCE), "Bob", "finance", {"approve"}, "already approved"),
        (approval(FINANCE), "Uma", "finance", {"approve", "edit"}, "this task's own user"),
        (approval(Ballot()), "ana", "viewer", {"any"}, "the role operator"),
        (approval(CONFIRMED_FIRST), "ana", "operator", {"approve"}, "the confirmation of the task's user"),
        (approval(CONFIRMED_FIRST), "uma", "operator", {"edit"}, "this task's own user"),
        (UnknownOutcome(**CALL, idempotency_key="k", ballot=FINANCE), "ana", "admin", {"resend", "give_up"}, "finance"),
        (Question(id="1", step=1, text="Which?"), "ana", "finance", {"any"}, "the role operator"),
    ],
)
def test_a_caller_is_told_which_answers_would_be_refused_and_why(item, name, role, refused, reason):
    found = refusals(Principal(name=name, roles=[role]), item, getattr(item, "ballot", None))

    assert set(found) == refused
    assert all(reason in each for each in found.values())


async def test_a_queued_answer_is_listed_until_it_is_taken_and_one_that_is_refused_says_why(rig, monkeypatch):
    task = await rig.run([REFUND], approval={"quorum": 2})
    item, cockpit = await task.pending("approval"), await rig.cockpit()
    ana, bob = await cockpit.person("ana", "operator"), await cockpit.person("bob", "operator")
    await rig.stop_worker()
    queue_at_once(monkeypatch)

    async def queued():
        [entry] = (await bob.read("/inbox"))["items"]
        return [(each["by"], each["refusal"]) for each in entry["details"]["queued"]]

    for note in ("Fine", "Again " * 500):
        await ana.do(f"/tasks/{task.id}/approve", id=item.id, note=note)
    assert await queued() == [("ana", None)] * 2
    await rig.worker(rig.agent(approval={"quorum": 2}))
    await eventually(lambda: task.events("refused"))

    assert await queued() == [("ana", "ana has already approved this call. It awaits 1 more approval.")]
