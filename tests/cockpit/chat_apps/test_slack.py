"""Slack's own SDK, in a real cockpit, against Slack on loopback."""

import json
import logging
from urllib.parse import urlencode

import pytest

from harness import node
from harness.cockpit import refusal
from harness.oidc_provider import ACCOUNTS, Provider, sign_in
from harness.polling import eventually
from harness.rig import REFUND
from harness.slack import BOT_TOKEN, CHANNEL, SIGNING_SECRET, WORKSPACE
from stewardry import Refused
from stewardry.agent import load_agents
from stewardry.errors import Unavailable
from stewardry.testing import call
from stewardry_cockpit.chat_apps.doctor import checks

NOTIFY = [{"slack": CHANNEL, "about": "approval"}]
TWO_FROM_FINANCE = {"roles": ["finance"], "quorum": 2, "signed": True}


@pytest.fixture
async def rig(slack, rig):
    """Its cockpits stop before Slack does."""
    return rig


async def linked(rig, cockpit, name, member, *roles):
    await rig.client.chat_accounts.link("slack", f"{WORKSPACE}/{member}", name)
    return await cockpit.person(name, *roles)


async def votes(task):
    return [vote.by for vote in (await task.pending("approval")).ballot.votes]


async def test_a_quorum_is_met_by_a_click_and_a_cockpit_vote_but_not_by_one_person_in_both(rig, slack, caplog):
    caplog.set_level(logging.DEBUG)
    cockpit = await rig.cockpit(env=slack.by_http)
    task = await rig.run([REFUND, "Refunded."], approval=TWO_FROM_FINANCE, notify=NOTIFY)
    ana, ben = await linked(rig, cockpit, "ana", "U0ANA", "finance"), await cockpit.person("ben", "finance")
    message, approval = await slack.message("Approval needed"), await task.pending("approval")
    assert '"amount": 80' in message.text

    told = await slack.click(cockpit, slack.press(message, "approve", "U0ANA", note="Checked."))
    assert told == "You approved refund, as ana."
    await message.shows("Approved by: ana (finance): Checked.")
    assert "already approved" in refusal(await ana.post(f"/tasks/{task.id}/approve", json={"id": approval.id}), 409)
    assert "already approved" in await slack.click(cockpit, slack.press(message, "approve", "U0ANA"))
    assert rig.shop.requests("refund") == []
    late = slack.press(message, "reject", "U0ANA")
    await ben.do(f"/tasks/{task.id}/approve", id=approval.id)

    await task.completes()
    await message.shows("Outcome: Approved by ben.")
    await message.shows("Result: The call went through.")
    assert "closed. Approved by ben." in await slack.click(cockpit, late)
    assert (len(rig.shop.requests("refund")), slack.messages, list(message.buttons)) == (1, [message], ["open"])
    (vote,) = (await rig.client.audit.list(action="voted")).items
    assert (vote.who.name, vote.via) == ("ana", "slack")
    ours = [record.getMessage() for record in caplog.records if not record.name.startswith("aiohttp")]
    rows = [await rig.sql(f"select t::text from stewardry.{table} t") for table in ("chat_messages", "chat_clicks")]
    secrets = (BOT_TOKEN, SIGNING_SECRET, "the-verification-token", "a-secret-response-url")
    assert [secret for secret in secrets if secret in f"{ours}{[row[0] for table in rows for row in table]}"] == []


@pytest.mark.slow
async def test_a_message_ends_by_saying_that_its_approved_call_was_dropped_or_refused(rig, slack):
    cockpit = await rig.cockpit(env=slack.by_http)
    python = """
        from stewardry import ToolError

        @tool(risk="high")
        def refund(order_id: str, amount: int):
            "Pay back."
            raise ToolError("The card is closed.")
    """
    rules = [{"tool": "refund", "when": "args.amount > 500", "then": "ask", "approval": {"roles": ["finance"]}}]
    dropped = await rig.run([REFUND, "Not refunded."], python=python, policy={"rules": rules}, notify=NOTIFY)
    first, approval = await slack.message(dropped.id), await dropped.pending("approval")
    await linked(rig, cockpit, "fay", "U0FAY", "finance")
    assert "takes the role operator, and fay has" in await slack.click(cockpit, slack.press(first, "approve", "U0FAY"))

    await dropped.pause(by="ana")
    await dropped.approve(approval.id)
    await first.shows("It has not run yet.")
    await dropped.cancel()
    await first.shows("The call was never sent")

    refused = await rig.start()
    second = await slack.message(refused.id)
    await refused.approve((await refused.pending("approval")).id)
    await second.shows("It changed nothing.")


