"""Tasks that act with their user's own token, from the real oidc-provider."""

import asyncio
import json
import logging
import re

import pytest
from playwright.async_api import expect
from starlette.responses import JSONResponse

from harness import node
from harness.browser import Visitors, button, card, chromium
from harness.cockpit import refusal
from harness.consent import KEY, PAGE, SECRET, consent, passed_on, start, visit
from harness.polling import eventually
from harness.rig import LOOK, REFUND
from stewardry import Client
from stewardry.testing import call
from stewardry_activities.consent.refresh import Refresher

pytestmark = node.needs("oidc-provider")
API_LOOK, API_REFUND = call("get_order"), call("refund")


async def results(task):
    return [event.result for event in await task.events("result")]


async def audited(world):
    entries = sorted((await world.client.audit.list()).items, key=lambda entry: entry.number)
    return [(each.action, each.via, each.who and each.who.name) for each in entries if "consent" in each.action]


async def next_request(task, before):
    found = await task.until(lambda now: any(item.kind == "consent" and item.id != before.id for item in now.pending))
    return found.pending[0]


async def stored_anywhere(rig, task):
    """Every row in Postgres, the task's history, and all that the model was sent."""
    tables = await rig.sql("select tablename from pg_tables where schemaname = 'stewardry'")
    rows = await rig.sql(" union all ".join(f"select kept::text from stewardry.{name} kept" for (name,) in tables))
    history = [event.SerializeToString() for event in (await task.handle.fetch_history()).events]
    return f"{[row[0] for row in rows]} {history} {[request.body for request in rig.model.requests]}"


async def test_one_consent_lets_its_users_tasks_go_on_and_its_tokens_are_seen_nowhere(world, issuer, caplog):
    caplog.set_level(logging.INFO)
    await world.serve([LOOK, "Done."])
    ana, bob = await world.user("ana"), await world.user("bob")
    first, second, others = [await world.task_of(user) for user in (ana, ana, bob)]
    request, *_ = [await task.pending("consent") for task in (first, second, others)]

    (shown,) = (await ana.read(f"/tasks/{first.id}"))["pending"]
    assert (shown["kind"], shown["scopes"], shown["link"]) == ("consent", ["orders"], f"{PAGE}?consent={request.id}")
    assert (await ana.follow(f"/tasks/{first.id}/replies").got("consent"))["link"] == shown["link"]
    assert (await consent(world.cockpit, ana, request, "ana-at-shop"))["outcome"] == "given"

    await asyncio.gather(first.completes(), second.completes())
    assert world.shop.acted == [("ana-at-shop", "get_order")] * 2
    assert (await others.get()).state == "waiting_input"
    grant, everything = await world.grant(), await stored_anywhere(world.rig, first) + caplog.text
    assert "Bearer ${credential" in everything
    assert not [each for each in (grant.access_token, grant.refresh_token, grant.client.secret) if each in everything]

    (given,) = await ana.read("/consents")
    assert await bob.read("/consents") == []
    assert "no consent" in refusal(await bob.post(f"/consents/{given['id']}/revoke"), 409)
    assert (await ana.do(f"/consents/{given['id']}/revoke"))["at_issuer"]
    assert not (await issuer.inspect(grant.refresh_token))["active"]
    assert await world.client.consents.list() == []
    assert await audited(world) == [("consent_given", "token", "ana"), ("consent_revoked", "token", "ana")]
    assert (await world.client.audit.verify()).problems == []


async def test_nobody_but_the_user_can_bind_an_account_to_them(world, issuer):
    await world.serve([API_REFUND, "Done."], api=True)
    ana, eve = await world.user("ana", tenant="acme"), await world.user("eve", tenant="acme")
    task, eves = await world.task_of(ana), await world.task_of(eve)
    request = await task.pending("consent")
    namesakes = [await world.user("ana", "admin", tenant="acme"), await world.user("ana", tenant="globex")]

    for other in (eve, *namesakes, await world.user("ana"), await world.user("root", "admin")):
        for verb in ("start", "decline"):
            assert "own user" in refusal(await other.post(f"/consent-requests/{request.id}/{verb}"), 409)
    # Ana is lured into agreeing to what Eve has started. Her own front end then takes the response.
    lured = await visit(world.cockpit, await start(eve, await eves.pending("consent")), "ana-at-shop")
    assert "did not start" in refusal(await ana.post("/consents", json={"response": lured}), 409)
    assert "did not start" in refusal(await eve.post("/consents", json={"response": lured}), 409)
    for other in namesakes:
        response = await visit(world.cockpit, await start(ana, request), "ana-at-shop")
        assert "did not start" in refusal(await other.post("/consents", json={"response": response}), 409)

    assert (await issuer.grants(), await world.client.consents.list(), world.shop.tokens) == ([], [], [])
    assert await world.rig.sql("select from stewardry.writes") == []
    await consent(world.cockpit, ana, request, "ana-at-shop")
    await task.completes()
    assert world.shop.acted == [("ana-at-shop", "refund")]


