import asyncio
import runpy
from urllib.parse import quote

from harness.cockpit import ok, refusal
from harness.commands import ROOT
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from harness.tool_server import error
from stewardry.testing import HttpError, call


async def test_a_task_is_started_explained_edited_and_rated(rig):
    rig.model.script = [LOOK, REFUND, "Refunded."]
    await rig.worker(rig.agent())
    cockpit = await rig.cockpit(settings={"temporal_ui": "https://temporal.example"})
    ana, name = await cockpit.person("ana", "operator"), "shop/7 100%25 ?#单"
    path, task = f"/tasks/{quote(name, safe='')}", rig.task(await ana.start(id=name))
    approval = await task.pending("approval")

    status = await ana.read(path)
    assert (status["state"], status["step"], status["pending"][0]["id"]) == ("waiting_approval", 2, approval.id)
    assert status["temporal_url"] == f"https://temporal.example/namespaces/default/workflows/{quote(name, safe='')}"
    assert await ana.read(f"{path}/steps/2/prompt") == rig.model.requests[1].body
    assert (await ana.read(f"{path}/steps/1/calls/0"))["data"] == {"id": "7", "total": 80}
    assert (await ana.read(f"{path}/tools/refund"))["parameters"]["required"] == ["order_id", "amount"]
    edit = {"order_id": "7", "amount": "a lot"}
    assert "amount" in refusal(await ana.post(f"{path}/approve", json={"id": approval.id, "arguments": edit}), 409)
    assert await ana.do(f"{path}/approve", id=approval.id, arguments=edit | {"amount": 30}) == {"delivery": "taken"}
    await task.completes()
    await ana.do(f"{path}/rate", good=False, correction="Ask for a photo")

    assert rig.shop.arguments("refund") == [{"order_id": "7", "amount": 30}]
    assert (await ana.read(f"{path}/state"))["actions"][0]["tool"] == "refund"
    assert [each["id"] for each in (await ana.read("/tasks", rating=False))["items"]] == [name]
    assert "has ended" in refusal(await ana.post(f"{path}/pause"), 409)
    assert await ana.start(id=name) == name
    assert "other input" in refusal(await ana.post("/tasks", json={"agent": "a", "goal": "b", "id": name}), 409)


async def test_pages_have_each_row_once_while_rows_are_added(rig):
    rig.model.script = [REFUND]
    await rig.worker(rig.agent())
    ana = await (await rig.cockpit()).person("ana", "operator")
    started = [await ana.start(f"Order {number}: 50% off", user={"id": f"u{number % 2}"}) for number in range(5)]
    for task in started:
        await rig.task(task).pending("approval")
    await rig.sql("update stewardry.items set opened_at = '2030-01-01'")

    async def walk(path, field, **filters):
        found, cursor = [], ""
        while cursor is not None:
            page = await ana.read(path, limit=2, cursor=cursor, **filters)
            found, cursor = found + [row[field] for row in page["items"]], page["next"]
        return found

    assert sorted(await walk("/inbox", "task")) == sorted(started)
    assert await walk("/inbox", "task", kind="handover") == []
    assert await walk("/tasks", "id", user="u0", state="waiting_approval") == started[::-2]
    assert await walk("/tasks", "id", q="ORDER 3: 50%") == [started[3]]
    assert await walk("/tasks", "id", q="%' or 1=1 --\0") == []
    first = await ana.read("/tasks", limit=2)
    await ana.start()
    assert [task["id"] for task in (await ana.read("/tasks", cursor=first["next"]))["items"]] == started[2::-1]


