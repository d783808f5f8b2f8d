"""Every route of the OpenAPI document, walked by the people of a tenant."""

import base64
import re

import pytest
from fastapi import APIRouter

from harness.cockpit import ok, refusal, routes
from harness.consent import plant
from harness.files import OTHER_PHOTO, PHOTO
from harness.gateway import Caller
from harness.polling import eventually
from harness.rig import NOTE, REFUND, Rig
from stewardry.testing import call
from stewardry_cockpit.dependencies import Cockpit
from stewardry_cockpit.routes import tokens

CLOSE = call("close_account")
ROLES = ("viewer", "operator", "admin", "finance", "requester")
ANSWERS = "approve reject resolve message reply pause resume grant finish complete cancel rate undo"
READS = "events replies attachments attachments/{attachment} state writes asides/{aside} tools/{tool}"
READS += " items/{item}/decision items/{item}/messages steps/{step}/prompt steps/{step}/calls/{position}"
MARK = "/tasks/{id}/steps/{step}/calls/{position}/mark"
LISTS = "me tasks inbox writes writes.csv arrivals agents tenants overview spending agreement proposals halts tokens"
LISTS += " audit audit/status audit/export"

# A new route goes in one of these, once `others` makes the kind of thing that it reads or changes.
OF_A_TASK = {"GET /tasks/{id}", f"GET {MARK}", f"POST {MARK}"}
OF_A_TASK |= {f"POST /tasks/{{id}}/{name}" for name in ANSWERS.split()}
OF_A_TASK |= {f"GET /tasks/{{id}}/{name}" for name in READS.split()}
LISTING = {f"GET /{name}" for name in LISTS.split()}
CHANGING = {"POST /tasks", "POST /attachments", "POST /tokens", "DELETE /tokens/{name}", "POST /halt", "POST /lift"}
CHANGING |= {"POST /agents/{agent}/budget", "POST /agents/{agent}/resume"}
LISTING |= {"GET /credentials"}
CHANGING |= {"POST /credentials", "DELETE /credentials/{name}"}
A_USERS_OWN = {"GET /consents", "GET /consent-requests", "POST /consents", "POST /consents/{consent}/revoke"}
A_USERS_OWN |= {"POST /consent-requests/{request}/start", "POST /consent-requests/{request}/decline"}
OF_A_CALL = {"GET /gateways/{agent}/calls/{call}", "GET /gateways/{agent}/calls/{call}/prompt"}
OF_A_CALL |= {f"POST /gateways/{{agent}}/calls/{{call}}/{name}" for name in ("confirm", "answer", "withdraw")}
OF_A_GATEWAY = OF_A_CALL | {"GET /gateways/{agent}/tools", "POST /gateways/{agent}/calls"}
WITHOUT_A_PRINCIPAL = {"GET /healthz", "POST /hooks/{agent}/{trigger}"}

OWNERLESS = {"requester_tasks", "file_contents"}
"""Tables of digests, whose rows name neither a tenant nor a task."""


async def walk(cockpit, task_id="none", item="none"):
    """Each route's name with a request for it. Raises for a route that is not known to be scoped."""
    found = {
        f"{request['method']} {path.removeprefix('/api/v1')}": request
        async for path, request in routes(cockpit, task_id, item)
    }
    unknown = found.keys() - OF_A_TASK - LISTING - CHANGING - A_USERS_OWN - OF_A_GATEWAY - WITHOUT_A_PRINCIPAL
    assert not unknown, f"Nothing shows that these routes are scoped to a tenant: {sorted(unknown)}"
    found["POST /attachments"] |= {"content": PHOTO}
    found["POST /credentials"] |= {"json": {"name": "eve", "value": "a-value-of-acmes"}}
    return found


async def rows(rig):
    await rig.client.audit.status()  # It seals the log, which moves rows.
    tables = await rig.sql("select tablename from pg_tables where schemaname = 'stewardry'")
    every = (f"select '{name}', to_json(row)::text from stewardry.{name} row" for (name,) in tables)
    return {tuple(row) for row in await rig.sql(" union all ".join(every))}


async def person(rig, cockpit, name, *roles, tenant):
    return cockpit.caller(await rig.client.tokens.create(name, roles, tenant=tenant))


@pytest.fixture
async def rig(database_settings, tmp_path):
    settings = database_settings.model_copy(update={"credential_keys": base64.b64encode(bytes(32)).decode()})
    async with Rig(settings, tmp_path) as made:
        yield made


