import re
from contextlib import suppress

import pytest

from harness.cockpit import ok, refusal
from harness.rig import LOOK, REFUND
from stewardry.testing import call

OPEN = {"/healthz"}
TABLES = ["tasks", "events", "items", "inputs", "halts", "spending", "tokens", "signatures", "arrivals"]


async def routes(cockpit, task, item):
    """A well-formed request for each route of the OpenAPI document."""
    document = ok(await cockpit.stranger.get(f"{cockpit.url}/openapi.json"))
    places = {"id": task, "step": 1, "position": 0, "tool": "refund", "aside": "summary-1", "agent": "refunds"}
    places |= {"name": "ana", "trigger": "carrier"}
    values = {"id": item, "text": "Hello", "landed": True, "tool": "refund", "good": True, "right": True, "today": 1}
    values |= {"agent": "refunds", "goal": "Another", "name": "eve", "roles": ["admin"]}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            body = None
            with suppress(KeyError):
                required = operation["requestBody"]["content"]["application/json"]["schema"]["required"]
                body = {name: values[name] for name in required}
            yield path, {"method": method.upper(), "url": cockpit.url + path.format(**places), "json": body}


async def everything(rig):
    return [await rig.sql(f"select to_json(row)::text from stewardry.{table} row order by 1") for table in TABLES]


@pytest.fixture
async def waiting(rig):
    """A cockpit, and a task of the user bo's that waits for an approval."""
    rig.model.script = [LOOK, REFUND, "Refunded."]
    await rig.worker(rig.agent())
    task = await rig.start("The secret goal", user={"id": "bo"}, id=f"secret-{rig.settings.task_queue}")
    return await rig.cockpit(), task, await task.pending("approval")


async def test_no_route_but_the_open_ones_answers_without_a_credential(rig, waiting):
    cockpit, task, approval = waiting
    revoked = await cockpit.person("eve", "admin")
    await rig.client.tokens.revoke("eve")
    before, walked = await everything(rig), set()

    async for path, request in routes(cockpit, task.id, approval.id):
        walked.add(path)
        for caller in (cockpit.stranger, cockpit.caller("stw_made-up"), revoked):
            assert (await caller.request(**request)).status_code == (200 if path in OPEN else 401), request

    assert {"/api/v1/tasks", "/api/v1/tasks/{id}/approve", "/api/v1/hooks/{agent}/{trigger}", *OPEN} < walked
    assert await everything(rig) == before


@pytest.mark.parametrize("role", ["viewer", "finance"])
async def test_a_viewer_can_change_nothing_and_nor_can_a_role_that_nothing_names(rig, waiting, role):
    cockpit, task, approval = waiting
    viewer = await cockpit.person("vic", role)
    before = await everything(rig)

    async for path, request in routes(cockpit, task.id, approval.id):
        if request["method"] != "GET":
            assert (await viewer.request(**request)).status_code == (401 if "/hooks/" in path else 403), request

    assert await everything(rig) == before
    assert (await viewer.read("/inbox"))["items"][0]["item"]["id"] == approval.id


async def test_a_requester_sees_nothing_of_anothers_task(rig, waiting):
    cockpit, task, approval = waiting
    other = await cockpit.person("Bo", "requester")
    before = await everything(rig)
    of_no_task = {path: request async for path, request in routes(cockpit, "none", approval.id)}

    async for path, request in routes(cockpit, task.id, approval.id):
        if (request["method"], path) == ("POST", "/api/v1/tasks"):
            continue
        answer = await other.request(**request, params={"user": "bo", "q": "secret"})
        if "{id}" in path:
            missing = await other.request(**of_no_task[path])
            assert answer.status_code in (403, 404), request
            assert answer.text.replace(task.id, "none") == missing.text
        else:
            assert not re.search(f"secret|{approval.id}|refund", answer.text), request

    assert await everything(rig) == before


async def test_a_requester_gets_none_of_the_trajectory_of_their_own_task(rig, waiting):
    cockpit, task, approval = waiting
    bo = await cockpit.person("bo", "requester")
    await task.reject(approval.id, note="a private note")
    await task.completes()

    async for _, request in routes(cockpit, task.id, approval.id):
        if request["method"] == "GET":
            text = (await bo.request(**request)).text
            assert not re.search("get_order|total|private|ana|secret goal|settle tickets|cost", text), request

    assert (await bo.read(f"/tasks/{task.id}"))["output"] == "Refunded."