@pytest.mark.slow
async def test_workers_share_one_refresh_and_keep_its_tokens_though_its_caller_is_cancelled(world, issuer):
    await world.serve([API_LOOK, "Done."], api=True)
    ana = await world.user("ana")
    task = await world.task_of(ana)
    await consent(world.cockpit, ana, await task.pending("consent"), "ana-at-shop")
    await task.completes()
    (given,), before = await world.client.consents.list(), await world.grant()
    await world.age_tokens()

    def on_a_worker():
        refresher = Refresher(world.database, world.rig.settings.credential_keyring(), asyncio.create_task)
        return asyncio.create_task(refresher.current(given.id, SECRET))

    await issuer.hold()
    racing = [on_a_worker() for _ in range(8)]
    await eventually(issuer.held)
    assert await world.grant() == before  # The pool's one connection is free meanwhile.
    for each in racing:
        each.cancel()
    waiting = [on_a_worker() for _ in range(4)]
    await issuer.hold(release=True)

    (token,) = {held.grant.access_token for held in await asyncio.gather(*waiting)}
    assert token != before.access_token
    await world.age_tokens()
    assert (await issuer.inspect((await on_a_worker()).grant.access_token))["active"]
    assert await issuer.grants() == ["authorization_code", "refresh_token", "refresh_token"]


@pytest.mark.slow
async def test_a_write_is_sent_once_through_a_step_up_a_stale_token_and_a_revoked_grant(world, issuer):
    world.shop.lists_for_anyone = True
    await world.serve([REFUND, "Done."], scopes=["orders"])
    ana = await world.user("ana")
    task = await world.task_of(ana)

    await consent(world.cockpit, ana, first := await task.pending("consent"), "ana-at-shop")
    more = await next_request(task, first)
    assert (first.step, first.scopes, more.scopes) == (1, ("orders",), ("orders", "refunds"))
    await consent(world.cockpit, ana, more, "ana-at-shop")
    await task.completes()

    world.shop.rejects = (await world.grant()).access_token.__eq__
    await (await world.task_of(ana)).completes()
    assert (await issuer.grants())[2:] == ["refresh_token"]

    await issuer.revoke(await world.grant())
    again = await world.task_of(ana)
    await consent(world.cockpit, ana, first := await again.pending("consent"), "ana-at-shop")
    await consent(world.cockpit, ana, await next_request(again, first), "ana-at-shop")
    await again.completes()
    assert len(world.shop.requests("refund")) == 3
    assert ("consent_lapsed", "runtime", None) in await audited(world)


@pytest.mark.slow
async def test_a_401_to_a_resend_leaves_the_write_in_doubt(world, issuer):
    await world.serve([API_REFUND, "Done."], api=True, risks={"refund": {"risk": "write", "recovery": "key"}})

    def lose_the_answer_and_the_grant(_):
        world.shop.rejects = bool
        return JSONResponse({}, 502)

    world.shop.on["refund"], ana = lose_the_answer_and_the_grant, await world.user("ana")
    task = await world.task_of(ana)
    await consent(world.cockpit, ana, await task.pending("consent"), "ana-at-shop")

    await task.pending("unknown_outcome")
    assert {event.outcome for event in await task.events("write_settled")} == {"unknown"}
    assert (await ana.read("/consent-requests"), len(world.shop.acted)) == ([], 1)


