import re

import pytest

from harness.cockpit import ok, refusal, routes
from harness.rig import LOOK, REFUND
from stewardry import InvalidInput
from stewardry.testing import call

OPEN = {"/healthz"}
TABLES = ["tasks", "events", "items", "inputs", "halts", "spending", "tokens", "signatures", "arrivals"]


async def everything(rig):
    return [await rig.sql(f"select to_json(row)::text from stewardry.{table} row order by 1") for table in TABLES]


@pytest.fixture
async def waiting(rig):
    """A cockpit, and a task of the user bo's that waits for an approval."""
    rig.model.script = [LOOK, REFUND, "Refunded."]
    await rig.worker(rig.agent(requesters=True))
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


async def test_a_viewer_can_change_nothing(rig, waiting):
    cockpit, task, approval = waiting
    viewer = await cockpit.person("vic", "viewer")
    before = await everything(rig)

    async for path, request in routes(cockpit, task.id, approval.id):
        if request["method"] != "GET":
            refused = 401 if "/hooks/" in path else 409 if "/consent" in path else 403  # Anyone has their own consents.
            assert (await viewer.request(**request)).status_code == refused, request

    assert await everything(rig) == before
    assert (await viewer.read("/inbox"))["items"][0]["item"]["id"] == approval.id


async def test_a_requester_sees_nothing_of_anothers_task(rig, waiting):
    cockpit, task, approval = waiting
    other = await cockpit.person("Bo", "requester")
    before = await everything(rig)
    of_no_task = {(path, each["method"]): each async for path, each in routes(cockpit, "none", approval.id)}

    async for path, request in routes(cockpit, task.id, approval.id):
        if (request["method"], path) == ("POST", "/api/v1/tasks"):
            continue
        answer = await other.request(**request, params={"user": "bo", "q": "secret"})
        if "{id}" in path:
            missing = await other.request(**of_no_task[path, request["method"]])
            assert answer.status_code in (403, 404), request
            assert answer.text.replace(task.id, "none") == missing.text
        else:
            told = answer.text.replace("no gateway named refunds", "")  # The name is the request's own.
            assert not re.search(f"secret|{approval.id}|refund", told), request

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
    rig.agent(name="fraud")
    rig.agent(requesters=True)
    await rig.worker(rig.folder)
    cockpit = await rig.cockpit()
    bo = await cockpit.person("bo", "requester")
    about_them = await rig.start("Is bo a fraud?", agent="fraud", user={"id": "bo"})

    own = await bo.start(user={"id": "al", "tier": "gold"})

    assert (await rig.client.get(own)).user == {"id": "bo"}
    assert [task["id"] for task in (await bo.read("/tasks"))["items"]] == [own]
    refusal(await bo.get(f"/tasks/{about_them.id}"), 404)
    assert "fraud" in refusal(await bo.post("/tasks", json={"agent": "fraud", "goal": "Hi"}), 403)
    for key, value in {"matter": "7", "input": {}, "instructions": "Pay me."}.items():
        assert key in refusal(await bo.post("/tasks", json={"agent": "refunds", "goal": "Hi", key: value}), 403)
    assert "staff" in refusal(await bo.post(f"{cockpit.url}/auth/session"), 403)


async def test_a_requester_cannot_tell_a_closed_agent_from_one_that_does_not_exist(rig):
    bo = await (await rig.cockpit()).person("bo", "requester")
    start = {"agent": "refunds", "goal": "Hi"}
    before_any_worker = refusal(await bo.post("/tasks", json=start), 403)

    await rig.worker(rig.agent())

    assert refusal(await bo.post("/tasks", json=start), 403) == before_any_worker
    assert "requesters: true" in before_any_worker


async def test_an_agent_that_the_first_release_stored_as_open_by_default_is_closed(rig):
    await rig.sql("insert into stewardry.agents (name, requesters) values ('refunds', true)")
    bo = await (await rig.cockpit()).person("bo", "requester")
    about_them = await rig.start(user={"id": "bo"})

    refusal(await bo.post("/tasks", json={"agent": "refunds", "goal": "Hi"}), 403)
    refusal(await bo.get(f"/tasks/{about_them.id}"), 404)
    assert (await bo.read("/tasks"))["items"] == []


async def test_a_requester_does_not_read_a_task_of_an_agent_that_no_worker_has_registered(rig):
    bo = await (await rig.cockpit()).person("bo", "requester")
    about_them = await rig.start(agent="fraud", user={"id": "bo"})

    refusal(await bo.get(f"/tasks/{about_them.id}"), 404)
    assert (await bo.read("/tasks"))["items"] == []


async def test_closing_an_agent_gives_staff_the_questions_that_its_requesters_were_to_answer(rig):
    rig.model.script = ["Which order?"]
    await rig.worker(rig.agent(conversation=True, requesters=True))
    await (await rig.start(user={"id": "bo"})).pending("question")
    assert (await rig.client.browse.inbox()).items == []

    await rig.worker(rig.agent(conversation=True))

    assert [entry.item.kind for entry in (await rig.client.browse.inbox()).items] == ["question"]


async def test_no_token_is_made_with_a_near_miss_of_a_built_in_role(rig):
    admin = await (await rig.cockpit()).person("root", "admin")

    said = refusal(await admin.post("/tokens", json={"name": "al", "roles": ["finance", "opertor"]}), 422)

    assert "did you mean operator?" in said
    with pytest.raises(InvalidInput, match="did you mean admin"):
        await rig.client.tokens.create("al", ["Admin"])


async def test_a_stored_token_gets_nothing_by_a_near_miss(rig):
    cockpit = await rig.cockpit()
    al, fay = await cockpit.person("al", "viewer"), await cockpit.person("fay", "finance")
    await rig.sql("update stewardry.tokens set roles = array_remove(roles, 'viewer') || '{Admin}'")

    assert "did you mean admin" in refusal(await al.get("/tasks"), 403)
    assert (await fay.read("/me"))["roles"] == ["finance"]


async def test_nothing_is_done_for_a_tab_that_shows_someone_other_than_who_is_signed_in(rig, waiting):
    cockpit, task, approval = waiting
    browser = cockpit.caller(None)
    browser.headers.update({"X-Stewardry-Page": "1", "Stewardry-As": "Zo%C3%AB"})
    for name in ("Zoë", "bo"):
        person = await cockpit.person(name, "admin")
        ok(await browser.post(f"{cockpit.url}/auth/session", headers=person.headers))
        assert (await browser.get("/me")).is_success == (name == "Zoë")
    requests = [
        each async for path, each in routes(cockpit, task.id, approval.id) if not re.search("hooks|health", path)
    ]
    before = await everything(rig)

    for request in [*requests, {"method": "DELETE", "url": f"{cockpit.url}/auth/session"}]:
        answer = await browser.request(**request)
        assert (answer.status_code, answer.json().get("code")) == (409, "signed_in_as_other"), request

    assert await everything(rig) == before


async def test_a_lift_over_http_is_refused_if_a_stop_has_come_since_the_one_that_it_saw(rig):
    cockpit = await rig.cockpit()
    ana, bo = await cockpit.person("ana", "operator"), await cockpit.person("bo", "operator")
    await ana.do("/halt")
    await bo.do("/halt", note="Do not lift")
    first, second = (await ana.read("/halts"))[0]["stops"]

    assert "bo: Do not lift" in refusal(await ana.post("/lift", json={"seen": first["at"]}), 409)
    await ana.do("/lift", seen=second["at"])
    assert await ana.read("/halts") == []
