"""Events reach one tenant's tasks, and notifications one tenant's channels."""

import pytest

from harness.cockpit import SECRETS, ok, refusal
from harness.polling import eventually
from harness.rig import REFUND
from stewardry.config.triggers import Trigger
from stewardry.testing import HttpError, call
from stewardry_policies import triggers

WEBHOOK = {"secret_env": "HOOK_SECRET"}
CHANNELS = [{"slack": "CPLATFORM"}, {"slack": "CACME000", "tenant": "acme"}, {"slack": "CGLOBEX0", "tenant": "globex"}]


async def told(rig):
    """The tenant of each message that is due in each channel."""
    rows = await rig.sql("select channel, array_agg(tenant order by tenant) from stewardry.chat_messages group by 1")
    return dict(rows)


async def test_ids_keys_facts_and_batches_of_events_count_within_a_tenant(rig):
    rig.model.script = lambda request: call("ask_user", question="And now?")
    carrier = {"webhook": WEBHOOK, "tenant": "event.account", "goal": "Look", "key": "event.order"}
    bursts = {"webhook": WEBHOOK, "tenant": "event.account", "goal": "Look", "batch": "1h"}
    by_fact = {"webhook": WEBHOOK, "tenant": "event.account", "key": "event.parcel", "match_fact": "parcel"}
    carrier["facts"] = {"parcel": "'P-' + event.account"}
    await rig.worker(rig.agent(triggers={"carrier": carrier, "bursts": bursts, "depot": by_fact}), env=SECRETS)
    cockpit, platforms = await rig.cockpit(), await rig.start(matter="7")

    async def hook(account, trigger="carrier", **options):
        event = {"account": account, "order": "7", "parcel": "P-acme"}
        return ok(await cockpit.hook(event, path=f"refunds/{trigger}", **options))

    acme, globex, again = [await hook(account, id="evt_1") for account in ("acme", "globex", "acme")]
    assert [each["outcome"] for each in (acme, globex, again)] == ["accepted", "accepted", "duplicate"]
    assert len({acme["task"], globex["task"], platforms.id}) == 3
    await rig.task(acme["task"]).pending("question")
    assert (await rig.client.get(acme["task"])).tenant == "acme"
    assert [(await hook("acme"))["task"], again["task"]] == [acme["task"]] * 2
    assert [(await hook(account, "depot"))["task"] for account in ("acme", "globex")] == [acme["task"], None]
    first, other, second = [(await hook(account, "bursts"))["task"] for account in ("acme", "globex", "acme")]
    assert first == second != other

    assert "tenant should give a name, not null" in refusal(await cockpit.hook({"account": None, "order": "7"}), 422)
    listed = (await rig.client.for_tenant("globex").browse.arrivals()).items
    assert sorted(entry.trigger for entry in listed) == ["bursts", "carrier", "depot"]


async def test_an_event_from_before_a_trigger_had_tenants_is_still_a_duplicate(rig):
    settings = {"webhook": WEBHOOK, "key": "event.order"}
    await rig.sql("insert into stewardry.agents (name) values ('refunds')")

    async def receive(**more):
        event = triggers.arrival("refunds", "carrier", Trigger(**settings, **more), "evt_1", {"order": "7"})
        return (await rig.client.controls.receive(event, None)).outcome

    assert [await receive(), await receive(tenant="'acme'")] == ["unmatched", "duplicate"]


@pytest.mark.parametrize(
    ("tenant", "cause"), [("acme", """write a fixed tenant as "'acme'\""""), ("'a b'", "A tenant's name should be")]
)
def test_a_fixed_tenant_that_is_none_is_a_mistake(tenant, cause):
    (mistake,) = triggers.mistakes({"daily": Trigger(cron="0 9 * * *", goal="Check", tenant=tenant)})
    assert cause in mistake


async def test_a_schedules_task_is_its_tenants_and_only_that_tenants_channel_and_the_platforms_are_told(rig):
    rig.model.script = [REFUND]
    daily = {"cron": "0 9 29 2 *", "goal": "Check", "tenant": "'acme'"}
    await rig.worker(rig.agent(triggers={"daily": daily}, notify=CHANNELS))

    await rig.temporal.get_schedule_handle(f"{rig.settings.task_queue}/refunds/daily").trigger()
    await (await rig.start()).pending("approval")

    (entry,) = await eventually(rig.client.for_tenant("acme").inbox)
    assert entry.task.startswith("tenant~acme~cron-refunds-daily")
    assert await told(rig) == {"CPLATFORM": ["acme", None], "CACME000": ["acme"]}


@pytest.mark.slow
async def test_an_outage_is_told_grouped_and_resumed_within_each_tenant_and_shows_none_anothers_error(rig):
    rig.model.script = lambda request: HttpError(503, f"No room for {request.goal}")
    await rig.worker(rig.agent(limits={"outage": "1ms"}, notify=CHANNELS))
    ours = [await rig.start("acme", tenant="acme") for _ in range(3)]
    for task in ours:
        await task.pending("handover")

    theirs = await rig.start("globex", tenant="globex")
    handover = await theirs.pending("handover")

    assert ("globex" in handover.reason, "acme" in handover.reason) == (True, False)
    assert await told(rig) == {"CPLATFORM": ["acme"], "CACME000": ["acme"], "CGLOBEX0": ["globex"]}
    clients = [rig.client, rig.client.for_tenant("acme"), rig.client.for_tenant("globex")]
    assert [[entry.others for entry in await client.inbox()] for client in clients] == [[3], [2], [0]]
    rig.model.script = ["Done."]
    assert await clients[2].resume_all(outage=handover.outage) == [theirs.id]