async def test_a_forged_replayed_or_unentitled_click_runs_nothing(rig, slack):
    cockpit = await rig.cockpit(env=slack.by_http)
    task = await rig.run([REFUND, "Refunded."], approval={"roles": ["finance"], "signed": True}, notify=NOTIFY)
    for name, role in [("ana", "finance"), ("omar", "operator"), ("vic", "viewer"), ("lea", "legal")]:
        await linked(rig, cockpit, name, f"U0{name.upper()}", role)
    message = await slack.message()
    genuine, strangers = slack.press(message, "approve", "U0ANA"), slack.press(message, "approve", "U0NEW")

    assert await slack.deliver(cockpit, genuine, secret="another secret") == 401
    assert await slack.deliver(cockpit, genuine, signed=strangers) == 401
    assert await slack.deliver(cockpit, genuine, age=301) == 401
    assert (await cockpit.stranger.post("/chat-apps/slack", content=b"payload=%7B%7D")).status_code == 401
    assert await slack.deliver(cockpit, slack.press(message, "open", "U0ANA")) == 200
    assert await slack.deliver(cockpit, genuine | {"user": {}}) == 422
    event = json.dumps({"type": "event_callback", "text": f"&{urlencode({'payload': json.dumps(genuine)})}&"})
    assert await slack.post_signed(cockpit, event) == 200
    assert await rig.sql("select from stewardry.chat_clicks") == []

    assert f"stewardry slack link YOUR-NAME {WORKSPACE}/U0NEW" in await slack.click(cockpit, strangers)
    assert "T0AWAY/U0ANA" in await slack.click(cockpit, slack.press(message, "approve", "U0ANA", workspace="T0AWAY"))
    for member, why in [("U0OMAR", "role finance"), ("U0VIC", "role operator"), ("U0LEA", "names no such role")]:
        assert why in await slack.click(cockpit, slack.press(message, "approve", member))
    await rig.client.tokens.revoke("ana")
    await cockpit.person("ana", "requester")
    assert "no token or sign-in" in await slack.click(cockpit, genuine)

    # Both would count now, if they were new.
    await linked(rig, cockpit, "ana", "U0NEW", "finance")
    assert [await slack.deliver(cockpit, press) for press in (genuine, strangers)] == [200, 200]
    assert await rig.sql("select from stewardry.chat_clicks where next_try is not null") == []
    assert (await votes(task), rig.shop.requests("refund")) == ([], [])
    with pytest.raises(Refused, match="is linked to ana"):
        await rig.client.chat_accounts.link("slack", f"{WORKSPACE}/U0NEW", "omar")


async def test_a_click_on_what_has_since_changed_runs_nothing(rig, slack):
    cockpit = await rig.cockpit(env=slack.by_http)
    task = await rig.run([REFUND, "Not refunded."], approval=TWO_FROM_FINANCE, notify=NOTIFY)
    await linked(rig, cockpit, "ana", "U0ANA", "finance")
    ben, first = await cockpit.person("ben", "finance"), await slack.message()
    before_the_edit = slack.press(first, "approve", "U0ANA")

    edit = {"id": (await task.pending("approval")).id, "arguments": {"order_id": "7", "amount": 900}}
    await ben.do(f"/tasks/{task.id}/approve", **edit)
    assert "closed. Edited by ben." in await slack.click(cockpit, before_the_edit)
    await first.shows("has a message of its own")
    second = await slack.message("Edited by: ben")
    before_the_message = slack.press(second, "approve", "U0ANA")

    await task.message("Do not pay.", by="cy")
    await second.shows("Message since: cy: Do not pay.")
    assert "message that you were not shown" in await slack.click(cockpit, before_the_message)
    await rig.sql("update stewardry.chat_messages set seen_at = now() + interval '1 hour' where seen_at is not null")
    assert "only just come" in await slack.click(cockpit, slack.press(second, "approve", "U0ANA"))
    assert await votes(task) == ["ben"]

    await rig.sql("update stewardry.chat_messages set seen_at = now() - interval '3 seconds'")
    await slack.click(cockpit, slack.press(second, "reject", "U0ANA", note="Cy says no."))
    await task.completes()
    await second.shows("Rejected by ana.")
    assert ("Cy says no." in str(rig.model.requests[-1].body), rig.shop.requests("refund")) == (True, [])


