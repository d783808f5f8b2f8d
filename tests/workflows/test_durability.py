"""Deploys, resets, reused ids and continue-as-new."""

import asyncio
import json
from uuid import uuid4

import pytest

from harness import commands
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry import Refused, TaskConflict
from stewardry.records.events import StateChanged
from stewardry.store import workflow_events
from stewardry.store.database import Database
from stewardry.temporal.protocol import Batch
from stewardry.testing import call
from stewardry_workflows import task_state


async def reset(rig, task, *options):
    command = ["workflow", "reset", "-w", task.id, "--reason", "a test", *options]
    (await commands.execute(commands.temporal_cli(), *command, env=rig.env)).ok()


async def test_a_waiting_task_keeps_its_version_when_a_changed_agent_is_deployed(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    await rig.stop_worker()
    await rig.worker(rig.agent(instructions="New rules.", risks={"close_account": "high"}))

    await task.approve(approval.id)

    await task.completes()
    resumed = rig.model.requests[1]
    assert (resumed.messages[0]["content"], "close_account" in resumed.tools) == ("You settle tickets.", False)
    later = await rig.start()
    assert (await later.wait()).version != (await task.get()).version
    assert rig.model.requests[2].messages[0]["content"] == "New rules."


@pytest.mark.parametrize("how", ["removed from its server", "withheld by the policy"])
async def test_a_tool_that_is_gone_is_a_handover(rig, how):
    task = await rig.run([REFUND, "I could not refund."])
    approval = await task.pending("approval")
    await rig.stop_worker()
    if how == "removed from its server":
        del rig.shop.schemas["refund"]
    await rig.worker(rig.agent(risks={"refund": None}))

    await task.approve(approval.id)

    assert "no longer has the tool refund" in (await task.pending("handover")).reason
    await task.resume()
    await task.completes()
    assert (rig.shop.received, rig.model.requests[1].results[0]["code"]) == ([], "unavailable")


async def test_a_tool_that_would_now_run_other_arguments_than_were_approved_is_a_handover(rig):
    task = await rig.run([call("pay", amount=5)], python="@tool(risk='high')\ndef pay(amount: int): ...")
    approval = await task.pending("approval")
    await rig.stop_worker()
    await rig.worker(rig.agent(python="@tool(risk='high')\ndef pay(amount: int, tip: int = 50): ..."))

    await task.approve(approval.id)

    assert '"tip": 50' in (await task.pending("handover")).reason
    assert await task.events("write_claimed") == []


async def test_a_policy_that_was_tightened_applies_to_a_task_under_way(rig):
    task = await rig.run([call("ask_user", question="Go?"), NOTE, "Done."])
    await task.pending("question")
    await rig.stop_worker()
    await rig.worker(rig.agent(risks={"add_note": "high"}))

    await task.message("Go.")

    approval = await task.pending("approval")
    assert rig.shop.received == []
    await task.approve(approval.id)
    await task.completes()


async def test_a_policy_that_was_loosened_does_not(rig):
    task = await rig.run([call("ask_user", question="Go?"), REFUND])
    await task.pending("question")
    await rig.stop_worker()
    await rig.worker(rig.agent(risks={"refund": "write"}))

    await task.message("Go.")

    assert (await task.pending("approval")).tool == "refund"


@pytest.mark.slow
async def test_a_worker_that_lacks_an_agent_leaves_its_tasks_to_one_that_has_it(rig):
    rig.model.script = [LOOK, "Done."]
    await (await rig.worker(rig.agent()))()
    await rig.worker(rig.agent(name="older"))
    task = await rig.start()

    await eventually(lambda: task.is_retrying("no running worker serves the agent refunds"))
    await rig.worker(rig.agent())

    await task.completes()
    assert await task.events("model_failed", "tool_failed") == []


async def test_with_the_workflow_cache_off_everything_still_happens_once(rig):
    rig.model.script = [LOOK, REFUND, "Done."]
    await rig.worker(rig.agent(), cached_workflows=0)
    task = await rig.start()

    await task.approve((await task.pending("approval")).id)

    await task.completes()
    assert await task.states() == ["created", "running", "waiting_approval", "running", "completed"]
    assert (len(await task.events("asked", "decided")), len(rig.model.requests), len(rig.shop.received)) == (2, 3, 2)


@pytest.mark.parametrize("signals", [[], ["--reapply-exclude", "All"]], ids=["signals again", "no signals"])
async def test_a_reset_repeats_no_write_no_model_call_and_no_message(rig, signals):
    task = await rig.run([NOTE, REFUND, call("ask_user", question="More?"), call("ask_user", question="Sure?"), "Bye."])
    await task.handle.signal("approve", {"id": (await task.pending("approval")).id, "by": "ana"})
    await task.pending("question")
    await task.handle.signal("message", {"text": "No."})
    await task.until(lambda task: task.step == 4 and task.pending)

    await reset(rig, task, "--type", "FirstWorkflowTask", *signals)

    await eventually(lambda: _query_shows(task, "Sure?"))
    await task.message("Yes.")
    await task.completes()
    assert [request.tool for request in rig.shop.received] == ["add_note", "refund"]
    assert [request.turn for request in rig.model.requests] == [0, 1, 2, 3, 4]
    assert [m["content"] for m in rig.model.requests[-1].messages if m["role"] == "user"][1:] == ["No.", "Yes."]


async def _query_shows(task, text):
    return text in json.dumps((await task.handle.query("status"))["pending"])


async def test_after_a_reset_to_before_a_rejection_the_rejection_stands(rig):
    task = await rig.run([REFUND, call("ask_user", question="What now?")])
    approval = await task.pending("approval")
    await task.handle.signal("reject", {"id": approval.id, "by": "ana"})
    await task.pending("question")
    history = (await task.handle.fetch_history()).events
    signalled = next(e.event_id for e in history if e.HasField("workflow_execution_signaled_event_attributes"))
    point = max(e.event_id for e in history[:signalled] if e.HasField("workflow_task_completed_event_attributes"))
    await rig.stop_worker()

    await reset(rig, task, "--event-id", str(point), "--reapply-exclude", "All")
    await task.handle.signal("approve", {"id": approval.id, "by": "bo"})
    await rig.worker(rig.agent())

    await eventually(lambda: _query_shows(task, "What now?"))
    assert rig.shop.received == []
    assert [event.decision.outcome for event in await task.events("decided")] == ["rejected"]
    assert "rejected by ana" in (await eventually(lambda: task.events("refused")))[0].reason


async def test_a_reset_to_a_wait_that_the_journal_has_ended_goes_on_by_itself(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    await task.message("Still there?")
    history = (await task.handle.fetch_history()).events
    point = max(e.event_id for e in history if e.HasField("workflow_task_completed_event_attributes"))
    await task.approve(approval.id)
    await task.completes()

    await reset(rig, task, "--event-id", str(point), "--reapply-exclude", "All")

    assert (await task.handle.result())["output"] == "Done."
    assert (len(rig.shop.received), len(rig.model.requests)) == (1, 2)


async def test_a_call_that_is_not_the_one_in_the_journal_is_a_handover(rig):
    task = await rig.run([REFUND])
    approval = await task.pending("approval")
    await rig.sql("update stewardry.calls set body = replace(body::text, '80', '8000')::json")

    await task.approve(approval.id)

    assert "not the one in the journal" in (await task.pending("handover")).reason
    await task.resume()
    assert (await task.pending("approval")).arguments["amount"] == 8000
    assert rig.shop.received == []


async def test_through_temporal_a_closed_tasks_id_starts_a_new_task_with_new_keys(rig):
    rig.model.script = [NOTE, lambda request: f"Did: {request.goal}"]
    await rig.worker(rig.agent())

    for goal in ("first", "second"):
        task = await rig.start_in_temporal({"agent": "refunds", "goal": goal})
        assert (await task.handle.result())["output"] == f"Did: {goal}"

    assert len({request.key for request in rig.shop.received}) == 2
    assert ((await task.get()).goal, (await task.events())[0].seq, len(await rig.client.list())) == ("second", 1, 2)


async def test_through_the_client_an_id_is_one_task_even_after_it_has_closed(rig):
    rig.model.script = [NOTE, "Done."]
    await rig.worker(rig.agent())
    task_id = f"{rig.settings.task_queue}-ticket"

    task, *_ = await asyncio.gather(*(rig.start("Refund it", id=task_id) for _ in range(20)))
    await task.completes()
    await rig.start("Refund it", id=task_id)

    with pytest.raises(TaskConflict):
        await rig.start("Refund it twice", id=task_id)
    assert (len(await rig.client.list()), len(rig.shop.received)) == (1, 1)


async def test_the_client_adopts_a_task_that_was_started_through_temporal_and_has_no_row_yet(rig):
    rig.model.script = ["Done."]
    task = await rig.start_in_temporal({"agent": "refunds", "goal": "Refund it"})

    with pytest.raises(TaskConflict):
        await rig.start("Something else", id=task.id)
    await rig.start("Refund it", id=task.id)
    await rig.worker(rig.agent())

    await task.completes()
    assert len(await rig.client.list()) == 1


@pytest.fixture
def short_histories(monkeypatch):
    monkeypatch.setattr(task_state, "MAX_HISTORY", 40)


async def runs(rig, task):
    count, run_id = 0, None
    while count == 0 or run_id:
        first = await anext(rig.temporal.get_workflow_handle(task.id, run_id=run_id).fetch_history_events())
        count, run_id = count + 1, first.workflow_execution_started_event_attributes.continued_execution_run_id
    return count


async def test_a_long_task_continues_as_new_and_loses_nothing(rig, short_histories):
    task = await rig.run([call("add_note", text=str(number)) for number in range(15)] + ["Done."])

    result = await task.completes()

    assert await runs(rig, task) >= 4
    assert [arguments["text"] for arguments in rig.shop.arguments("add_note")] == [str(n) for n in range(15)]
    assert (result["usage"]["steps"], await task.states()) == (16, ["created", "running", "completed"])


async def test_a_calls_trouble_is_handed_over_once_though_the_task_continues_as_new_meanwhile(rig, short_histories):
    python = """
    @tool(risk="read")
    def stuck() -> str:
        raise ToolError("The drawer is locked.", then="handover")
    """
    task = await rig.run([call("stuck"), "Done."], python=python)
    await task.pending("handover")
    while await runs(rig, task) == 1:
        await task.message("Any news?")

    await task.resume()

    await task.completes()
    assert rig.model.requests[-1].results[0]["message"] == "The drawer is locked."


async def test_a_waiting_task_carries_its_deadline_and_its_messages_through_continue_as_new(rig, short_histories):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")

    for number in range(30):
        await (task.message(str(number)) if number % 2 else task.handle.signal("message", {"text": str(number)}))

    assert await runs(rig, task) >= 3
    assert (await task.pending("approval")).expires_at == approval.expires_at
    await task.approve(approval.id)
    await task.completes()
    assert [message["content"] for message in rig.model.requests[1].messages[-30:]] == [str(n) for n in range(30)]
    assert len(rig.shop.received) == len(await task.events("asked")) == 1


async def test_answers_count_whenever_they_meet_continue_as_new(rig, short_histories):
    task = await rig.run([call("refund", order_id=str(number), amount=1) for number in range(10)] + ["Done."])

    async for event in task.follow():
        if event.type == "asked":
            await task.handle.signal("approve", {"id": event.item.id, "by": "ana"})

    await task.completes()
    assert await runs(rig, task) >= 5
    assert (len(rig.shop.received), await task.events("refused")) == (10, [])


async def test_a_deadline_that_was_carried_still_expires(rig, short_histories):
    task = await rig.run([REFUND, call("escalate", reason="It expired.")], approval={"expires": "5s"})
    await task.pending("approval")

    while await runs(rig, task) < 2:
        await task.message("Any news?")

    await task.pending("handover")
    assert rig.model.requests[1].results[0]["code"] == "expired"


async def test_an_unknown_outcome_that_was_carried_still_waits_for_its_person(rig, short_histories):
    rig.shop.on |= {"add_note": lambda request: 1 / 0, "find_refund": lambda request: "perhaps"}
    task = await rig.run([NOTE, "Done."], risks={"add_note": {"risk": "write", "recovery": {"check": "find_refund"}}})
    unknown = await task.pending("unknown_outcome")
    rig.shop.on["find_refund"] = lambda request: True

    while await runs(rig, task) < 3:
        await task.message("Looking into it.")
    await task.resolve(unknown.id, landed=True)

    await task.completes()
    assert len(rig.shop.requests("find_refund")) == 1


async def test_a_reset_does_not_give_the_model_an_operators_note_again(rig):
    task = await rig.run(["Hello.", NOTE, "Noted."], conversation=True)
    await task.pending("question")
    await task.handle.signal("pause")
    await task.handle.signal("resume", {"note": "Add the note now."})
    await task.until(lambda task: task.state == "waiting_input")
    await task.handle.signal("message", {"text": "Well?"})
    await task.until(lambda task: task.reply == "Noted." and task.pending)

    await reset(rig, task, "--type", "FirstWorkflowTask")

    await eventually(lambda: _query_shows(task, "Noted."))
    assert (len(rig.model.requests), len(rig.shop.received)) == (3, 1)


async def test_a_finish_that_was_refused_is_refused_again_after_a_reset(rig):
    rig.shop.on["add_note"] = lambda request: 1 / 0
    task = await rig.run([NOTE])
    unknown = await task.pending("unknown_outcome")
    await task.handle.signal("finish")
    await eventually(lambda: task.events("refused"))

    await reset(rig, task, "--type", "FirstWorkflowTask")

    await eventually(lambda: _query_shows(task, unknown.id))
    assert ((await task.get()).state, len(rig.shop.received)) == ("paused", 1)


async def test_an_older_worker_leaves_a_new_tool_to_a_newer_one(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent())
    task = await rig.start()
    approval = await task.pending("approval")
    await rig.stop_worker()
    (newer,) = await rig.sql("select version from stewardry.agents")
    await rig.worker(rig.agent(risks={"refund": None}))
    await rig.sql("update stewardry.agents set version = $1", newer[0])

    await task.approve(approval.id)
    await eventually(lambda: task.is_retrying("no running worker has the tool refund"))
    await rig.worker(rig.agent())

    await task.completes()
    assert (len(rig.shop.received), "paused" in await task.states()) == (1, False)


async def test_a_frozen_workers_late_word_does_not_reopen_a_task(rig):
    task = await rig.run([REFUND, "Done."])
    await task.approve((await task.pending("approval")).id)
    await task.completes()
    key, run = (await task.get()).key, (await task.handle.describe()).run_id
    database = await Database.connect(rig.settings.database_url)

    async def tell(*place):
        await database.write(
            workflow_events.apply, Batch(id=uuid4(), task=key, events=[StateChanged(state="running")], place=place)
        )

    with pytest.raises(Refused):
        await tell(run, 3)
    assert (await task.get()).state == "completed"
    await tell("a reset's run", 3)
    with pytest.raises(Refused):
        await tell(run, 1000)
    await database.close()
