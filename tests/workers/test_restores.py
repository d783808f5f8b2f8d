"""Postgres is restored from a backup by its own tools, and Temporal goes on."""

import asyncio

import pytest

from harness.backups import Backup, told
from harness.cockpit import ok
from harness.files import PHOTO, RECEIPT
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry import Client, Refused
from stewardry.temporal.protocol import Acted
from stewardry.testing import call
from stewardry.watchdog import sweeps
from stewardry_activities.checkpoints import JournalCheck
from stewardry_workflows.signal_handlers import SignalHandlers

LOST = "Postgres has lost part of this task's record"
ASKS = call("close_account")
RISKS = {"close_account": "high"}


@pytest.fixture
def backup(rig):
    return Backup(rig)


async def handed_over(task):
    task = await task.until(lambda task: (task.reason or "").startswith(LOST) and len(waits(task)) == 1)
    return waits(task)[0]


def waits(task):
    return [item for item in task.pending if item.kind != "unknown_outcome"]


async def lost_keys(rig):
    return [entry.item.idempotency_key for entry in await rig.client.inbox() if entry.item.kind == "unknown_outcome"]


async def test_a_write_that_was_approved_before_the_backup_and_sent_after_it_is_not_sent_again(rig, backup):
    task = await rig.run([REFUND, ASKS, "Done."], risks=RISKS)
    approval = await task.pending("approval")
    await rig.client.controls.halt(by="ana")
    await task.approve(approval.id)
    await task.pending("handover")
    await backup.take()
    await rig.client.controls.lift(by="ana")
    await task.until(lambda task: task.step == 2 and task.pending)

    await backup.restore()

    (paid,) = rig.shop.received
    assert f"refund in step 1, under the key {paid.key}, which landed" in (await handed_over(task)).reason
    assert await lost_keys(rig) == [paid.key]
    await told(task)
    await rig.client.controls.lift(by="ana")
    await task.resume()
    await task.approve((await task.pending("approval")).id)
    await task.completes()
    assert [request.tool for request in rig.shop.received] == ["refund", "close_account"]
    assert rig.model.requests[-1].results[0]["message"].startswith("This call landed.")


async def test_a_task_that_was_approved_since_is_handed_over_and_its_model_cannot_repeat_unasked(rig, backup):
    task = await rig.run([ASKS, NOTE, REFUND, "Done."], risks=RISKS)
    first = await task.pending("approval")
    await backup.take()
    await task.approve(first.id)
    await task.until(lambda task: task.step == 3 and task.pending)
    await task.message("Do not pay.", by="bo")

    await backup.restore()

    reason = (await handed_over(task)).reason
    assert all(request.key in reason for request in rig.shop.received)
    assert 'approve by ana; message by bo ("Do not pay.")' in reason
    await told(task)
    await task.resume()
    assert "Postgres has lost the record of the same write" in (await task.pending("approval")).rule
    assert all(words in str(rig.model.requests[-1].messages) for words in ("Do not repeat", "Do not pay."))
    assert [request.tool for request in rig.shop.received] == ["close_account", "add_note"]
    assert len(await task.history("activity_task_scheduled")) < 15


async def test_an_approval_that_was_signed_since_does_not_come_back_for_a_write_that_has_landed(rig, backup):
    task = await rig.run([REFUND, ASKS, "Done."], risks=RISKS, approval={"signed": True})
    first, ana = await task.pending("approval"), await (await rig.cockpit()).person("ana", "operator")
    await backup.take()
    await ana.do(f"/tasks/{task.id}/approve", id=first.id)
    await task.until(lambda task: task.step == 2 and task.pending)

    await backup.restore()

    await handed_over(task)
    await told(task)
    await ana.do(f"/tasks/{task.id}/resume")
    asked = await task.until(lambda task: task.step == 2 and task.state == "waiting_approval")
    assert [item.tool for item in waits(asked)] == ["close_account"]


async def test_a_message_that_was_lost_is_on_the_card_that_opens_again(rig, backup):
    task = await rig.run([REFUND])
    await task.pending("approval")
    await backup.take()
    await task.message("Do not pay.", by="bo")
    await backup.restore()
    await handed_over(task)
    await told(task)

    await task.resume()

    approval = await task.pending("approval")
    assert [each.text for each in approval.messages] == ["Do not pay."]
    for seen in (0, 2):
        with pytest.raises(Refused, match="Your answer was not taken"):
            await task.approve(approval.id, seen=seen)


async def test_a_message_whose_file_came_after_the_backup_is_kept_and_says_so(rig, backup):
    task = await rig.run([REFUND])
    await task.pending("approval")
    earlier = await rig.client.attachments.upload(PHOTO)
    await backup.take()
    await task.message("The photo.", attachments=[earlier])
    await task.message("The bill.", attachments=[RECEIPT])
    await backup.restore()
    await handed_over(task)

    photo, bill = await task.events("message")
    assert (photo.text, photo.attachments, bill.attachments) == ("The photo.", (earlier,), ())
    assert bill.text.startswith("The bill.\n\n[The files that came with this were lost")