async def test_socket_mode_takes_a_click_on_a_sub_tasks_approval_after_a_lost_connection(rig, slack):
    cockpit = await rig.cockpit(env=slack.by_socket)
    await (await eventually(lambda: slack.sockets))[0].close()
    scripts = {"Order": [call("clerk", goal="Settle it"), "Done."], "Settle": [REFUND, "Refunded."]}
    rig.agent(name="clerk", notify=NOTIFY)
    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml"}}]
    task = await rig.run(
        lambda request: scripts[request.goal.split()[0]][request.turn],
        tools=tools,
        approval={"roles": ["finance"], "signed": True},
        notify=[{"slack": CHANNEL}],
    )
    await linked(rig, cockpit, "ana", "U0ANA", "finance")
    await cockpit.person("ana", "viewer")
    press = slack.press(await slack.message("clerk wants to call refund."), "approve", "U0ANA")
    assert await slack.deliver(cockpit, press) == 401
    await eventually(lambda: len(slack.sockets) == 2)

    await slack.push(press)
    assert len(await rig.sql("select from stewardry.chat_clicks")) == 1
    await slack.push(press)

    await task.completes()
    await slack.message("refunds has ended a task, which is completed.")
    assert (len(rig.shop.requests("refund")), len(slack.messages), len(slack.whispers)) == (1, 2, 1)


@pytest.mark.slow
async def test_clicks_that_are_taken_without_temporal_are_cast_in_order_by_another_cockpit(rig, slack):
    cut_off = await rig.cockpit(env=slack.by_http, settings={"temporal_address": "127.0.0.1:1"})
    task = await rig.run([REFUND, "Not refunded."], approval={"signed": True}, notify=NOTIFY)
    await linked(rig, cut_off, "ana", "U0ANA", "operator")
    await linked(rig, cut_off, "ben", "U0BEN", "operator")
    message = await slack.message()

    assert "is stored" in await slack.click(cut_off, slack.press(message, "reject", "U0ANA"))
    assert await slack.deliver(cut_off, slack.press(message, "approve", "U0BEN")) == 200
    await cut_off.stop()
    await rig.cockpit(env=slack.by_http)

    await task.completes()
    await eventually(lambda: len(slack.whispers) == 3)
    assert {each.request["user"]: each.text for each in slack.whispers[1:]} == {
        "U0ANA": "You rejected refund, as ana.",
        "U0BEN": "Your click did nothing. This approval is closed. Rejected by ana.",
    }
    assert rig.shop.requests("refund") == []


@pytest.mark.slow
async def test_a_message_is_posted_once_through_faults_follows_its_task_and_goes_with_its_user(rig, slack):
    slack.faults = {"chat.postMessage": ["lost"], "chat.update": ["busy"]}
    await rig.cockpit(env=slack.by_http)
    await rig.cockpit(env=slack.by_http)
    rig.model.script = [REFUND, "Refunded."]
    await rig.worker(rig.agent(notify=NOTIFY))
    task = await rig.start(user={"id": "bo"})
    message = await slack.message("For: bo")

    await task.cancel()
    await message.shows("The task has ended: it is cancelled.")
    assert (slack.messages, list(message.buttons), any(slack.faults.values())) == ([message], ["open"], False)

    await rig.start(user={"id": "cy"})
    others = await slack.message("For: cy")
    assert (await rig.client.retention.prune("1ms")).tasks == 1
    await rig.client.retention.erase("bo")
    await eventually(lambda: slack.messages == [others], within=20)


