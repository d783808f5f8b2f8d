"""An agent's `tenants` says whose tasks it takes."""

import pytest
from pydantic import ValidationError

from harness.cockpit import SECRETS, ok, refusal
from stewardry.config.agent import AgentSettings
from stewardry_policies import triggers

AGENT = {"name": "payroll", "instructions": "Pay.", "model": "played"}


async def test_a_tenant_that_an_agent_leaves_out_neither_sees_nor_starts_it(rig):
    rig.model.script = ["Done."]
    carrier = {"webhook": {"secret_env": "HOOK_SECRET"}, "tenant": "event.account", "goal": "Look"}
    await rig.worker(rig.agent(tenants=["globex"], triggers={"carrier": carrier}), env=SECRETS)
    cockpit, closed = await rig.cockpit(), "No agent named refunds takes tasks of the tenant acme"
    ana = cockpit.caller(await rig.client.tokens.create("ana", ["admin"], tenant="acme"))

    assert closed in refusal(await ana.post("/tasks", json={"agent": "refunds", "goal": "Pay"}), 403)
    assert closed in refusal(await cockpit.hook({"account": "acme"}, path="refunds/carrier"), 403)
    direct = await rig.start_in_temporal({"agent": "refunds", "goal": "Pay", "tenant": "acme"})
    await (await rig.start(tenant="globex")).completes()
    with pytest.raises(Exception, match="Workflow execution failed"):
        await rig.temporal.get_workflow_handle(direct.id).result()
    assert closed in (await direct.get()).reason

    await rig.client.controls.halt("refunds", by="petra")
    assert [ok(await ana.get(path)) for path in ("/agents", "/spending", "/halts")] == [[], [], []]
    assert [await rig.client.for_tenant(name).agents() for name in ("acme", "globex")] == [[], ["refunds"]]


def test_false_leaves_only_the_platform_and_no_trigger_for_a_tenant():
    nightly = {"cron": "0 3 * * *", "goal": "Pay", "tenant": "'acme'"}
    settings = AgentSettings(**AGENT, tenants=False, triggers={"nightly": nightly})

    assert (settings.takes(None), settings.takes("acme")) == (True, False)
    assert list(triggers.shut_out(settings)) == ["triggers.nightly.tenant gives a tenant that `tenants` leaves out"]


@pytest.mark.parametrize("tenants", ["acme", None, ["two words"], [7]])
def test_what_is_no_list_of_names_is_refused(tenants):
    with pytest.raises(ValidationError, match="should be"):
        AgentSettings(**AGENT, tenants=tenants)