async def test_an_event_that_waited_in_the_backup_and_was_dealt_with_since_starts_no_second_task(rig, backup):
    trigger = {"webhook": {"secret_env": "HOOK_SECRET"}, "goal": "Note it.", "untrusted": False, "tell": "event.type"}
    rig.model.script, path = [NOTE, "Done."], rig.agent(triggers={"carrier": trigger})
    stop = await rig.worker(path)
    await eventually(lambda: rig.sql("select from stewardry.watched_queues where server is not null"))
    await stop()
    task = rig.task(ok(await (await rig.cockpit()).hook({"type": "late"}, id="e1"))["task"])
    await backup.take()
    stop = await rig.worker(path)
    await task.completes()
    await stop()

    await backup.restore()
    await rig.worker(path)

    await task.reaches("completed")
    assert [
        row["address"] for row in await rig.sql("select address from stewardry.arrivals where task is not null")
    ] == [task.id]
    assert len(rig.shop.received) == 1


async def test_an_answer_that_meets_a_journal_that_has_gone_back_is_refused(rig):
    task = await rig.run([LOOK, REFUND])
    approval = await task.pending("approval")
    await rig.sql("delete from stewardry.tasks")

    with pytest.raises(Refused, match="Postgres has lost"):
        await task.approve(approval.id)

    assert "No write was lost" in (await handed_over(task)).reason
    assert rig.shop.requests("refund") == []


async def test_an_answer_that_waited_through_a_rollback_and_was_taken_is_not_called_refused(rig, monkeypatch):
    resume = SignalHandlers._resume

    async def behind_a_batch(self, signal):
        self._task_state.event_buffer.request_trigger_events()
        await self._task_state.event_buffer.flush()
        await resume(self, signal)

    monkeypatch.setattr(SignalHandlers, "_resume", behind_a_batch)
    task = await rig.run([LOOK, REFUND])
    await task.pending("approval")
    await rig.sql("delete from stewardry.events where seq > 2")

    assert await task.resume() == "taken"
    assert [event.decision.outcome for event in await task.events("decided")] == ["resumed"]


async def test_tasks_that_began_or_ended_since_are_found_and_their_writes_count_again(rig, backup):
    scripts = {"ends": [REFUND, "Paid."], "waits": [NOTE, ASKS], "again": [REFUND]}
    rig.model.script = lambda request: scripts[request.goal][request.turn]
    path = rig.agent(risks=RISKS | {"refund": {"risk": "write", "once_per": ["order_id"]}})
    await rig.worker(path)
    await eventually(lambda: rig.sql("select from stewardry.watched_queues where server is not null"))
    await backup.take()
    ended, waiting = await rig.start("ends"), await rig.start("waits")
    await ended.completes()
    await waiting.pending("approval")
    await rig.stop_worker()
    await backup.restore()
    again = await rig.start("again")

    await rig.worker(path)

    assert "runs once per order_id" in (await again.pending("approval")).rule
    assert "add_note in step 1" in (await handed_over(waiting)).reason
    assert ((await ended.get()).state, (await ended.get()).output) == ("completed", "Paid.")
    assert sorted(await lost_keys(rig)) == sorted(request.key for request in rig.shop.received)
    assert len(rig.shop.received) == 2
    for entry in await rig.client.inbox():
        if entry.item.kind == "unknown_outcome":
            await rig.client.resolve(entry.task, entry.item.id, landed=True, by="ana")
    assert (await lost_keys(rig), await rig.client.watchdog.look(everywhere=True)) == ([], [])
    await rig.client.retention.prune("1ms")
    assert await rig.sql("select from stewardry.task_digests where not wrote") == []


@pytest.mark.parametrize("worker", ["lives", "is killed"])
@pytest.mark.slow
async def test_a_write_that_is_in_flight_during_the_restore_is_named_and_not_sent_again(rig, backup, worker):
    planned, release = asyncio.Event(), rig.shop.hold("refund")

    async def script(request):
        await planned.wait()
        return REFUND

    rig.model.script = script
    path = rig.agent(risks={"refund": {"risk": "write", "timeout": "60s"}})
    process = await (rig.worker(path) if worker == "lives" else rig.spawn("worker", path))
    task = await rig.start()
    await eventually(lambda: rig.model.requests)
    await backup.take()
    planned.set()
    await rig.shop.got("refund")
    if worker == "is killed":
        process.kill()
        await process.wait()

    await backup.restore()
    release.set()
    if worker == "is killed":
        assert [found.what for found in await rig.client.watchdog.look(everywhere=True)] == ["restored"]
        await rig.worker(path)

    assert rig.shop.received[0].key in (await handed_over(task)).reason
    await eventually(lambda: task.history("activity_task_completed"))
    await told(task)
    await task.resume()
    assert "Postgres has lost the record of the same write" in (await task.pending("approval")).rule
    assert len(rig.shop.received) == 1


