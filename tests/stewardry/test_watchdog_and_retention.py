import json
from datetime import timedelta
from uuid import uuid4

import pytest

from harness import commands
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry import Refused
from stewardry.items import Decision
from stewardry.records.events import Decided, StateChanged
from stewardry.store import workflow_events
from stewardry.store.database import Database
from stewardry.temporal.executions import describe
from stewardry.temporal.protocol import Batch
from stewardry.testing import call
from stewardry_workflows import task_state

SOON = {"stalled_after": timedelta(milliseconds=400)}


async def test_the_cockpit_reports_a_task_that_no_worker_takes_until_one_does(rig):
    rig.model.script = [REFUND]
    await rig.cockpit(settings=SOON)
    task = await rig.start()

    [entry] = await eventually(rig.client.inbox)
    assert (
        entry.item.stalled,
        f"No worker has taken it from the queue {rig.settings.task_queue}" in entry.item.reason,
    ) == (True, True)
    await rig.worker(rig.agent())
    await task.until(lambda now: [item.kind for item in now.pending] == ["approval"])
    assert (await rig.client.controls.overview()).total.taken_over == 0


@pytest.mark.slow
@pytest.mark.release
async def test_a_slow_model_is_no_stall_and_a_workflow_that_keeps_failing_is(rig, monkeypatch):
    rig.settings, reading = rig.settings.model_copy(update=SOON), rig.shop.hold("get_order")
    task = await rig.run([LOOK, "Done."])
    await rig.shop.got("get_order")
    await eventually(lambda: rig.sql("select from stewardry.tasks where watched_at > updated_at + interval '1s'"))
    assert await rig.client.inbox() == []

    with monkeypatch.context() as bug:
        bug.setattr(
            task_state, "history_is_long", lambda: 1 / 0 if len(rig.shop.received) and reading.is_set() else False
        )
        reading.set()
        assert "Its workflow fails" in (await task.pending("handover")).reason
    assert (await task.completes())["output"] == "Done."


async def test_a_task_goes_on_when_temporal_has_lost_an_answer_that_the_journal_has(rig):
    """As when Temporal dies while a worker takes an Update: it is stored in Postgres first."""
    rig.settings = rig.settings.model_copy(update=SOON)
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    decided = Decided(step=1, id=approval.id, decision=Decision(outcome="rejected", by="ana"))
    batch = Batch(id=uuid4(), task=(await task.get()).key, events=[decided, StateChanged(step=1, state="running")])

    database = await Database.connect(rig.settings.database_url)
    await database.write(workflow_events.apply, batch)
    await database.close()

    await task.completes()
    assert rig.model.requests[-1].results[-1]["code"] == "rejected"


async def test_a_terminated_task_is_closed_with_its_write_in_doubt_and_a_reset_one_reopened(rig):
    rig.shop.hold("add_note")
    rig.model.script = lambda request: {"Write": NOTE, "Ask": REFUND}[request.goal]
    await rig.worker(rig.agent())
    writing, waiting = await rig.start("Write"), await rig.start("Ask")
    await rig.shop.got("add_note")
    await waiting.pending("approval")
    for task in (writing, waiting):
        await task.handle.terminate()
    await rig.stop_worker()

    async def is_in(task, state):
        await rig.client.watchdog.look()
        return (await task.get()).state == state

    for task in (writing, waiting):
        await eventually(lambda task=task: is_in(task, "cancelled"))
    assert (await waiting.get()).reason == "It was terminated in Temporal."
    assert [(entry.task, entry.item.kind) for entry in await rig.client.inbox()] == [(writing.id, "unknown_outcome")]

    reset = ("workflow", "reset", "-w", waiting.id, "--reason", "a test", "--type", "LastWorkflowTask")
    (await commands.execute(commands.temporal_cli(), *reset, env=rig.env)).ok()
    await eventually(lambda: is_in(waiting, "running"))
    await rig.worker(rig.agent())
    await waiting.pending("approval")


async def test_a_task_that_temporal_does_not_know_is_closed_only_on_request(rig):
    task = await rig.start()
    await rig.sql("update stewardry.tasks set id = 'elsewhere'")

    assert [each["what"] for each in (await rig.stewardry("watchdog", "--json")).json] == ["stalled"]
    assert [each.what for each in await rig.client.watchdog.look(close_missing=True)] == ["closed"]
    assert ((await rig.client.get("elsewhere")).state, await rig.client.inbox()) == ("failed", [])
    await task.handle.terminate()


