"""The workflow's own signal handlers, on a clock that the test turns, under any order of answers and timers."""

import asyncio
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch
from uuid import uuid4

from hypothesis import given, settings
from hypothesis import strategies as st

from stewardry.config.policy import ApprovalSettings
from stewardry.errors import Refused
from stewardry.items import Approval
from stewardry.records.ballots import Ballot, Demand, Needs
from stewardry.records.signals import Approve, Reject
from stewardry.temporal.protocol import Reviewed
from stewardry_policies import voting
from stewardry_workflows import item_timers, signal_handlers, task_state

PEOPLE = {"f1": ["finance"], "F1 ": ["finance"], "f2": ["finance"], "f3": ["finance"], "boss": ["cfo"], "intern": []}
PEOPLE["user"] = ["finance"]
QUORUM = {100: 1, 900: 2, 5000: 3}
"""By amount."""
DAY = timedelta(days=1)

ANSWER = st.tuples(
    st.sampled_from(["approve"] * 12 + ["edit"] * 3 + ["wait"] * 2 + ["reject"]),
    st.sampled_from(list(PEOPLE)),
    st.sampled_from(list(QUORUM)),
    st.sampled_from([-1, -1, -1, 0]),
)


def needs(amount, confirm):
    return Needs(demands=(Demand(quorum=QUORUM[amount], roles=("finance",), escalate_to=("cfo",)),), confirm=confirm)


def request(name, amount, confirm):
    return Approval(
        id=name,
        step=1,
        position=0,
        tool="pay",
        arguments={"amount": amount},
        reason=None,
        impact=None,
        rule="",
        terms=ApprovalSettings(expires=DAY),
        ballot=Ballot(needs=needs(amount, confirm), user=("user",)),
    )


async def play(amount, confirm, script):
    """Returns the last approval of the call, and by the test's own count who has backed its arguments."""
    clock = SimpleNamespace(at=datetime(2030, 1, 1, tzinfo=UTC), uuid4=uuid4, sleep=lambda *_, **__: asyncio.Future())
    clock.now = lambda: clock.at

    async def review(approval, arguments):
        edited = request(voting.next_id(approval.id, arguments), arguments["amount"], confirm)
        return Reviewed(arguments=arguments, approval=edited)

    with patch.object(task_state, "workflow", clock), patch.object(item_timers, "workflow", clock):
        event_buffer = SimpleNamespace(task=uuid4(), append=lambda event: None, set_pending=lambda items: None)
        event_buffer.checkpoints = SimpleNamespace()
        table = task_state.TaskState(event_buffer, task_state.Snapshot())
        taking = signal_handlers.SignalHandlers(table, SimpleNamespace(review=review, running=0))
        table.open(request("first", amount, confirm))
        seen, backers, days, shown = ["first"], set(), 0, amount
        for action, by, edited, which in script:
            if action == "wait":
                clock.at, days = clock.at + DAY, days + 1
                for item in list(table.items.values()):
                    table.expire_if_due(item)
                continue
            said = {"id": seen[which], "by": by, "roles": PEOPLE[by]}
            edit = {"arguments": {"amount": edited}} if action == "edit" else {}
            try:
                await taking._apply(Reject(**said) if action == "reject" else Approve(**said, **edit))
            except Refused:
                continue
            assert said["id"] == seen[-1], "an answer to an earlier request was taken"
            if edit and edited != shown:
                backers, shown = set(), edited
            backers |= set() if action == "reject" or (by == "boss" and not days) else {by.strip().lower()}
            seen += [name for name in table.items if name not in seen]
        table.end("cancelled")
        table.close(table.ending)
    return voting.standing("first", {"amount": amount}, table.decided), backers, shown


def test_no_order_of_votes_edits_and_expiry_runs_a_call_short_of_its_quorum():
    ran = set()

    @settings(max_examples=600)
    @given(st.sampled_from(list(QUORUM)), st.booleans(), st.lists(ANSWER, min_size=4, max_size=16))
    def holds(amount, confirm, script):
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            standing, backers, shown = runner.run(play(amount, confirm, script))
        final = standing.arguments["amount"]
        assert standing.meets(needs(final, confirm)) == bool(standing.ballot)
        if standing.ballot:
            assert final == shown
            assert len(backers - {"user", "intern"}) >= QUORUM[final]
            assert "user" in backers or not confirm
            ran.add((final, final != amount))

    holds()

    assert ran == {(amount, edited) for amount in QUORUM for edited in (False, True)}