async def test_a_sub_task_of_which_nothing_is_left_ends_and_its_parent_names_its_writes(rig, backup):
    scripts = {"Order": [ASKS, call("clerk", goal="Settle it")], "Settle": [NOTE, REFUND]}
    rig.model.script = lambda request: scripts[request.goal.split()[0]][request.turn]
    rig.agent(name="clerk", risks={"add_note": {"risk": "write", "once_per": ["text"]}})
    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml"}}]
    await rig.worker(rig.agent(tools=tools, risks=RISKS))
    task = await rig.start()
    approval = await task.pending("approval")
    await backup.take()
    await task.approve(approval.id)
    child = rig.task((await task.pending("subtask")).task)
    await child.pending("approval")

    await backup.restore()

    assert rig.shop.requests("add_note")[0].key in (await handed_over(task)).reason

    async def has_ended():
        return (await child.handle.describe()).close_time

    await eventually(has_ended)
    assert ([each.id for each in await rig.client.list()], rig.shop.requests("refund")) == ([task.id], [])
    assert "runs once per text" in (await (await rig.start("Settle it", agent="clerk")).pending("approval")).rule


async def test_a_write_is_not_sent_under_the_key_of_another_that_was_lost(rig):
    task = await rig.run([NOTE, ASKS], risks=RISKS)
    await task.pending("approval")
    await rig.sql("delete from stewardry.tasks")
    await rig.client.watchdog.look(everywhere=True)
    await handed_over(task)
    await told(task)
    rig.model.script = [call("add_note", text="Something else."), "Done."]

    await task.resume()

    await task.completes()
    assert "its key was used by another write" in rig.model.requests[-1].results[0]["message"]
    assert len(rig.shop.received) == 1


async def test_the_writes_of_a_task_that_ran_without_checkpoints_are_found_by_their_steps(rig, backup, monkeypatch):
    async def as_in_format_1(self, database, task, work, blank):
        reply = await work()
        return reply.model_dump(mode="json", exclude={"checkpoint"}) if isinstance(reply, Acted) else reply

    monkeypatch.setattr(JournalCheck, "run", as_in_format_1)
    task = await rig.run([ASKS, NOTE, "Done."], risks=RISKS)
    approval = await task.pending("approval")
    await backup.take()
    await task.approve(approval.id)
    await task.completes()
    await rig.stop_worker()
    await backup.restore()

    await rig.client.watchdog.look(everywhere=True)

    assert sorted(await lost_keys(rig)) == sorted(request.key for request in rig.shop.received)
    assert (await task.get()).state == "completed"


async def test_a_trial_run_does_not_wait_for_a_worker_that_has_stopped(rig):
    await rig.sql("insert into stewardry.watched_queues values ($1, null, now())", rig.settings.task_queue)
    rig.model.script = [REFUND, "Paid."]
    rig.settings = rig.settings.model_copy(update={"preferred_queue": f"{rig.settings.task_queue}-trial"})
    await rig.worker(rig.agent(risks={"refund": {"risk": "write", "once_per": ["order_id"]}}))

    async with await Client.connect(rig.settings) as client:
        task = rig.task(await client.start("refunds", "Order 7 came broken"))

    await task.completes()


@pytest.fixture
async def slow_sweep(rig, monkeypatch):
    """A worker is in the middle of sweeping its queue, and goes on once this is set. Another queue is in no doubt."""
    began, release = asyncio.Event(), asyncio.Event()
    query = "insert into stewardry.watched_queues values ('other', stewardry.server(), now())"

    async def suspects(*arguments):
        began.set()
        await release.wait()
        release.clear()
        return set()

    monkeypatch.setattr(sweeps, "_suspects", suspects)
    monkeypatch.setattr(sweeps, "_EVERY", 0.05)
    await rig.sql(query)
    await rig.worker(rig.agent())
    await began.wait()
    return release


async def test_a_long_sweep_keeps_its_lease_and_lets_no_other_queue_fall_into_doubt(rig, slow_sweep):
    ((then,),) = await rig.sql("select now()")
    kept = "select bool_and(case when name = 'other' then until else leased_at end > $1) from stewardry.watched_queues"

    async def both_are_kept():
        return (await rig.sql(kept, then))[0][0]

    await eventually(both_are_kept)


async def test_a_sweep_does_not_vouch_for_a_backup_that_was_restored_while_it_ran(rig, backup, slow_sweep):
    await backup.take()
    await backup.restore()
    query = "select until from stewardry.watched_queues where name = $1"
    before = await rig.sql(query, rig.settings.task_queue)

    slow_sweep.set()

    await eventually(lambda: rig.sql("select from stewardry.watched_queues where name = 'other' and leased_at > until"))
    assert await rig.sql(query, rig.settings.task_queue) == before
