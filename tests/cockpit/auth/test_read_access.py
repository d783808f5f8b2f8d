"""What a role of one's own reads."""

import re

import pytest
from fastapi import APIRouter

from harness.cockpit import refusal, routes
from harness.polling import eventually
from harness.rig import NOTE, REFUND
from stewardry.testing import call
from stewardry_cockpit.dependencies import Cockpit
from stewardry_cockpit.routes import tokens

FINANCE = {"roles": ["finance"]}
HOOK = {"carrier": {"webhook": {"secret_env": "HOOK_SECRET"}, "key": "event.order"}}


async def ids(caller, path):
    return [each.get("task") or each["id"] for each in (await caller.read(path))["items"]]


async def test_no_route_tells_a_role_anything_of_an_agent_that_does_not_name_it(rig):
    rig.model.script = [NOTE, REFUND, "Done."]
    shadow = {"add_note": {"risk": "write", "mode": "shadow"}}
    rig.agent(name="payroll", risks=shadow, approval={"roles": ["hr"]}, triggers=HOOK)
    rig.agent(approval=FINANCE)
    await rig.worker(rig.folder)
    hidden = await rig.start("The secret goal", agent="payroll", id=f"secret-{rig.settings.task_queue}")
    approval, cockpit = await hidden.pending("approval"), await rig.cockpit()
    await cockpit.hook({"order": "secret"}, path="payroll/carrier")
    await rig.client.controls.halt("payroll", by="secret")
    hr, fay, cy = [await cockpit.person(role, role) for role in ("hr", "finance", "customer")]
    telling, shown = f'secret|payroll|{approval.id}|"tasks":[1-9]', set()
    of_no_task = {(path, each["method"]): each async for path, each in routes(cockpit, "none", approval.id)}

    async for path, request in routes(cockpit, hidden.id, approval.id):
        for caller in (fay, cy):
            if "{id}" in path:
                answer, missing = [await caller.request(**r) for r in (request, of_no_task[path, request["method"]])]
                assert answer.status_code in (403, 404), request
                assert answer.text.replace(hidden.id, "none") == missing.text
                continue
            queries = [{}, {"q": "secret"}, {"agent": "payrol"}, {"agent": "payroll"}]
            *texts, guessed, named = [(await caller.request(**request, params=query)).text for query in queries]
            assert not re.search(telling, str([*texts, guessed])), request
            assert named.replace("payroll", "payrol") == guessed
        is_list = request["method"] == "GET" and "{id}" not in path
        if is_list and re.search(telling, (await hr.request(**request)).text):
            shown.add(path.removeprefix("/api/v1/"))

    lists = {"tasks", "inbox", "agents", "overview", "spending", "agreement", "proposals", "arrivals", "halts"}
    assert shown == lists
    assert [[each["name"] for each in await one.read("/agents")] for one in (fay, cy)] == [["refunds"], []]
    assert "messages" in await hr.read(f"/tasks/{hidden.id}/steps/1/prompt")


async def test_a_route_that_does_not_ask_what_its_caller_may_read_is_for_viewers(rig, monkeypatch):
    monkeypatch.setattr(tokens, "router", APIRouter())

    @tokens.router.get("/forgetful")
    async def forgetful(service: Cockpit) -> list[str]:
        return await service.client.agents()

    cockpit = await rig.cockpit()
    callers = [await cockpit.person("al", role) for role in ("finance", "requester", "viewer")]

    assert [(await caller.get("/forgetful")).status_code for caller in callers] == [403, 403, 200]


@pytest.mark.parametrize("delegate", [False, True])
async def test_a_role_reads_a_sub_task_only_if_the_policy_that_names_it_holds_there(rig, delegate):
    rig.model.script = lambda r: call("ask_user", question="Secret?") if r.goal == "Ask" else call("clerk", goal="Ask")
    rig.agent(name="clerk")
    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml", "delegate": delegate}}]
    await rig.worker(rig.agent(tools=tools, approval=FINANCE, risks={"clerk": "write"}))
    parent, fay = await rig.start(), await (await rig.cockpit()).person("fay", "finance")
    (asking,) = await eventually(rig.client.inbox)
    readable = [] if delegate else [asking.task]

    assert await ids(fay, "/tasks") == [*readable, parent.id]
    assert await ids(fay, "/inbox") == readable
    assert (await fay.get(f"/tasks/{asking.task}/state")).status_code == (404 if delegate else 200)
    assert len((await fay.follow(f"/tasks/{parent.id}/replies").got("status"))["pending"]) == len(readable)


async def test_a_role_that_the_policy_drops_reads_only_the_tasks_that_may_still_need_it(rig):
    task = await rig.run([REFUND, "Done."], approval=FINANCE)
    approval, fay = await task.pending("approval"), await (await rig.cockpit()).person("fay", "finance")
    await rig.stop_worker()
    await rig.worker(rig.agent())
    await rig.start()

    assert await ids(fay, "/tasks") == [task.id]
    await fay.do(f"/tasks/{task.id}/approve", id=approval.id)
    await task.completes()
    assert await ids(fay, "/tasks") == []


async def test_the_roles_of_an_agent_that_the_first_release_stored_come_from_its_version(rig):
    rules = [{"tool": "add_note", "then": "ask", "approval": {"roles": "legal", "escalate_to": "board"}}]
    await rig.worker(rig.agent(approval=FINANCE, policy={"rules": rules}))
    await rig.sql("update stewardry.agents set roles = default")

    scopes = [await rig.client.browse.scope([role]) for role in ("finance", "legal", "board", "customer")]

    assert [scope.agents for scope in scopes] == [["refunds"]] * 3 + [[]]


async def test_a_stream_ends_once_its_reader_may_not_read_the_task(rig, monkeypatch):
    monkeypatch.setattr("stewardry_cockpit.streams._CHECK_EVERY", 0.1)
    rig.model.script = ["Which order?"]
    await rig.worker(rig.agent(conversation=True, requesters=True))
    bo = await (await rig.cockpit()).person("bo", "requester")
    task = await bo.start()
    stream = bo.follow(f"/tasks/{task}/replies")
    await stream.got("reply")

    await rig.sql("update stewardry.agents set requesters = false")

    await eventually(stream.reading.done)
    refusal(await bo.get(f"/tasks/{task}"), 404)
