"""Tasks that belong to a tenant, and the client that is confined to one."""

import pytest

from harness.rig import REFUND
from stewardry import Forbidden, InvalidInput, TaskConflict, TaskNotFound
from stewardry.records.tasks import fitted_id, new_id
from stewardry.store import tasks, tenants
from stewardry.store.database import Database
from stewardry.temporal.protocol import Opening
from stewardry.testing import call

BILLING = """
    @tool(risk="write")
    def credit(amount: int, account: str, ctx: ToolContext) -> str:
        "Credit an account."
        return f"{account} of {ctx.tenant}"

    @tool(risk="write")
    def debit(ctx: ToolContext) -> str:
        "Take a credit back."
        return f"taken from {ctx.tenant}"
"""


async def test_two_tenants_and_the_platform_use_one_id_and_each_answers_only_its_own_task(rig):
    rig.model.script = lambda request: [REFUND, "Done."][request.turn]
    await rig.worker(rig.agent())
    acme, globex = rig.client.for_tenant("acme"), rig.client.for_tenant("globex")
    name = rig.folder.name
    ids = [await client.start("refunds", "Refund", id=name) for client in (acme, globex, rig.client)]
    assert ids == [f"tenant~acme~{name}", f"tenant~globex~{name}", name]
    assert await rig.client.start("refunds", "Refund", id=name, tenant="acme") == ids[0]
    items = [await rig.task(task_id).pending("approval") for task_id in ids]

    assert [(task.id, task.tenant) for task in await acme.list()] == [(ids[0], "acme")]
    assert {entry.tenant for entry in await rig.client.inbox()} == {"acme", "globex", None}
    with pytest.raises(TaskNotFound):
        await acme.approve(ids[1], items[1].id, by="ana")
    with pytest.raises(TaskNotFound):
        await acme.cancel(ids[1])
    await acme.approve(name, items[0].id, by="ana")

    assert (await acme.result(name)).output == "Done."
    assert [request.meta["stewardry/tenant"] for request in rig.shop.requests("refund")] == ["acme"]
    assert [(await rig.client.get(task_id)).state for task_id in ids[1:]] == ["waiting_approval"] * 2
    await rig.client.retention.prune("1ms", ledger=True)
    with pytest.raises(TaskConflict, match="has been deleted"):
        await acme.start("refunds", "Refund", id=name)
    assert await rig.client.start("refunds", "Refund", id=name, tenant="initech") == f"tenant~initech~{name}"


async def test_rules_bind_and_tools_see_the_tenant_of_a_task_from_temporal_and_of_its_sub_task_and_undo(rig):
    scripts = {"Order": [call("clerk", goal="Settle"), "Done."], "Settle": [call("credit", amount=5), "Credited."]}
    rig.model.script = lambda request: scripts[request.goal][request.turn]
    risks = {"credit": {"risk": "write", "bind": {"account": "tenant"}, "undo": {"tool": "debit"}}}
    rules = [{"tool": "credit", "when": "tenant != 'acme'", "then": "deny"}]
    clerk = rig.agent(name="clerk", python=BILLING, risks=risks, policy={"rules": rules})
    await rig.worker(
        rig.agent(tools=[{"agent": {"file": clerk.name, "delegate": True}}], policy={"tools": {"clerk": "write"}})
    )
    task = await rig.start_in_temporal({"agent": "refunds", "goal": "Order", "tenant": "acme"})
    await task.completes()
    acme = rig.client.for_tenant("acme")

    assert await acme.start("refunds", "Order", id=task.id) == task.id
    undo = (await acme.undo(task.id, by="ana")).task
    await rig.task(undo).completes()

    family = await rig.client.list()
    assert (undo, [each.tenant for each in family]) == (f"tenant~acme~undo-{task.id}", ["acme"] * 4)
    results = [(await acme.call_result(each.id, 1)).data for each in family if each.agent == "clerk"]
    assert results == ["taken from acme", "acme of acme"]
    with pytest.raises(TaskNotFound):
        await rig.client.for_tenant("globex").get(task.id)


async def test_the_store_refuses_a_tenant_any_statement_that_is_not_scoped_and_any_other_tenants_key(rig):
    other = await rig.client.get(await rig.client.start("refunds", "Refund", tenant="globex"))
    platform = await Database.connect(rig.settings.database_url)
    acme = platform.for_tenant("acme")

    with pytest.raises(Forbidden):
        await acme.read(lambda sql: sql.script("select goal from stewardry.tasks -- $own_tenant"))
    with pytest.raises(Forbidden):
        await acme.write(lambda sql: sql.script("update stewardry.agents set daily_cost = 0"))
    with pytest.raises(TaskNotFound):
        await acme.read(tasks.row, other.key)
    with pytest.raises(Forbidden):
        acme.for_tenant("globex")
    assert (await platform.for_tenant("globex").read(tasks.row, other.key)).tenant == "globex"
    await platform.close()
    owned = await rig.sql(
        "select table_name from information_schema.columns "
        "where table_schema = 'stewardry' and column_name in ('tenant', 'task')"
    )
    assert tenants.SHARED & {row["table_name"] for row in owned} == set()


@pytest.mark.parametrize(
    ("tenant", "chosen", "cause"),
    [(None, "tenant~acme~T-1", "started with that tenant"), ("acme", "é" * 495, "1,002 bytes")],
)
def test_an_id_that_is_a_tenants_or_too_long_with_its_prefix_is_refused(tenant, chosen, cause):
    with pytest.raises(InvalidInput, match=cause):
        new_id(tenant, chosen)


def test_an_id_that_names_another_tenant_stays_within_ones_own():
    assert new_id("acme", "tenant~globex~T-1") == "tenant~acme~tenant~globex~T-1"


def test_an_id_that_is_made_from_a_long_one_fits_temporals_bytes():
    assert fitted_id("tenant~acme~" + "é" * 494, "-sub-12345678") == "tenant~acme~" + "é" * 487 + "-sub-12345678"


@pytest.mark.parametrize(
    ("task_id", "given", "tenant", "fails"),
    [
        ("tenant~acme~T-1", {}, "acme", False),
        ("tenant~acme~T-1", {"tenant": "globex"}, None, True),
        ("T-1", {"tenant": "acme", "goal": 7}, "acme", True),
        ("T-1", {"tenant": ["acme"]}, None, True),
        ("T-1", {"tenant": ""}, None, True),
    ],
)
def test_a_workflows_tenant_is_the_one_that_its_id_and_its_input_agree_on(task_id, given, tenant, fails):
    opening, problem = Opening.read(task_id, [{"agent": "refunds", "goal": "Refund"} | given])
    assert (opening.terms.tenant, problem is not None) == (tenant, fails)
