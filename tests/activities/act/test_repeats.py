"""What keeps a write from being made again: by a resend, by the model, or once its task has been deleted."""

import asyncio
import json

import pytest

from harness.polling import eventually
from harness.tool_server import error, schema
from stewardry import TaskConflict
from stewardry.records.calls import sameness
from stewardry.testing import call

PAY = call("refund", order_id="7", amount=80)


def refund(**terms):
    return {"refund": {"risk": "write", **terms}}


def broken(request):
    raise RuntimeError("the database went away")


async def test_of_nine_identical_writes_the_first_runs_and_the_next_asks_showing_it(rig):
    task = await rig.run([[PAY] * 9], risks=refund())

    approval = await task.pending("approval")

    assert (approval.position, len(rig.shop.received)) == (1, 1)
    assert "the same write landed in step 1" in approval.rule
    assert rig.shop.received[0].key in approval.rule


async def test_a_later_steps_repeat_asks_however_it_is_spelt_and_runs_if_approved(rig):
    again = call("refund", amount=80.0, order_id="7")
    task = await rig.run([PAY, call("refund", order_id="7", amount=81), again, "Done."], risks=refund())

    approval = await task.pending("approval")
    assert (approval.step, len(rig.shop.received)) == (3, 2)
    await task.approve(approval.id)

    await task.completes()
    assert len(rig.shop.received) == 3


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("80", "80.00", True),
        ("80", 80, True),
        ("8E+1", 80.0, True),
        ("80.10", 80.1, True),
        ("12345678901234567890.0", 12345678901234567890, True),
        ("1.234567890123456789", "1.234567890123456788", False),
        ("007", "7", False),
        (True, 1, False),
    ],
)
def test_which_numbers_make_the_same_write(one, other, same):
    assert (sameness("pay", {"amount": one}) == sameness("pay", {"amount": other})) is same


async def test_two_identical_calls_that_were_approved_together_ask_once_more(rig):
    task = await rig.run([[PAY, PAY], "Done."])
    both = (await task.until(lambda task: len(task.pending) == 2)).pending
    for approval in both:
        await task.approve(approval.id)

    await task.until(lambda task: any("the same write landed" in item.rule for item in task.pending))

    assert len(rig.shop.received) == 1


async def test_a_repeatable_write_does_not_ask(rig):
    task = await rig.run([PAY, PAY, "Done."], risks=refund(repeatable=True))

    await task.completes()

    assert len({request.key for request in rig.shop.received}) == 2


async def test_a_write_is_not_resent_under_a_key_that_is_past_its_lifetime(rig):
    release = asyncio.Event()

    async def breaks_later(request):
        await release.wait()
        broken(request)

    rig.shop.on["refund"] = breaks_later
    task = await rig.run([PAY], risks=refund(recovery="key"))
    await rig.shop.got("refund")
    await rig.client.controls.halt("refunds", by="ana")
    release.set()
    await task.pending("handover")
    await rig.sql("update stewardry.writes set claimed_at = claimed_at - interval '2 days'")

    await rig.client.controls.lift("refunds", by="ana")

    assert "older than key_lifetime (1h)" in (await task.pending("unknown_outcome")).reason
    assert len(rig.shop.received) == 1


async def test_a_refusal_of_a_persons_resend_leaves_the_doubt_and_they_can_give_the_write_up(rig):
    rig.shop.on["refund"] = broken
    task = await rig.run([PAY, PAY], risks=refund(errors="final"))
    first = await task.pending("unknown_outcome")
    rig.shop.on["refund"] = lambda request: error("The key is in use.")
    await task.resolve(first.id, landed=False)

    second = await task.pending("unknown_outcome")
    assert "perhaps because an earlier attempt has landed: The key is in use." in second.reason
    await task.resolve(second.id, landed=False, resend=False)

    assert "was given up in step 1" in (await task.pending("approval")).rule
    assert (rig.model.requests[1].results[0]["code"], len(rig.shop.received)) == ("failed", 2)


async def test_an_approval_to_repeat_a_write_that_was_given_up_falls_if_that_write_lands_after_all(rig):
    release = rig.shop.hold("refund")
    task = await rig.run([PAY, PAY], risks=refund(timeout="1s"))
    await task.resolve((await task.pending("unknown_outcome")).id, landed=False, resend=False)
    stale = await task.pending("approval")
    release.set()
    await task.pending("unknown_outcome")

    await task.approve(stale.id)

    assert "the same write landed" in (await task.pending("approval")).rule
    assert len(rig.shop.received) == 1


async def test_people_are_told_if_a_write_that_was_sent_again_on_their_word_lands_twice(rig):
    release = rig.shop.hold("refund")
    rig.env["HOOK_SECRET"] = "whsec_" + "A" * 32
    notify = [{"webhook": {"url": f"{rig.shop.url}/hook", "secret_env": "HOOK_SECRET"}}]
    task = await rig.run([PAY, "Done."], risks=refund(timeout="1s"), notify=notify)
    await task.resolve((await task.pending("unknown_outcome")).id, landed=False)
    await task.completes()

    release.set()

    (entry,) = await eventually(rig.client.inbox)
    assert entry.item.reason.startswith("This write landed twice")
    assert await rig.sql("select 1 from stewardry.notices where body -> 'notice' ->> 'item' = $1", entry.item.id)
    await task.resolve(entry.item.id, landed=True)
    assert await rig.client.inbox() == []