async def test_a_stream_resumes_on_another_server_with_no_gap_and_no_repeat(rig):
    task = await rig.run([LOOK, REFUND, NOTE, "Refunded."])
    await task.until(lambda task: task.version)  # Its first events are given their version when it is pinned.
    first, second = await rig.cockpit(), await rig.cockpit()
    vic = await first.person("vic", "viewer")
    path = f"/tasks/{task.id}/events"
    before = vic.follow(path)
    approval = (await before.got("asked"))["item"]

    await first.stop()
    await before.ended()
    await task.approve(approval["id"])
    vic = second.caller(vic.token)
    after = await vic.follow(path, before[-1]["_id"]).ended()

    stored = [event.model_dump(mode="json") | {"_id": event.seq} for event in await task.events()]
    assert [*before, *after] == stored
    assert stored[-1]["state"] == "completed"
    assert (await vic.follow(path, len(stored)).ended()).status == 204


async def test_a_stream_ends_when_its_token_is_revoked(rig):
    task = await rig.run([REFUND])
    stream = (await (await rig.cockpit()).person("vic", "viewer")).follow(f"/tasks/{task.id}/events")
    await stream.got("asked")

    await rig.client.tokens.revoke("vic")

    await stream.ended()
    assert not (await task.get()).closed


async def test_bad_requests_are_told_what_is_wrong(rig):
    task = await rig.run([REFUND])
    ana = await (await rig.cockpit(max_body="300kB")).person("ana", "operator")

    async def chunks():
        for _ in range(40):
            yield b" " * 10_000

    for content, status, said in [
        (b"{", 422, "not JSON"),
        (b"\xff\xfe\xfd", 422, "not JSON"),
        (b"[" * 100_000, 422, "not JSON"),
        (b"[]", 422, "a JSON object"),
        (b"", 422, "agent is required"),
        (b'{"agent": "refunds", "gaol": "x"}', 422, "did you mean goal?"),
        (b'{"agent": "refunds", "goal": "x", "id": "\\n"}', 422, "printable"),
        (b'{"agent": "refunds", "goal": "%s"}' % (b"x" * 100_001), 422, "the limit is 100,000"),
        (b" " * 300_001, 413, "300,000 bytes"),
        (chunks(), 413, "300,000 bytes"),
    ]:
        assert said in refusal(await ana.post("/tasks", content=content), status)
    for path, status, said in [
        ("/tasks?state=asleep", 422, "state should be 'created'"),
        ("/tasks?limit=5000", 422, "limit should be less"),
        ("/inbox?cursor=abc", 422, "cursor"),
        ("/overview?since=ever", 422, "since should be a duration"),
        ("/overview?agent=refund", 422, "did you mean refunds?"),
        ("/tasks/none", 404, "No task has the id none"),
        ("/tasks/%00", 422, "printable"),
        (f"/tasks/{task.id}/steps/{10**30}/prompt", 422, "no step"),
        (f"/tasks/{task.id}/events?after=-1", 422, "after"),
    ]:
        assert said in refusal(await ana.get(path), status)
    assert len(await rig.client.list()) == 1


async def test_each_caller_has_a_rate_of_their_own(rig):
    cockpit = await rig.cockpit(rate_limit="4/hour", requester_rate_limit="2/hour")
    ana, bo, cy = [await cockpit.person(*each) for each in [("ana", "viewer"), ("bo", "requester"), ("cy", "viewer")]]

    async def statuses(caller):
        return [(await caller.get("/me")).status_code for _ in range(5)]

    assert await statuses(cockpit.stranger) == [401, 401, 429, 429, 429]
    assert await statuses(ana) == [200, 200, 200, 200, 429]
    assert await statuses(bo) == [200, 200, 429, 429, 429]
    refused = await ana.get("/me")
    assert "4 per 1 hour" in refusal(refused, 429)
    assert 0 < int(refused.headers["Retry-After"]) <= 3600
    await cy.read("/me")


