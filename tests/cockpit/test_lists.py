"""Finding an order, and what was done about it, in the lists of tasks that really ran."""

import csv
import io
import json

import pytest

from harness.cockpit import refusal
from harness.polling import eventually
from harness.rig import NOTE
from harness.tool_server import schema
from stewardry.client import archive
from stewardry.testing import call

UNDOABLE = {
    "refund": {"risk": "high", "undo": {"tool": "recall", "arguments": {"id": "args.order_id"}}},
    "recall": {"risk": "write", "withheld": True},
}
HOOK = {"carrier": {"webhook": {"secret_env": "HOOK_SECRET"}, "key": "event.order"}}


def refund(order):
    return call("refund", order_id=order, amount=80)


async def listed(caller, path, **query):
    return [each.get("task") or each["id"] for each in (await caller.read(path, **query))["items"]]


async def test_an_order_is_found_when_it_is_proposed_edited_sent_and_undone(rig, monkeypatch):
    rig.shop.schemas["recall"] = schema("id", id="string")
    task = await rig.run([NOTE, refund("A-7"), "Done."], risks=UNDOABLE, approval={"quorum": 2})
    approval, vic = await task.pending("approval"), await (await rig.cockpit()).person("vic", "viewer")

    async def where(**query):
        return [path for path in ("/tasks", "/inbox", "/writes") if task.id in await listed(vic, path, **query)]

    assert await where(q=" a-7  broken") == await where(tool="refund") == ["/tasks", "/inbox"]
    assert await where(tool="add_note") == ["/tasks", "/writes"]
    assert await where(q="order_id") == await where(approver="ana") == []

    await task.approve(approval.id, arguments={"order_id": "=B-9", "amount": 80})
    edited = (await task.until(lambda task: task.pending and task.pending[0].id != approval.id)).pending[0]
    assert await where(q="B-9", approver=" Ana") == ["/tasks", "/inbox"]

    await task.approve(edited.id, by="bob")
    await task.completes()
    assert await where(q="B-9", approver="bob", tool="refund", since="1h") == ["/tasks", "/writes"]
    assert await where(approver="bo") == await where(until="1h") == []

    undo = rig.task((await task.undo(by="ana")).task)
    asked = await undo.pending("approval")
    for name in ("carol", "dan"):
        await undo.approve(asked.id, by=name)
    await undo.completes()
    recalled, paid = (await vic.read("/writes", q="B-9"))["items"]
    assert (paid["approvers"], paid["outcome"], paid["undone_by"]) == (["ana", "bob"], "landed", undo.id)
    assert (recalled["undoes"], recalled["undone_by"]) == (paid["idempotency_key"], None)

    monkeypatch.setattr(archive, "_LEDGER_PAGE", 1)
    exported = await vic.get("/writes.csv", params={"q": "B-9"})
    rows = list(csv.DictReader(io.StringIO(exported.content.decode("utf-8-sig"))))
    assert [(row["tool"], row["undone_by"]) for row in rows] == [("refund", undo.id), ("recall", "")]
    assert (exported.headers["transfer-encoding"], exported.text.count("\ufeff")) == ("chunked", 1)
    assert "since should be a day" in refusal(await vic.get("/writes.csv", params={"since": "May"}), 422)


async def test_a_search_finds_a_sub_tasks_write_and_an_event_only_for_those_who_may_read_them(rig):
    scripts = {"Settle it": [refund("A-70"), call("clerk", goal="Pay")], "Pay": [refund("A-7")]}
    rig.model.script = lambda request: [*scripts[request.goal], "Done."][request.turn]
    rig.agent(name="clerk", approval={"roles": ["hr"]}, triggers=HOOK)
    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml", "delegate": True}}]
    rig.agent(tools=tools, approval={"roles": ["finance"]}, risks={"clerk": "write"}, requesters=True)
    await rig.worker(rig.folder)
    parent, cockpit = await rig.start("Settle it", user={"id": "una"}), await rig.cockpit()
    await parent.approve((await parent.pending("approval")).id, roles=["finance"])
    (asking,) = await eventually(lambda: rig.client.inbox(task=parent.id, search="pay"))
    await rig.client.approve(asking.task, asking.item.id, by="hal", roles=["hr"])
    await parent.completes()
    await cockpit.hook({"order": "C-1", "status": "lost\nat sea"}, id="evt_1", path="clerk/carrier")
    hr, fay, una = [await cockpit.person(*who) for who in [("hal", "hr"), ("fay", "finance"), ("una", "requester")]]

    for path in ("/tasks", "/writes"):
        assert await listed(hr, path, q="A-7") == [asking.task]
        # For her no task has A-7 whole, so it is the start of A-70, just as if the sub-task did not exist.
        assert await listed(fay, path, q="A-7") == [parent.id]
        assert await listed(fay, path, approver="hal") == []
    assert asking.task not in (await fay.get("/writes.csv")).text
    assert [await listed(one, "/arrivals", q="c-1 at sea") for one in (hr, fay)] == [["evt_1"], []]
    assert await listed(hr, "/arrivals", q="status") == []
    assert await listed(una, "/tasks", q="A-70") == await listed(una, "/tasks", q="nowhere") == [parent.id]
    assert [(await una.get(path)).status_code for path in ("/writes", "/writes.csv")] == [403, 403]


async def test_the_words_of_what_is_pruned_are_forgotten(rig):
    task = await rig.run([call("ask_user", question="Is it the teapot?"), call("add_note", text="A-7"), "Done."])
    await task.pending("question")
    await task.message("Yes")
    await task.completes()
    assert len(await rig.client.list(search="teapot A-7")) == 1

    await rig.client.retention.prune("1ms")
    assert [len(await rig.client.list(search=search)) for search in ("teapot", "A-7 broken")] == [0, 1]

    await rig.client.retention.prune("1ms", ledger=True)
    assert await rig.sql("select from stewardry.task_words") == []


@pytest.mark.slow
async def test_the_commands_search_and_filter(rig):
    rig.model.script = [lambda request: refund(request.goal[::-1])]
    await rig.worker(rig.agent())
    wanted, other = await rig.start("7-A"), await rig.start("9-B")
    await wanted.pending("approval"), await other.pending("approval")

    for command, key in [("list", "id"), ("inbox", "task")]:
        printed = (await rig.stewardry(command, "--search", "a-7", "--tool", "refund", "--since", "1h", "--json")).ok()
        assert [each[key] for each in json.loads(printed.out)] == [wanted.id]