async def test_the_approver_is_the_credentials_whatever_the_body_says(rig):
    task = await rig.run([REFUND, "Refunded."], approval={"roles": ["finance"]})
    cockpit, approval = await rig.cockpit(), await task.pending("approval")
    claimed = {"id": approval.id, "by": "the director", "roles": ["finance"]}

    operator = await cockpit.person("omar", "operator")
    said = refusal(await operator.post(f"/tasks/{task.id}/approve", json=claimed), 409)
    await (await cockpit.person("fay", "finance")).do(f"/tasks/{task.id}/approve", **claimed)

    await task.completes()
    assert "It takes the role finance to approve this call, and omar has operator" in said
    assert [event.approvers for event in await task.events("write_claimed")] == [["fay"]]


async def test_only_hashes_are_stored_and_a_token_ends_when_it_expires(rig):
    cockpit = await rig.cockpit()
    admin, operator = await cockpit.person("root", "admin"), await cockpit.person("omar", "operator")
    made = (await admin.do("/tokens", name="u1", roles=["requester"], expires="1h"))["token"]

    assert await cockpit.caller(made).read("/me") == {"name": "u1", "roles": ["requester"]}
    assert made[4:] not in str(await everything(rig)) + str(await admin.read("/tokens"))
    assert "role admin" in refusal(await operator.post("/tokens", json={"name": "x", "roles": ["admin"]}), 403)
    assert "no other role" in refusal(await admin.post("/tokens", json={"name": "x", "roles": ["requester", "a"]}), 422)
    await rig.sql("update stewardry.tokens set expires_at = now() where name = 'u1'")
    assert "expired" in refusal(await cockpit.caller(made).get("/me"), 401)


async def test_a_cookie_changes_nothing_without_the_pages_header_and_ends_with_its_token(rig):
    cockpit = await rig.cockpit()
    ana, browser = await cockpit.person("ana", "operator"), cockpit.caller(None)

    signed_in = await browser.post(f"{cockpit.url}/auth/session", headers=ana.headers)

    assert re.search("HttpOnly.*SameSite=strict", signed_in.headers["set-cookie"])
    assert ana.token not in signed_in.headers["set-cookie"]
    assert "X-Stewardry-Page" in refusal(await browser.post("/halt", json={}), 403)
    assert await browser.read("/halts") == []
    ok(await browser.post("/halt", json={}, headers={"X-Stewardry-Page": "1"}))
    await rig.client.tokens.revoke((await rig.client.tokens.list())[0].id)
    refusal(await browser.get("/halts"), 401)


async def test_another_origin_may_use_a_token_if_it_is_listed_but_never_the_cookie(rig):
    cockpit = await rig.cockpit(cors_origins="https://shop.example/")

    async def preflight(origin, header):
        asked = {"Origin": origin, "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": header}
        return await cockpit.stranger.options("/tasks", headers=asked)

    allowed = await preflight("https://shop.example", "authorization, content-type")
    assert allowed.status_code == 200
    assert "access-control-allow-credentials" not in allowed.headers
    assert (await preflight("https://shop.example", "x-stewardry-page")).status_code == 400
    assert (await preflight("https://other.example", "authorization")).status_code == 400


async def test_a_requester_starts_only_their_own_tasks_on_agents_that_are_open_to_them(rig):
    rig.model.script = [call("ask_user", question="Which order?")]
    rig.agent(name="fraud", requesters=False)
    rig.agent()
    await rig.worker(rig.folder)
    cockpit = await rig.cockpit()
    bo = await cockpit.person("bo", "requester")
    about_them = await rig.start("Is bo a fraud?", agent="fraud", user={"id": "bo"})

    own = await bo.start(user={"id": "al", "tier": "gold"})

    assert (await rig.client.get(own)).user == {"id": "bo"}
    assert [task["id"] for task in (await bo.read("/tasks"))["items"]] == [own]
    refusal(await bo.get(f"/tasks/{about_them.id}"), 404)
    assert "fraud" in refusal(await bo.post("/tasks", json={"agent": "fraud", "goal": "Hi"}), 403)
    assert "matter" in refusal(await bo.post("/tasks", json={"agent": "refunds", "goal": "Hi", "matter": "7"}), 403)
    assert "staff" in refusal(await bo.post(f"{cockpit.url}/auth/session"), 403)
