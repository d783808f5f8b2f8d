"""Erasing a user of one tenant, and a whole tenant."""

import pytest

from harness.polling import eventually
from harness.rig import REFUND, RISKS
from stewardry.testing import call

OWNERS = [("acme", "bo"), ("acme", "cy"), ("globex", "bo"), (None, "bo")]


async def test_erasure_takes_one_tenants_user_or_one_tenant_and_nobody_elses(rig):
    scripts = {"Delegate": [call("clerk", goal="Chat"), "Done."], "Chat": ["Done."]}
    rig.model.script = lambda request: scripts[request.goal][request.turn]
    rig.agent(name="clerk")
    notify = [{"slack": "CPLATFORM", "about": "finished"}]
    await rig.worker(
        rig.agent(tools=[{"agent": "clerk.yaml"}], risks=dict.fromkeys(RISKS), memory={"lessons": False}, notify=notify)
    )
    pruned = await rig.start_in_temporal(
        {"agent": "refunds", "goal": "Delegate", "tenant": "acme", "user": {"id": "bo"}}
    )
    await pruned.completes()
    await rig.client.retention.prune("1ms", ledger=True)
    for tenant, user in OWNERS:
        await (await rig.start("Chat", tenant=tenant, user={"id": user})).completes()
        await rig.client.for_tenant(tenant).memory.add("refunds", "A note", source="notes", user=user)
        await rig.client.tokens.create(user, ["requester"], tenant=tenant)
    await rig.client.tokens.create("ana", ["admin"], tenant="acme")

    async def all_listed():
        return (await rig.temporal.count_workflows(f"TaskQueue = '{rig.settings.task_queue}'")).count == 6

    async def left():
        tables = ("tasks", "memories", "tokens", "chat_messages where not erased")
        return [[row[0] for row in await rig.sql(f"select tenant from stewardry.{each} order by 1")] for each in tables]

    await eventually(all_listed)
    erase = rig.client.retention.erase
    counted = [await erase(user, tenant=tenant, dry_run=True) for tenant, user in [*OWNERS, ("acme", None)]]
    assert [(each.tasks, each.executions) for each in counted] == [(1, 3), (1, 1), (1, 1), (1, 1), (2, 4)]
    assert [(each.tokens, each.credentials) for each in counted] == [(1, 0), (1, 0), (1, 0), (1, 0), (3, 0)]
    assert counted[3].other_tenants == ["acme", "globex"]

    await erase("bo", tenant="globex")
    assert [tenants[-2:] for tenants in await left()] == [["acme", None]] * 4
    await erase(tenant="acme")
    assert await left() == [[None]] * 4


@pytest.mark.slow
@pytest.mark.release
async def test_the_commands_name_a_tenant(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent(memory={"lessons": False}))
    (rig.folder / "terms.md").write_text("Parcels are insured.")

    async def says(*arguments):
        done = (await rig.stewardry(*arguments, "--tenant", "acme")).ok()
        return done.out + done.err

    assert "No task or token has the tenant acme" in (halted := await says("halt"))
    assert "stewardry halt --tenant acme --lift" in halted
    await (await rig.start(tenant="acme")).pending("handover")
    assert "Tasks that go on: 1" in await says("halt", "--lift")
    assert "This token can start: refunds." in await says("token", "create", "ana", "--role", "operator")
    await says("memory", "add", "refunds", rig.folder / "terms.md")

    assert [len(await rig.client.for_tenant(tenant).memory.list("refunds")) for tenant in ("acme", None)] == [1, 0]