async def test_without_temporal_it_reads_and_halts_and_says_what_it_cannot_do(rig):
    task = await rig.run([REFUND])
    approval = await task.pending("approval")
    ana = await (await rig.cockpit(settings={"temporal_address": "127.0.0.1:1"})).person("ana", "operator")

    starting, approving = await asyncio.gather(
        ana.post("/tasks", json={"agent": "refunds", "goal": "x"}),
        ana.post(f"/tasks/{task.id}/approve", json={"id": approval.id}),
    )

    assert "Temporal cannot be reached" in refusal(starting, 503)
    assert "Temporal cannot be reached" in refusal(approving, 503)
    assert len((await ana.read("/tasks"))["items"]) == len((await ana.read("/inbox"))["items"]) == 1
    assert await ana.do("/halt", note="To be safe") == {"in_flight": []}


async def test_the_emergency_stop_holds_an_approved_write_until_it_is_lifted(rig):
    task = await rig.run([REFUND, "Refunded."], approval={"signed": True})
    ana, approval = await (await rig.cockpit()).person("ana", "operator"), await task.pending("approval")

    await ana.do("/halt", agent="refunds", note="Fraud")
    await ana.do(f"/tasks/{task.id}/approve", id=approval.id)
    await task.pending("handover")

    assert [(halt["by"], halt["note"]) for halt in await ana.read("/halts")] == [("ana", "Fraud")]
    assert rig.shop.requests("refund") == []
    assert await ana.do("/lift", agent="refunds") == {"resumed": [task.id]}
    await task.completes()


async def test_the_overview_counts_what_happened(rig):
    failures = iter([HttpError(500)])
    scripts = {
        "smooth": [LOOK, "Done."],
        "rough": [lambda _: next(failures, call("get_ordr")), call("find_refund"), REFUND, "Not refunded."],
        "stuck": [call("escalate", reason="I cannot tell")],
    }
    rig.model.script = lambda request: (lambda t: t(request) if callable(t) else t)(scripts[request.goal][request.turn])
    rig.shop.on["find_refund"] = lambda _: error("The ledger is closed")
    await rig.worker(rig.agent())
    ana = await (await rig.cockpit()).person("ana", "operator")
    smooth, rough, stuck = [await rig.start(goal) for goal in scripts]
    await rough.reject((await rough.pending("approval")).id)
    await stuck.pending("handover")
    ok(await ana.post(f"/tasks/{stuck.id}/cancel"))
    await asyncio.gather(smooth.completes(), rough.completes(), stuck.reaches("cancelled"))

    overview = await ana.read("/overview")

    total, tasks = overview["total"], await rig.client.list()
    assert (total["completion_rate"], total["mean_steps"], total["takeover_rate"]) == (2 / 3, 7 / 3, 1 / 3)
    assert [total[name] for name in ("tool_failures", "misuses", "retries", "trips")] == [1, 1, 1, 1]
    assert [each["tasks"] for part in ("agents", "versions") for each in overview[part]] == [3, 3]
    assert (await stuck.get()).reason == "Cancelled by ana."
    (spending,) = await eventually(lambda: ana.read("/spending"))
    assert round(spending["spent"], 9) == round(total["cost"], 9) == round(sum(task.usage.cost for task in tasks), 9)


async def test_the_benchmark_of_lists_asks_for_pages_that_have_rows(servers):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/cockpit_lists.py"))

    figures = await benchmark["measure"](servers, [700], rounds=1)

    assert [name for name, ((rows, _),) in figures.items() if not rows and "none" not in name] == []


async def test_a_task_may_have_the_longest_id(rig):
    await rig.run(["Done."])
    ana = await (await rig.cockpit()).person("ana", "operator")
    longest = rig.folder.name.ljust(1000, "x")

    assert await ana.start(id=longest) == longest


async def test_a_number_in_a_body_keeps_every_digit(rig):
    ana = await (await rig.cockpit()).person("ana", "operator")
    body = '{"agent": "refunds", "goal": "Hi", "user": {"credit": 1.234567890123456789}}'

    task = (await ana.post("/tasks", content=body)).json()["id"]

    assert (await rig.client.get(task)).user == {"credit": "1.234567890123456789"}
