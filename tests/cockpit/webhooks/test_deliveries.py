"""Each sender's webhooks, from the request to the task."""

import asyncio
import json

import pytest

from harness.cockpit import ok, refusal
from harness.senders import SECRETS, signed, source

EVENTS = {
    "stripe": ("event.data.object.order", {"id": "evt_1", "type": "charge.refunded", "data": {"object": {"order": 1}}}),
    "github": ("event.type + event.data.action", {"action": "opened"}),
    "shopify": ("event.type + event.shop + event.data.name", {"name": "#1001"}),
    "zendesk": ("event.detail.id", {"id": "e-1", "zendesk_event_version": "2022-11-06", "detail": {"id": "5158"}}),
    "slack": ("event.event.channel", {"type": "event_callback", "event_id": "Ev1", "event": {"channel": "C1"}}),
    "svix": ("event.type", {"type": "email.bounced"}),
}


@pytest.fixture
async def post(rig):
    """Posts to an agent that has a trigger for each sender, and one that names none."""
    triggers = {sender: {"webhook": source(sender), "tell": tell} for sender, (tell, _) in EVENTS.items()}
    triggers |= {"tickets": {"webhook": source("zendesk")}, "unnamed": {"webhook": {"secret_env": "svix"}}}
    rig.model.script = lambda _: "Done."
    await rig.worker(rig.agent(triggers={name: keys | {"goal": "Look into it."} for name, keys in triggers.items()}))
    cockpit = await rig.cockpit(env=SECRETS)

    async def send(sender, event, *, to=None, headers=None, **signing):
        body = json.dumps(event)
        headers = headers or signed(sender, body, **signing)
        return await cockpit.stranger.post(f"/hooks/refunds/{to or sender}", content=body, headers=headers)

    return send


def outcomes(*answers):
    return [ok(answer)["outcome"] for answer in answers]


async def test_each_senders_event_starts_one_task_however_often_it_is_sent(rig, post):
    receipts = [ok(await post(sender, event, id="d-1", age=60)) for sender, (_, event) in EVENTS.items()]
    retries = [ok(await post(sender, event, id="d-1")) for sender, (_, event) in EVENTS.items()]

    assert [receipt["id"] for receipt in receipts] == ["evt_1", "d-1", "d-1", "e-1", "Ev1", "d-1"]
    assert retries == [receipt | {"outcome": "duplicate"} for receipt in receipts]
    for receipt in receipts:
        await rig.task(receipt["task"]).completes()
    told = [(await rig.task(receipt["task"]).events("triggered"))[0].text for receipt in receipts]
    assert told == ["1", "issuesopened", "orders/paidshop.example#1001", "5158", "C1", "email.bounced"]


async def test_a_replay_with_other_unsigned_headers_starts_nothing(rig, post):
    issue, order = EVENTS["github"][1], EVENTS["shopify"][1]
    at_once = await asyncio.gather(*(post("github", issue, id=f"d-{number}") for number in range(5)))
    assert sorted(outcomes(*at_once)) == ["accepted", *["duplicate"] * 4]
    assert outcomes(await post("github", issue, id="new", topic="pull_request")) == ["duplicate"]

    assert outcomes(
        await post("shopify", order, id="1", topic="orders/create"),
        await post("shopify", order, id="2", topic="orders/paid"),
        await post("shopify", order, id="3", topic="orders/paid"),
        await post("shopify", order, id="4", topic="orders/invented"),
    ) == ["accepted", "accepted", "duplicate", "filtered"]

    ticket = {"id": 7}
    first, retry, later = (signed("zendesk", json.dumps(ticket), age=age) for age in (120, 60, 0))
    assert outcomes(
        *[
            await post("zendesk", ticket, to="tickets", headers=headers | {"X-Zendesk-Webhook-Invocation-Id": id})
            for headers, id in [(first, "1"), (retry, "1"), (first, "2"), (retry, "3"), (later, "4")]
        ]
    ) == ["accepted", "duplicate", "duplicate", "duplicate", "accepted"]
    assert len(await rig.sql("select from stewardry.arrivals")) == 5


async def test_a_handshake_is_answered_if_it_is_signed_and_starts_nothing(rig, post):
    challenge = {"type": "url_verification", "token": "hush", "challenge": "3eZbrw"}

    answer = await post("slack", challenge)

    assert (answer.status_code, answer.json()) == (200, {"challenge": "3eZbrw"})
    refusal(await post("slack", challenge, secret="another"), 401)
    ping, limited = await post("github", {"zen": "…"}, topic="ping"), await post("slack", {"type": "app_rate_limited"})
    assert outcomes(ping, limited) == ["filtered", "filtered"]
    assert await rig.sql("select from stewardry.arrivals") == []


async def test_a_trigger_that_names_no_sender_takes_svix_and_tells_the_others_what_to_set(post, caplog):
    assert outcomes(await post("svix", {}, to="unnamed")) == ["accepted"]

    for sender in EVENTS.keys() - {"svix"}:
        answer, remedy = await post(sender, {}, to="unnamed"), f"set triggers.unnamed.webhook.sender to {sender}."
        assert remedy in refusal(answer, 401)
        assert remedy in caplog.text
