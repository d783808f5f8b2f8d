"""Who may say what became of a write, while its task is open and after its end."""

from types import SimpleNamespace

import pytest

from harness.rig import REFUND
from stewardry import Refused
from stewardry.store import late_outcomes, ledger
from stewardry.store.database import Database

FOR_FINANCE = {"refund": {"risk": "write", "once_per": ["order_id"], "approval": {"roles": ["finance"]}}}


@pytest.fixture
async def doubted(rig):
    """A task whose refund, which is finance's to answer for, has an unknown outcome."""
    rig.shop.on["refund"] = lambda _: 1 / 0
    task = await rig.run([REFUND, "Done."], risks=FOR_FINANCE)
    return task, await task.pending("unknown_outcome")


async def cancelled(task):
    await task.cancel()
    await task.reaches("cancelled")


async def outcomes(rig):
    return [row["outcome"] for row in await rig.sql("select outcome from stewardry.writes")]


async def test_saying_in_any_way_that_a_write_did_not_land_takes_its_role(rig, doubted):
    task, unknown = doubted

    for answer in (
        task.resolve(unknown.id, landed=False, resend=False),
        task.complete(unknown.idempotency_key, error="It bounced.", by="ana"),
    ):
        with pytest.raises(Refused, match="It takes the role finance"):
            await answer

    await task.complete(unknown.idempotency_key, result={"ok": True})
    await task.completes()


@pytest.mark.parametrize("resend", [True, False])
async def test_the_role_holds_after_the_task_has_ended(rig, doubted, resend):
    task, unknown = doubted
    await cancelled(task)

    with pytest.raises(Refused, match="It takes the role finance"):
        await task.resolve(unknown.id, landed=False, resend=resend)
    assert await outcomes(rig) == ["unknown"]

    await task.resolve(unknown.id, landed=False, resend=resend, by="fay", roles=["finance"])
    assert (await outcomes(rig), await rig.client.inbox()) == (["not_landed"], [])
    with pytest.raises(Refused, match=r"already answered: .* by fay"):
        await task.resolve(unknown.id, landed=True)


async def test_the_role_holds_for_an_item_that_was_stored_without_a_ballot(rig, doubted):
    task, unknown = doubted
    await cancelled(task)
    await rig.sql("update stewardry.items set body = (body::jsonb - 'ballot')::json")

    with pytest.raises(Refused, match="It takes the role finance"):
        await task.resolve(unknown.id, landed=False)


@pytest.mark.parametrize("how", ["client", "update", "after the end"])
async def test_any_resolve_only_acknowledges_a_write_that_landed_twice(rig, doubted, how):
    task, unknown = doubted
    key, database = (await task.get()).key, await Database.connect(rig.settings.database_url)
    (attempt,) = await database.read(ledger.attempts, key, SimpleNamespace(step=1, position=0))
    await database.write(late_outcomes.report, key, attempt, "It landed twice.")
    await database.close()
    await (cancelled(task) if how == "after the end" else task.message("This has the workflow tell its items."))
    (twice,) = [entry.item for entry in await rig.client.inbox() if entry.item.discrepancy]

    if how == "update":
        await task.handle.execute_update("resolve", {"id": twice.id, "by": "ana", "landed": False})
    else:
        await task.resolve(twice.id, landed=False)

    assert [entry.item.id for entry in await rig.client.inbox()] == [unknown.id]
    assert (await outcomes(rig), len(rig.shop.received)) == (["unknown"], 1)