@pytest.fixture
async def cockpit(rig):
    rig.model.script = lambda request: {"Refund": [REFUND, "Done."], "Note": [NOTE, REFUND, "Done."]}[
        request.goal.split()[0]
    ][request.turn]
    risks = {"add_note": {"risk": "write", "undo": {"tool": "add_note", "arguments": {"text": "'Undone.'"}}}}
    risks["close_account"] = {"risk": "write", "mode": "shadow"}
    triggers = {"carrier": {"webhook": {"secret_env": "HOOK_SECRET"}, "key": "event.parcel"}}
    await rig.worker(rig.agent(requesters=True, approval={"roles": ["finance"]}, risks=risks, triggers=triggers))
    return await rig.cockpit(rate_limit="10000/minute")


async def two_tasks(rig, tenant):
    """One that has ended after a write and a rejection, and one that waits for an approval. Both are ana's."""
    tasks = []
    for goal in ("Note", "Refund"):
        options = {
            "id": f"secret-{goal}-{rig.settings.task_queue}",
            "user": {"id": "ana"},
            "attachments": [OTHER_PHOTO],
        }
        tasks.append(await rig.start(f"{goal} the secret", tenant=tenant, **options))
    ended, waiting = tasks
    rejected = await ended.pending("approval")
    await ended.reject(rejected.id, roles=["finance"], note="A secret reason.")
    await ended.completes()
    return (ended, rejected), (waiting, await waiting.pending("approval"))


async def others(rig, cockpit):
    """Give globex, and the platform, some of all that a route reads or changes. Returns (task, item) pairs."""
    tasks = []
    for tenant in ("globex", None):
        tasks += await two_tasks(rig, tenant)
        for name in ("ana", "secret"):
            await rig.client.tokens.create(name, ["admin"], tenant=tenant)
            await rig.client.credentials.set(name, "a-value-of-theirs", tenant=tenant, user=None if tenant else "ana")
    rig.model.script = [CLOSE, "Done."]
    await (await rig.start("Close the secret", tenant="globex")).completes()
    ok(await cockpit.hook({"parcel": "secret"}))
    await eventually(lambda: rig.sql("select from stewardry.arrivals"))
    await rig.stop_worker()
    await rig.client.controls.halt(by="ana", note="A secret reason.", tenant="globex")
    await rig.client.audit.checkpoint()
    return tasks


async def test_no_role_of_one_tenant_sees_or_changes_anything_of_anothers_or_of_the_platforms(rig, cockpit):
    acme = {role: await person(rig, cockpit, "ana", role, tenant="acme") for role in ROLES}
    requests = await walk(cockpit)

    async def answers(names, requests, **query):
        made = {
            (role, name): await acme[role].request(**requests[name], params=query) for role in ROLES for name in names
        }
        return {which: (answer.status_code, answer.text) for which, answer in made.items()}

    await rig.client.audit.checkpoint()
    alone, of_no_task = await answers(LISTING, requests), await answers(OF_A_TASK, requests)
    own_alone = await answers(A_USERS_OWN, requests)
    tasks = await others(rig, cockpit)
    consents = [each for waiting, _ in (tasks[1], tasks[3]) for each in await plant(rig, waiting)]
    staff = await person(rig, cockpit, "ana", "admin", tenant=None)
    shown = {name for name in LISTING if (await staff.request(**requests[name])).text != alone["admin", name][1]}
    assert shown == LISTING, "The others have nothing that these routes would show."
    assert [len(await staff.read(path)) for path in ("/consents", "/consent-requests")] == [1, 1]
    before = await rows(rig)

    for consent in consents:
        assert await answers(A_USERS_OWN, await walk(cockpit, item=consent)) == own_alone
    assert await answers(LISTING, requests) == alone
    assert not re.search("secret", str((await answers(LISTING, requests, q="secret", user="ana")).values()))
    assert {status for status, _ in of_no_task.values()} == {403, 404}
    for task, item in (tasks[0], tasks[1], tasks[3]):
        told = await answers(OF_A_TASK, await walk(cockpit, task.id, item.id))
        assert {which: (status, text.replace(task.id, "none")) for which, (status, text) in told.items()} == of_no_task
    for name, request in (await walk(cockpit, tasks[1][0].id, tasks[1][1].id)).items():
        if name not in WITHOUT_A_PRINCIPAL:
            refusal(await acme["admin"].request(**request, params={"tenant": "globex"}), 403)
    assert await rows(rig) == before

    changes = await answers(CHANGING - {"DELETE /tokens/{name}"}, requests)
    assert "secret" not in str(changes.values())
    assert ok(await acme["admin"].request(**requests["DELETE /tokens/{name}"])) == {"revoked": len(ROLES)}
    after, own = await rows(rig), ["acme", *(str(task.key) for task in await rig.client.for_tenant("acme").list())]
    assert [row for row in before ^ after if row[0] not in OWNERLESS and not any(map(row[1].count, own))] == []