@pytest.mark.slow
async def test_the_model_is_told_of_a_refusal_at_the_issuer_of_one_here_and_of_a_message(world):
    await world.serve([call("get_status"), API_REFUND, "Done."], api=True)
    ana, browser, tasks = await world.user("ana"), world.cockpit.caller(None), []

    async def cancel_at_the_issuer(request):
        page = await browser.get(await start(ana, request), follow_redirects=True)
        resume = await browser.get(f"{page.url}/abort")
        returned, response = await passed_on(
            world.cockpit, (await browser.get(resume.headers["location"])).headers["location"]
        )
        assert (returned, (await ana.do("/consents", response=response))["outcome"]) == (PAGE, "declined")

    for code, answer in [
        ("declined", cancel_at_the_issuer),
        ("declined", lambda request: ana.do(f"/consent-requests/{request.id}/decline")),
        ("skipped", lambda _: ana.do(f"/tasks/{tasks[-1].id}/message", text="Never mind.")),
    ]:
        tasks.append(task := await world.task_of(ana))
        await answer(await task.pending("consent"))
        await task.completes()
        status, refund = await results(task)
        assert (status.data, refund.status, refund.code) == ({"with_token": False}, "not_run", code)
    assert world.shop.acted == []


@pytest.mark.slow
async def test_an_expiry_before_the_first_step_is_handed_over_and_then_the_task_goes_on_without_those_tools(world):
    await world.serve(["I cannot look."], expires="1s", on_expiry="pause")
    task = await world.rig.start(user={"id": "ana"})

    assert "did not connect their account" in (await task.pending("handover")).reason
    await task.resume()

    await task.completes()
    (asked,) = world.rig.model.requests
    assert "did not connect their account" in json.dumps(asked.body)
    assert "get_order" not in json.dumps(asked.body)


@pytest.mark.slow
async def test_a_consent_outlasts_a_lost_signal_a_new_key_and_an_issuers_outage_until_its_user_is_erased(world, issuer):
    rig = world.rig
    await world.serve([API_LOOK, "Done."], api=True)
    ana = await world.user("ana")
    task = await world.task_of(ana)
    response = await visit(world.cockpit, await start(ana, await task.pending("consent")), "ana-at-shop")
    signing_in = (await rig.client.tokens.find(ana.token)).principal
    impatient = rig.settings.model_copy(update={"stalled_after": rig.settings.stalled_after * 0})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stewardry.temporal.commands.signal_each", lambda *_: asyncio.sleep(0))
        await world.client.acting_as(signing_in).consents.finish(response)
    async with await Client.connect(impatient) as client:
        await client.watchdog.look()
    await task.completes()

    await rig.stop_worker()
    new = KEY.replace("YS", "Yi", 1)
    async with await Client.connect(rig.settings.model_copy(update={"credential_keys": f"{new},{KEY}"})) as client:
        assert (await client.credentials.reencrypt()).count == 2
    rig.settings = rig.settings.model_copy(update={"credential_keys": new})
    await rig.worker(world.agent, env={"SHOP_CLIENT": SECRET})
    await world.age_tokens()
    await issuer.hold(status=503)
    later = await world.task_of(ana)
    await eventually(lambda: later.events("tool_failed"))
    await issuer.hold(release=True)
    await later.completes()

    grant = await world.grant()
    async with await Client.connect(rig.settings) as client:
        await client.retention.erase("ana")
    assert not (await issuer.inspect(grant.refresh_token))["active"]
    assert await rig.sql("select from stewardry.consents union all select from stewardry.consent_requests") == []


@pytest.mark.slow
@pytest.mark.release
async def test_a_member_of_staff_consents_for_their_own_task_in_the_cockpit_and_revokes_it_there(world):
    await world.serve([API_LOOK, "Done."], api=True, page=None)
    task = await world.rig.start(user={"id": "ana"})
    request = await task.pending("consent")
    (entry,) = (await (await world.user("bob", "admin")).read("/inbox"))["items"]
    assert entry["details"]["refusals"] == {"any": "Only ana can answer this, at their link."}

    async with chromium() as browser, Visitors(browser, world.rig) as visitors:
        page = await visitors.person(world.cockpit, "ana", "viewer")
        await page.route(re.compile("^https:"), lambda route: route.abort())  # The issuer's pages ask for a web font.
        await expect(button(card(page, task), "Connect")).to_be_visible()
        await page.goto(request.link)
        await button(page.get_by_role("table"), "Connect").click()
        await page.get_by_placeholder("Enter any login").fill("ana-at-shop")
        await page.get_by_placeholder("and password").fill("any")
        await button(page, "Sign-in").click()
        await button(page, "Continue").click()

        await expect(page.get_by_text("You have connected")).to_be_visible()
        assert "consent_response" not in page.url
        await task.completes()
        await button(page, "Revoke…").click()
        await button(page, "Revoke").click()
        await expect(page.get_by_text("No consents")).to_be_visible()
    assert world.shop.acted == [("ana-at-shop", "get_order")]