@pytest.mark.slow
async def test_an_expired_approval_says_so_and_takes_no_click(rig, slack):
    slack.faults = {"chat.update": ["msg_blocks_too_long"]}
    cockpit = await rig.cockpit(env=slack.by_http)
    await linked(rig, cockpit, "ana", "U0ANA", "operator")
    await rig.run([REFUND, "Not refunded."], approval={"expires": "3s"}, notify=NOTIFY)
    message = await slack.message("Approval needed")
    press = slack.press(message, "approve", "U0ANA")

    await message.shows("Expired")

    assert "closed. Expired." in await slack.click(cockpit, press)
    assert rig.shop.requests("refund") == []


@pytest.mark.slow
@node.needs("oidc-provider")
async def test_a_single_sign_on_gives_a_click_its_latest_roles_until_it_is_revoked(rig, slack):
    async with node.server("sign-in-issuer.js") as port:
        provider = Provider(port)
        roles = {"oidc_roles": "support=operator, money=finance"}
        cockpit = await rig.cockpit(env=slack.by_http, **provider.options | roles)
        await provider.set_up(
            cockpit, accounts={group: ACCOUNTS["ana"] | {"groups": [group]} for group in ("support", "money")}
        )
        task = await rig.run([REFUND, "Refunded."], approval=TWO_FROM_FINANCE, notify=NOTIFY)
        await rig.client.chat_accounts.link("slack", f"{WORKSPACE}/U0ANA", "ana@example.com")
        message = await slack.message()

        async def click_after_signing_in(*groups):
            for group in groups:
                await sign_in(cockpit, group)
            return await slack.click(cockpit, slack.press(message, "approve", "U0ANA"))

        assert "Sign in to the cockpit" in await click_after_signing_in()
        assert "takes the role finance" in await click_after_signing_in("money", "support")
        assert "You approved" in await click_after_signing_in("money")
        await rig.client.tokens.revoke("ana@example.com")
        assert "Sign in to the cockpit" in await click_after_signing_in()
        assert await votes(task) == ["ana@example.com"]


async def test_doctor_names_what_is_wrong(rig, slack):
    async def finding(environ, channel=CHANNEL):
        agents = load_agents([rig.agent(notify=[{"slack": channel}])])
        try:
            return await checks(rig.settings, agents, environ)["Slack"]
        except Unavailable as error:
            return f"MEND {error}"

    assert (await finding(slack.by_socket)).startswith(f"The app is in Home ({WORKSPACE}). Clicks come by Socket Mode")
    assert "MEND The channel C0ELSEWHERE" in await finding(slack.by_http, "C0ELSEWHERE")
    for name, wrong in [("STEWARDRY_SLACK_BOT_TOKEN", "xoxb-wrong"), ("STEWARDRY_SLACK_APP_TOKEN", "xapp-wrong")]:
        assert (
            await finding(slack.by_socket | {name: wrong})
            == f"MEND {name}: Slack answered invalid_auth; check its token."
        )
    await rig.sql(
        "insert into stewardry.chat_messages (app, channel, cause, task, next_try) "
        "values ('slack', 'C', '', gen_random_uuid(), now() - interval '2 minutes')"
    )
    assert "MEND Messages that are late: 1. The cause: no cockpit sends them" in await finding({})


async def test_a_click_counts_only_for_the_person_of_that_name_in_the_tasks_own_tenant(rig, slack):
    cockpit = await rig.cockpit(env=slack.by_http)
    rig.model.script = [REFUND, "Refunded."]
    await rig.worker(rig.agent(approval={"roles": ["finance"], "signed": True}, notify=NOTIFY))
    task = await rig.start(tenant="acme")
    await rig.client.chat_accounts.link("slack", f"{WORKSPACE}/U0PLATFORM", "ana")
    for tenant in ("acme", "globex"):
        await rig.client.for_tenant(tenant).chat_accounts.link("slack", f"{WORKSPACE}/U0{tenant.upper()}", "ana")
        await rig.client.tokens.create("ana", ["admin", "finance"], tenant=tenant)
    message = await slack.message()

    told = [await slack.click(cockpit, slack.press(message, "approve", who)) for who in ("U0GLOBEX", "U0PLATFORM")]

    assert ("does not belong to ana's tenant" in told[0], "has no token" in told[1]) == (True, True)
    assert await votes(task) == []
    assert await slack.click(cockpit, slack.press(message, "approve", "U0ACME")) == "You approved refund, as ana."
    await task.completes()