async def test_no_role_of_one_tenant_reaches_the_gateway_call_of_a_namesake_in_another(rig):
    policy = {"phases": {"open": {"tools": ["*"], "next": ["secret"]}, "secret": {"tools": ["refund"]}}}
    policy["rules"] = [{"tool": "refund", "then": "confirm"}]
    await rig.worker(agent := rig.agent(gateway=True, requesters=True, risks={"refund": "write"}, policy=policy))
    cockpit = await rig.cockpit(rate_limit="10000/minute")
    acme = {role: await person(rig, cockpit, "ana", role, tenant="acme") for role in ROLES}
    refund = {"tool": "refund", "arguments": {"order_id": "7", "amount": 80}}

    async def answers(callers, call_id, prompt):
        requests = await walk(cockpit, item=call_id)
        for request in filter(lambda request: "prompt" in (request["json"] or {}), requests.values()):
            request["json"]["prompt"] = prompt
        names = sorted(OF_A_GATEWAY - {"POST /gateways/{agent}/calls"})
        made = [await caller.request(**requests[name]) for caller in callers for name in names]
        return [(answer.status_code, answer.text.replace(call_id, "none")) for answer in made]

    alone, theirs = await answers(acme.values(), "none", "none"), []
    for tenant in ("globex", None):
        ana = Caller(rig, tenant=tenant, agent="refunds")
        await ana("set_phase", {"phase": "secret"})
        theirs.append(await ana.held(**refund, by="confirmation", key="k"))
    await rig.stop_worker()  # Its heartbeats change rows.
    before = await rows(rig)

    for their in theirs:
        assert await answers(acme.values(), their.id, their.asks.id) == alone
    assert await rows(rig) == before
    await rig.worker(agent)
    made = await acme["requester"].post(
        "/gateways/refunds/calls?wait=30", json=refund, headers={"Idempotency-Key": "k"}
    )
    own = ok(made)
    assert (own["id"] in [their.id for their in theirs], (await rig.client.get(own["task"])).tenant) == (False, "acme")
    told = await answers([acme["requester"]], own["id"], own["asks"]["id"])
    assert [status for status, _ in told[:5]] == [202, 200, 200, 409, 204]


async def test_a_tenants_admin_can_use_every_route_on_its_own_tasks(rig, cockpit):
    (ended, rejected), (waiting, approval) = await two_tasks(rig, "acme")
    admin = await person(rig, cockpit, "root", "admin", "finance", tenant="acme")
    await rig.client.tokens.create("ana", ["viewer"], tenant="acme")
    of_ended = await walk(cockpit, ended.id.removeprefix("tenant~acme~"), rejected.id)
    of_waiting = await walk(cockpit, waiting.id, approval.id)
    requests = {name: request if name.startswith("GET") else of_waiting[name] for name, request in of_ended.items()}
    requests["POST /tasks/{id}/undo"] = of_ended["POST /tasks/{id}/undo"]
    requests["POST /tasks"]["json"]["goal"] = "Refund"

    told = {name: await admin.request(**request) for name, request in requests.items()}

    assert {name for name, answer in told.items() if answer.status_code == 403} == set()
    assert [name for name, answer in told.items() if answer.status_code >= 500 or "No task has" in answer.text] == []
    assert {task.tenant for task in await rig.client.list()} == {"acme"}
    assert {row["task"] for row in ok(told["GET /writes"])["items"]} >= {ended.id}
    await rig.task(ok(told["POST /tasks/{id}/undo"])["task"]).completes()


async def test_a_new_route_that_forgets_tenants_fails_the_walk_and_leaks_nothing(rig, monkeypatch):
    monkeypatch.setattr(tokens, "router", APIRouter())

    @tokens.router.get("/forgetful")
    async def forgetful(service: Cockpit) -> list[str]:
        return [task.goal for task in await service.client.list()]

    @tokens.router.get("/unscoped")
    async def unscoped(service: Cockpit) -> None:
        await service.client._database.read(lambda sql: sql.script("select goal from stewardry.tasks"))

    cockpit = await rig.cockpit()
    for tenant in ("acme", "globex"):
        await rig.start(f"Of {tenant}", tenant=tenant)
    admin = await person(rig, cockpit, "ana", "admin", tenant="acme")

    with pytest.raises(AssertionError, match=r"scoped to a tenant: \['GET /forgetful', 'GET /unscoped'\]"):
        await walk(cockpit)
    assert await admin.read("/forgetful") == ["Of acme"]
    assert "cannot be done within the tenant acme" in refusal(await admin.get("/unscoped"), 403)