async def test_pruning_keeps_what_is_open_or_new_and_the_writes_that_rules_count(rig):
    turns = {"Read": LOOK, "Write": NOTE, "Ask": REFUND}
    rig.model.script = lambda request: "Done." if request.turn else turns[request.goal]
    await rig.worker(rig.agent(risks={"add_note": {"risk": "write", "once_per": ["text"]}}))
    read, wrote, open_one = [await rig.start(goal) for goal in turns]
    await read.completes(), await wrote.completes(), await open_one.pending("approval")
    await rig.sql(
        "update stewardry.tasks set (created_at, updated_at) = (now() - interval '9d', now() - interval '9d')"
    )
    await (recent := await rig.start("Read")).completes()

    assert (await rig.client.retention.prune("7d", dry_run=True)).tasks == 2
    assert "Tasks pruned: 2. Of those, 1 keep" in (await rig.stewardry("prune", "--older-than", "7d")).ok().out

    assert {task.id: task.pruned for task in await rig.client.list()} == {
        wrote.id: True,
        open_one.id: False,
        recent.id: False,
    }
    assert (await wrote.events(), [row.task for row in await rig.client.archive.ledger()]) == ([], [wrote.id])
    assert wrote.id in (await (await rig.start("Write")).pending("approval")).rule
    assert (await rig.client.retention.prune("7d", ledger=True)).tasks == 1
    assert await rig.client.archive.ledger() == []


@pytest.mark.slow
async def test_erasing_a_user_leaves_nothing_of_them_in_postgres_or_temporal(rig, monkeypatch):
    monkeypatch.setattr(task_state, "MAX_HISTORY", 15)
    turns = {"Inner": [NOTE, "Noted."]}
    rig.model.script = lambda r: turns.get(r.goal, [LOOK, call("clerk", goal="Inner"), REFUND, "Done."])[r.turn]
    rig.agent(name="clerk")
    await rig.worker(
        rig.agent(tools=[{"mcp": {"url": rig.shop.url}}, {"agent": "clerk.yaml"}], memory={"lessons": False})
    )
    theirs = await rig.start("Zelda's order", user={"id": "zelda"}, id=f'{rig.folder.name} "q\\')
    other = await rig.start(user={"id": "bo"})
    await rig.client.memory.add("refunds", "Zelda likes tea.", source="notes", user="zelda")
    await rig.client.tokens.create("zelda", ["requester"])
    approval = await theirs.pending("approval")
    with pytest.raises(Refused, match="Nothing was erased"):
        await rig.client.retention.erase("zelda")
    await theirs.approve(approval.id)
    await theirs.completes()
    first_run = (await theirs.history("workflow_execution_started"))[0].first_execution_run_id
    (below,) = (await rig.client.archive.get(theirs.id)).subtasks
    assert first_run != (await describe(rig.temporal, theirs.id)).run_id

    assert "Erased tasks: 2; memories: 1" in (await rig.stewardry("erase", "zelda")).ok().out

    async def gone():
        return not any(
            [await describe(rig.temporal, *run) for run in [(theirs.id,), (theirs.id, first_run), (below.task.id,)]]
        )

    await eventually(gone, within=120)
    for (table,) in await rig.sql("select tablename from pg_tables where schemaname = 'stewardry'"):
        assert "zelda" not in str(await rig.sql(f"select each::text from stewardry.{table} each")).lower()
    await other.pending("approval")


@pytest.mark.slow
@pytest.mark.release
async def test_the_doctor_says_what_to_mend(rig):
    path = rig.agent()
    await rig.shop.stop()
    ill = await commands.stewardry("doctor", path, "--json", env=rig.env | {"OPENAI_BASE_URL": ""})
    await rig.shop.start()
    await rig.worker(path)
    well = await rig.stewardry("doctor", path)

    found = {each["subject"].split()[0]: each["detail"] for each in json.loads(ill.out) if not each["well"]}
    assert (ill.status, list(found), well.status) == (1, ["Workers", "Agent", "Model"], 0), well.out
    assert ("stewardry worker" in found["Workers"], "OPENAI_API_KEY is not set" in found["Model"]) == (True, True)


async def test_a_waiting_task_that_should_have_woken_is_reported(rig):
    rig.model.script = lambda request: REFUND if request.goal == "Ask" else call("wait", until="2s")
    await rig.worker(rig.agent(tools=[{"mcp": {"url": rig.shop.url}}, {"builtin": "wait"}]))
    approval = await (answered := await rig.start("Ask")).pending("approval")
    await (untouched := await rig.start("Ask")).pending("approval")
    await (sleeping := await rig.start("Sleep")).pending("sleep")
    await rig.stop_worker()
    await rig.cockpit(settings=SOON)
    rig.client.patience = 0.2

    assert await answered.approve(approval.id) == "queued"
    for task in (answered, sleeping):
        assert (await task.pending("handover")).stalled
    assert [item.kind for item in (await untouched.get()).pending] == ["approval"]