@pytest.mark.parametrize("because", ["the task had ended", "its precheck failed"])
async def test_people_are_told_if_a_write_lands_that_they_ruled_out_and_that_was_not_sent_again(rig, because):
    release = rig.shop.hold("refund")
    rig.shop.on["get_order"] = lambda request: {"open": not rig.shop.requests("refund")}
    task = await rig.run(
        [PAY, "Done."], risks=refund(timeout="1s", precheck={"tool": "get_order", "holds": "result.open"})
    )
    item = await task.pending("unknown_outcome")
    if because == "the task had ended":
        await task.cancel()
        await task.reaches("cancelled")
    await task.resolve(item.id, landed=False)
    await task.until(lambda task: task.closed)

    release.set()

    (entry,) = await eventually(rig.client.inbox)
    assert (entry.item.discrepancy, entry.item.reason.endswith("it did land.")) == (True, True)


async def test_a_total_per_user_counts_a_user_whose_id_is_a_number(rig):
    rules = [{"tool": "refund", "sum": "amount", "per": ["user"], "over": 100, "then": "ask"}]
    rig.model.script = [PAY, "Done."]
    await rig.worker(rig.agent(risks=refund(), policy={"rules": rules}))
    await (await rig.start(user={"id": 7})).completes()
    await rig.client.retention.prune("1ms", ledger=True)

    assert "160" in (await (await rig.start(user={"id": 7})).pending("approval")).rule


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("A-7", " a-7", True),
        (7, "7", True),
        ("7.0", 7, True),
        ("Ａ-7\u200b", "a-7", True),
        ("A\u20117", "a-7", True),
        (["b", "A"], ["a", "b"], True),
        ({"id": 7, "note": None}, {"id": "7"}, True),
        ("A-7", "A-70", False),
        ("12345678901234567890", "12345678901234567891", False),
    ],
)
async def test_which_values_are_one_business_key(rig, one, other, same):
    query = "select stewardry.key_digest($1::text::jsonb) = stewardry.key_digest($2::text::jsonb)"

    assert (await rig.sql(query, json.dumps(one), json.dumps(other)))[0][0] is same


async def test_once_per_and_totals_see_through_case_space_and_type(rig):
    rig.shop.schemas["refund"] = schema(order_id={}, customer={}, amount="number")
    rules = [{"tool": "refund", "sum": "amount", "per": ["customer"], "over": 100, "then": "ask"}]
    calls = {
        "first": call("refund", order_id="A-7", customer=7, amount=60),
        "same order": call("refund", order_id=" a-7", customer=8, amount=1),
        "same customer": call("refund", order_id="B-1", customer="7", amount=60),
    }
    rig.model.script = lambda request: "Done." if request.results else calls[request.goal]
    await rig.worker(rig.agent(risks=refund(once_per=["order_id"]), policy={"rules": rules}))
    await (await rig.start("first")).completes()

    assert "runs once per order_id" in (await (await rig.start("same order")).pending("approval")).rule
    assert "120" in (await (await rig.start("same customer")).pending("approval")).rule


@pytest.mark.parametrize("how", ["prune", "erase"])
async def test_what_stops_a_repeat_outlives_the_task_and_holds_nothing_of_the_person(rig, how):
    rig.shop.schemas["refund"] = schema(order_id="string", address="string", amount="number")
    rules = [{"tool": "refund", "sum": "amount", "per": ["user"], "over": 100, "then": "ask"}]
    rig.model.script = lambda request: (
        "Done." if request.results else call("refund", order_id=request.goal, address="1 Mill Lane", amount=60)
    )
    await rig.worker(rig.agent(risks=refund(once_per=["order_id"]), policy={"rules": rules}))
    user, name = {"id": "mill@example.com"}, f"{rig.settings.task_queue}-mill"
    await (await rig.start("Mill-7", user=user, id=name)).completes()

    await (rig.client.retention.prune("1ms", ledger=True) if how == "prune" else rig.client.retention.erase(user["id"]))

    assert await rig.sql("select from stewardry.tasks") == []
    kept = await rig.sql("select lower(kept::text) from stewardry.write_digests kept")
    assert len(kept) == 1
    assert "mill" not in kept[0][0]
    assert "whose record is gone" in (await (await rig.start("mill-7", user={"id": "bo"})).pending("approval")).rule
    assert "120" in (await (await rig.start("Other-1", user=user)).pending("approval")).rule
    with pytest.raises(TaskConflict, match="has been deleted"):
        await rig.start("Mill-7", user=user, id=name)
    assert len(rig.shop.received) == 1
