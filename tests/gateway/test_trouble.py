"""A gateway when connections drop, workers die, Postgres goes back and Temporal is meddled with."""

import asyncio
from contextlib import suppress

import pytest

from harness import commands
from harness.backups import Backup, told
from harness.gateway import ORDER, REFUND, Caller, answer_soon, connected, serve, status
from harness.polling import eventually

NOTE = {"text": "Refunded."}


@pytest.mark.slow
async def test_one_refund_sent_fifty_times_through_dropped_connections_and_a_killed_worker_is_paid_once(
    rig, monkeypatch
):
    def find(request):
        paid = request.arguments["idempotency_key"] in [made.key for made in rig.shop.requests("refund")]
        return {"landed": paid, "result": {"id": "R-1"}}

    answer_soon(monkeypatch, 0.5)
    rig.shop.on["find_refund"] = find
    rig.shop.hold("refund")  # It pays, and never answers.
    terms = {"risk": "high", "timeout": "60s", "recovery": {"check": "find_refund"}}
    path = rig.agent(name="shop", gateway=True, risks={"refund": terms})
    worker, cockpits = await rig.spawn("worker", path), [await rig.cockpit(), await rig.cockpit()]
    token, dropped = await rig.client.tokens.create("ana", ["operator"]), []

    async def send(number, drop=False):
        mode = "legacy" if number % 4 > 1 else "auto"
        async with connected(cockpits[number % 2], token, mode=mode) as client:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.02 * (number + 1) if drop else None):
                    return await client.call_tool("refund", REFUND)
        dropped.append(number)
        return None

    async def ten(drops):
        return list(filter(None, await asyncio.gather(*(send(n, drop=drops and n % 3 == 0) for n in range(10)))))

    pending = await ten(drops=True)
    (card,) = await eventually(rig.client.inbox)
    await rig.client.approve(card.task, card.item.id, by="ben")
    await rig.shop.got("refund")
    pending += await ten(drops=True)
    worker.kill()
    await worker.wait()
    pending += await ten(drops=True)
    await rig.worker(path)
    await eventually(lambda: rig.sql("select from stewardry.gateway_calls where done"))
    monkeypatch.undo()
    later = await ten(drops=False)
    await rig.client.finish(card.task, by="ben")
    await rig.task(card.task).completes()
    later += await ten(drops=False)

    assert (len(dropped), len(pending), {status(answer) for answer in pending}) == (12, 18, {"pending"})
    assert [(status(answer), answer.structured_content) for answer in later] == [("ok", {"id": "R-1"})] * 20
    assert len({answer.meta["stewardry/call"] for answer in later}) == len(await rig.client.list()) == 1
    assert [event.item.kind for event in await rig.task(card.task).events("asked")] == ["approval"]
    assert rig.shop.arguments("refund") == [REFUND]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "since"),
    [
        ("lost", "has ended"),
        pytest.param("lost", "goes on", marks=pytest.mark.release),
        pytest.param("kept", "has ended", marks=pytest.mark.release),
        pytest.param("kept", "goes on", marks=pytest.mark.release),
    ],
)
async def test_a_write_that_a_restore_has_lost_is_not_made_again_unasked(rig, start, since):
    await serve(rig)
    ana, backup = Caller(rig), Backup(rig)
    await eventually(lambda: rig.sql("select from stewardry.watched_queues where server is not null"))
    if start == "kept":
        await ana("get_order", ORDER)
    await backup.take()
    await ana("get_order", ORDER)
    task = rig.task((await ana("add_note", NOTE)).task)
    if since == "has ended":
        await task.finish()
        await task.completes()
    await backup.restore()

    if since == "goes on":
        await ana.held("add_note", NOTE, by="staff")
        assert rig.shop.requests("add_note")[0].key in (await task.pending("handover")).reason
        await told(task)
        await task.resume()
    again = await ana.held("add_note", NOTE)

    assert "Postgres has lost the record of the same write" in (await rig.task(again.task).pending("approval")).rule
    assert len(rig.shop.requests("add_note")) == 1
    assert (await ana("get_order", ORDER)).status == "ok"


async def test_a_terminated_session_gives_way_to_another_and_its_writes_are_still_joined(rig):
    await serve(rig)
    ana = Caller(rig)
    note, refund = await ana("add_note", NOTE), await ana.held("refund", REFUND)

    await rig.task(note.task).handle.terminate()

    assert (await ana("get_order", ORDER)).task != note.task
    await rig.client.watchdog.look(everywhere=True)
    assert ((await ana("add_note", NOTE)).id, (await ana.result(refund)).code) == (note.id, "session_ended")
    again = await ana.held("refund", REFUND)
    assert [entry.task for entry in await rig.client.inbox()] == [again.task]
    assert len(rig.shop.requests("add_note")) == 1


async def reset(rig, task_id):
    command = ["workflow", "reset", "-w", task_id, "--reason", "a test", "--type", "FirstWorkflowTask"]
    (await commands.execute(commands.temporal_cli(), *command, env=rig.env)).ok()


@pytest.mark.slow
@pytest.mark.release
async def test_a_reset_repeats_no_write_and_keeps_the_call_that_waits(rig):
    await serve(rig)
    ana = Caller(rig)
    await ana("add_note", NOTE)
    refund = await ana.held("refund", REFUND)
    task = rig.task(refund.task)
    approval = await task.pending("approval")

    await reset(rig, task.id)

    async def asks_again():
        return (await task.handle.query("status"))["pending"]

    await eventually(asks_again)
    await task.approve(approval.id, by="ben")
    assert (await ana.result(refund)).status == "ok"
    assert [request.tool for request in rig.shop.received] == ["add_note", "refund"]


@pytest.mark.slow
async def test_a_reset_does_not_run_a_write_whose_caller_was_told_that_it_did_not_run(rig):
    await serve(rig)
    ana = Caller(rig)
    task = rig.task((await ana("get_order", ORDER)).task)
    await task.pause(by="ben")
    first = await ana.held("add_note", NOTE, by="staff")
    await task.handle.terminate()
    await rig.client.watchdog.look(everywhere=True)
    assert [(await ana.result(first)).status, (await ana("add_note", NOTE)).status] == ["not_run", "ok"]

    await reset(rig, task.id)
    await task.handle.signal("resume")

    await eventually(lambda: rig.sql("select from stewardry.gateway_calls where id = $1 and done", first.id))
    assert ((await ana.result(first)).status, len(rig.shop.requests("add_note"))) == ("not_run", 1)
