"""The emergency stop and the daily budgets, for one tenant among others."""

import asyncio

import pytest

from harness.cockpit import ok
from harness.rig import REFUND
from stewardry import Forbidden, Refused
from stewardry.records.costs import format_amount

MODEL = {"name": "played", "price": {"input": 0, "output": 1000}, "max_output_tokens": 1000}
COSTS_ONE = {
    "choices": [{"message": {"role": "assistant", "content": "Done."}}],
    "usage": {"prompt_tokens": 1, "completion_tokens": 1000},
}


async def test_a_tenant_halts_and_lifts_only_its_own_tasks_and_none_of_the_platforms_stops(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent())
    acme, globex = (rig.client.for_tenant(name).controls for name in ("acme", "globex"))
    platform, (ours, theirs) = rig.client.controls, [await rig.start(tenant=name) for name in ("acme", "globex")]
    approvals = [await task.pending("approval") for task in (ours, theirs)]

    await acme.halt(by="ana", note="Wrong prices")
    for task, approval in zip((ours, theirs), approvals, strict=True):
        await task.approve(approval.id)

    await theirs.completes()
    assert "by ana: Wrong prices" in (await ours.pending("handover")).reason
    assert (await globex.halts(), await globex.lift(by="gus"), len(rig.shop.requests("refund"))) == ([], [], 1)
    with pytest.raises(Forbidden):
        await globex.lift(by="gus", tenant="acme")

    await platform.halt(by="petra", note="A key of globex has leaked")
    assert await acme.lift(by="ana") == []
    with pytest.raises(Forbidden, match="The platform has made this stop"):
        await acme.lift(by="ana")
    later = await rig.start(tenant="acme")
    await later.pending("handover")
    shown = str([await acme.halts(), await ours.get(), await later.events()])
    assert ("by the platform" in shown, "globex" in shown, "petra" in shown) == (True, False, False)

    staff = await (await rig.cockpit()).person("petra", "operator")
    ok(await staff.post("/halt?tenant=acme", json={}))
    await acme.halt(by="ana")
    typo = ok(await staff.post("/halt?tenant=ACME", json={}))["warning"]
    assert typo == "No task or token has the tenant ACME, so this halt holds nothing yet; did you mean acme?"
    assert [halt.warning for halt in await platform.halts()] == [None, None, typo]
    assert await platform.lift(by="petra") == []
    with pytest.raises(Forbidden, match="The platform has made this stop"):
        await acme.lift(by="ana")
    assert set(await platform.lift(by="petra", tenant="acme")) == {ours.id, later.id}
    await ours.completes()


async def test_a_tenant_spends_only_its_budget_and_its_users_only_theirs(rig):
    rig.model.script = [COSTS_ONE]
    await rig.worker(rig.agent(model=MODEL, limits={"tenant_daily_cost": 2, "user_daily_cost": 1}))
    acme = rig.client.for_tenant("acme").controls

    async def ends(tenant, user=None):
        task = await rig.client.wait((await rig.start(tenant=tenant, user=user and {"id": user})).id)
        return task.pending[0].cause if task.pending else task.state

    assert sorted(await asyncio.gather(*(ends("acme") for _ in range(3)))) == [*["completed"] * 2, "tenant_daily_cost"]
    assert [await ends(tenant, "bo") for tenant in (None, "globex", "globex")] == [
        *["completed"] * 2,
        "user_daily_cost",
    ]
    assert [(day.tenant, day.spent, day.budget) for day in await acme.spending()] == [("acme", 2, 2)]
    assert [day.spent for day in await rig.client.controls.spending()] == [4]

    with pytest.raises(Forbidden, match="allows acme 2 today"):
        await acme.set_budget("refunds", 3)
    (resumed,) = await rig.client.controls.set_budget("refunds", 5, tenant="acme")
    await rig.task(resumed).completes()
    await acme.set_budget("refunds", 3)
    assert await ends("acme") == "tenant_daily_cost"
    assert len(await acme.set_budget("refunds", 5)) == 1


async def test_a_task_that_the_shared_budget_holds_is_not_told_what_others_spent_and_goes_on_when_it_is_raised(rig):
    rig.model.script = [COSTS_ONE | {"usage": {"prompt_tokens": 1, "completion_tokens": 8765}}]
    await rig.worker(rig.agent(model=MODEL, limits={"daily_cost": 9.875}))
    await (await rig.start(tenant="globex")).completes()
    warned = await rig.start(tenant="acme")
    await warned.completes()
    held = await rig.start(tenant="acme")

    assert (await held.pending("handover")).cause == "daily_cost"
    assert len(await warned.events("alert")) == 1
    told = str([await warned.events("alert"), await held.events(), await held.get()])
    assert [figure for figure in ("8.765", "17.53", "9.875") if figure in told] == []

    assert await rig.client.controls.set_budget("refunds", 30) == [held.id]
    await held.completes()


async def test_a_model_with_no_price_spends_a_tenants_tokens(rig):
    rig.model.script = [COSTS_ONE]
    await rig.worker(rig.agent(model={"name": "played"}, limits={"tenant_daily_unpriced_tokens": 100}))
    task = await rig.start(tenant="acme")

    assert (await task.pending("handover")).cause == "tenant_daily_unpriced_tokens"
    await rig.client.controls.set_budget("refunds", today_tokens=10**6, tenant="acme")
    await task.completes()
    (day,) = await rig.client.controls.spending(tenant="acme")
    assert (day.unpriced_tokens, day.token_budget) == (1001, 10**6)


async def test_a_halt_keeps_few_stops_and_a_tenant_cannot_push_out_the_platforms(rig):
    acme = rig.client.for_tenant("acme").controls
    await acme.halt(by="ana", note="First")
    await rig.client.controls.halt(by="petra", tenant="acme")
    for number in range(22):
        await acme.halt(by="ana", note=str(number))

    (halt,) = await acme.halts()
    assert [stop.note for stop in halt.stops] == ["First", None, *map(str, range(2, 22))]
    assert (halt.by, halt.by_platform, [stop.by for stop in halt.stops if stop.by_platform]) == (
        "ana",
        False,
        ["petra"],
    )
    with pytest.raises(Forbidden):
        await acme.lift(by="ana")


async def test_by_default_a_tenant_has_half_of_the_day_and_leaves_the_rest_to_others(rig):
    rig.model.script = [COSTS_ONE]
    await rig.worker(rig.agent(model=MODEL, limits={"daily_cost": 2}))
    acme = rig.client.for_tenant("acme").controls
    await (await rig.start(tenant="acme")).completes()

    assert (await (await rig.start(tenant="acme")).pending("handover")).cause == "tenant_daily_cost"
    await (await rig.start(tenant="globex")).completes()
    assert [(day.budget, day.token_budget) for day in await acme.spending()] == [(1, 25_000_000)]
    with pytest.raises(Refused, match="Your organisation's budget"):
        await acme.admit_requester("refunds", "tenant~acme~new", "bo")


def test_an_amount_has_no_exponent():
    assert [format_amount(amount, 6) for amount in (1e-05, 1234567.0, 1.5)] == ["0.00001", "1,234,567", "1.5"]
