"""What one tenant's tasks have written or learnt counts for that tenant alone."""

import json

import pytest

from harness.rig import REFUND
from stewardry import InvalidInput

ONCE = {"refund": {"risk": "write", "once_per": ["order_id"]}}


async def test_a_business_key_and_a_total_count_within_a_tenant_also_once_the_writes_are_pruned(rig):
    rig.model.script = [REFUND, "Done."]
    rules = [{"tool": "refund", "sum": "amount", "per": ["day"], "over": 100, "then": "ask"}]
    await rig.worker(rig.agent(risks=ONCE, policy={"rules": rules}))

    async def card(tenant):
        task = await rig.client.wait((await rig.start(tenant=tenant)).id)
        return task.id, "".join(item.model_dump_json() for item in task.pending)

    (acme, _), (platform, _) = await card("acme"), await card(None)
    assert len(rig.shop.requests("refund")) == 2
    _, repeated = await card("acme")
    assert (acme in repeated, platform in repeated) == (True, False)

    assert (await rig.client.retention.prune("1ms", tenant="acme", ledger=True)).tasks == 1
    assert (await rig.client.retention.prune("1ms", ledger=True)).tasks == 1

    assert [bool((await card(tenant))[1]) for tenant in ("acme", None, "globex")] == [True, True, False]
    assert len(rig.shop.requests("refund")) == 3


async def test_a_task_recalls_its_tenants_memory_and_the_platforms_documents_for_everyone(rig):
    rig.model.script = ["Done."]
    rig.model.asides["lesson"] = lambda request: json.dumps({"goal": "Refund a parcel"})
    await rig.worker(rig.agent(memory=True))
    acme, globex = rig.client.for_tenant("acme"), rig.client.for_tenant("globex")
    for client in (rig.client, acme, globex):
        whose = client.tenant or "all"
        await client.memory.add("refunds", f"Parcel terms of {whose}", source="terms")
        await client.memory.add("refunds", f"Parcel of bo of {whose}", source="notes", user="bo")

    async def recalled(tenant):
        task = await rig.start("A parcel", user={"id": "bo"}, tenant=tenant)
        await task.completes()
        return sorted(memory.text for event in await task.events("recalled") for memory in event.memories)

    assert await recalled(None) == ["Parcel of bo of all", "Parcel terms of all"]
    assert await recalled("acme") == ["Parcel of bo of acme", "Parcel terms of acme", "Parcel terms of all"]
    assert "Goal: Refund a parcel" in await recalled("acme")

    assert {memory.tenant for memory in await acme.memory.list("refunds")} == {"acme"}
    (platforms,) = await rig.client.memory.list("refunds", kind="lesson")
    assert await acme.memory.forget("refunds", id=platforms.id) == 0
    assert await acme.memory.forget("refunds", source="terms") == 1
    found = [memory.text for memory in await globex.memory.search("refunds", "parcel")]
    assert sorted(found) == ["Parcel terms of all", "Parcel terms of globex"]
    with pytest.raises(InvalidInput, match="A tenant's name should be"):
        rig.client.for_tenant("acme/refunds")
