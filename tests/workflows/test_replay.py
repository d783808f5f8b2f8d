"""Workflows in flight must survive every release, so today's code replays histories that earlier code wrote.

A history is never recorded again: add a scenario, and run with RECORD_HISTORIES=1 to write those that are missing.
"""

import asyncio
import json
import os
import re
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from harness.gateway import Caller
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from harness.task_server import ASKING, Jobs
from stewardry.temporal.protocol import DATA_CONVERTER
from stewardry.testing import call
from stewardry_workflows import task_state
from stewardry_workflows.agent_task import AgentTask

HISTORIES = Path(__file__).parent / "histories"


async def approval_edited(rig):
    task = await rig.run([[LOOK, call("get_order", order_id="8")], [REFUND, NOTE], "Refunded."])
    approval = await task.pending("approval")
    await task.handle.signal("approve", "yes")
    await task.approve(approval.id, arguments={"order_id": "7", "amount": 40})
    await task.completes()
    return task


async def approval_still_waiting(rig):
    task = await rig.run([REFUND])
    await task.pending("approval")
    await task.message("Any news?")
    return task


async def expiry_and_limit(rig):
    task = await rig.run([REFUND, LOOK, "Done."], approval={"expires": "200ms"}, limits={"steps": 2})
    await task.pending("handover")
    await task.handle.signal("resume", {"note": "Go on."})
    await task.completes()
    return task


async def conversation_paused_and_finished(rig):
    task = await rig.run(["Hello.", "Goodbye."], conversation=True)
    await task.pending("question")
    await task.pause()
    await task.message("Hi.")
    await task.resume()
    await task.until(lambda task: task.step == 2 and task.pending)
    await task.finish()
    await task.completes()
    return task


async def unknown_outcome_and_cancel(rig):
    rig.shop.on["add_note"] = lambda request: 1 / 0
    task = await rig.run([NOTE])
    await task.resolve((await task.pending("unknown_outcome")).id, landed=False)
    await task.pending("unknown_outcome")
    await task.cancel()
    await eventually(lambda: task.history("workflow_execution_canceled"))
    return task


async def callback_on_a_tools_own_queue(rig):
    rig.shop.on["add_note"] = lambda request: {"status": "pending"}
    terms = {"risk": "write", "completes_within": "1h", "task_queue": f"{rig.settings.task_queue}-slow"}
    task = await rig.run([NOTE, "Done."], risks={"add_note": terms})
    await task.complete((await task.pending("callback")).id, result="noted")
    await task.completes()
    return task


async def escalated_edited_and_halted(rig):
    terms = {"quorum": 2, "roles": "finance", "expires": "5s", "remind_every": "3s", "escalate_to": "cfo"}
    task = await rig.run([REFUND, "Done."], approval=terms)
    await task.until(lambda task: task.pending and task.pending[0].ballot.escalated)
    await task.approve((await task.pending("approval")).id, roles=["cfo"], arguments={"order_id": "7", "amount": 40})
    await rig.client.controls.halt(by="ana")
    await task.approve((await task.pending("approval")).id, by="bo", roles=["finance"])
    await task.pending("handover")
    await rig.client.controls.lift(by="ana")
    await task.completes()
    return task


async def deadline_grant_and_daily_budget(rig):
    risks = {"add_note": {"risk": "write", "withheld": True}}
    task = await rig.run([NOTE, "Done."], risks=risks, limits={"daily_cost": 0, "deadline": "3s"})
    await task.until(lambda task: len(task.pending) == 2)
    await task.grant("add_note", by="ana")
    await rig.client.controls.set_budget("refunds", 1)
    await task.until(lambda task: len(task.pending) == 1)
    await task.resume()
    await task.completes()
    return task


async def subtask_and_memory(rig):
    parent = [call("clerk", goal="Look"), "Anything else?", call("clerk", goal="Wait")]
    scripts = {"Look": ["Seen."], "Wait": [call("ask_user", question="Well?")]}
    rig.model.script = lambda request: scripts.get(request.goal, parent)[request.turn]
    rig.agent(name="clerk")
    settings = {"conversation": True, "memory": {"facts": True}, "policy": {"tools": {}}}
    await rig.worker(rig.agent(tools=[{"agent": "clerk.yaml"}], **settings))
    task = await rig.start(user={"id": "u1"})
    await task.pending("question")
    await task.message("Yes.")
    await eventually(lambda: rig.client.inbox(agent="clerk"))
    await task.cancel()
    await eventually(lambda: task.history("workflow_execution_canceled"))
    return task


async def woken_spoken_to_and_signed(rig):
    script = [call("wait", until="1d"), REFUND, call("withdraw", call_id="call_1_0"), REFUND, "Done."]
    tools = [{"mcp": {"url": rig.shop.url}}, {"builtin": "wait"}]
    triggers = {"carrier": {"webhook": {"secret_env": "HOOK_SECRET"}, "key": "event.order", "goal": "Watch it."}}
    rig.model.script = script
    await rig.worker(rig.agent(tools=tools, triggers=triggers, conversation=True, approval={"signed": True}))
    cockpit = await rig.cockpit()
    ana, task = await cockpit.person("ana", "operator"), rig.task((await cockpit.hook({"order": 7})).json()["task"])
    await task.pending("sleep")
    await cockpit.hook({"order": 7})
    await task.pending("approval")
    await task.message("No, do it again.")
    (approval,) = (await task.until(lambda task: task.step == 4 and task.pending)).pending
    await task.handle.signal("approve", {"id": approval.id, "by": "eve"})
    await ana.do(f"/tasks/{task.id}/approve", id=approval.id)
    await task.pending("question")
    await task.pause()
    await task.reply("Goodbye.", by="ana")
    return task


async def continued_as_new(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task_state, "MAX_HISTORY", (await task.handle.describe()).history_length)
        await task.handle.signal("message", {"text": "Any news?"})
        await eventually(lambda: _has_continued(task))
    await task.approve(approval.id)
    await task.completes()
    return task


async def _has_continued(task):
    return (await task.history("workflow_execution_started"))[0].continued_execution_run_id


async def local_steps_and_a_write(rig):
    task = await rig.run([LOOK, NOTE, REFUND, "Done."], dispatch="local")
    await task.approve((await task.pending("approval")).id)
    await task.completes()
    return task


async def servers_task_asked_and_cancelled(rig):
    jobs = Jobs(ASKING)
    await rig.shop.stop()
    rig.shop.application = lambda: jobs
    await rig.shop.start()
    task = await rig.run([call("deploy"), call("deploy", again=True)], policy={"tools": {"deploy": "write"}})
    await task.message("eu", item=(await task.pending("question")).id)
    await eventually(lambda: len(jobs.got("tools/call")) == 2)
    await task.cancel()
    await task.reaches("cancelled")
    return task


async def session_with_calls_side_by_side(rig):
    """The run that follows a continue-as-new, from a worker that replays it at every workflow task."""
    await rig.worker(rig.agent(name="shop", gateway=True), cached_workflows=0)
    ana = Caller(rig)
    refund = await ana.held("refund", {"order_id": "7", "amount": 80})
    task = rig.task(refund.task)
    await asyncio.gather(ana("get_order", {"order_id": "7"}), ana("add_note", {"text": "Before."}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task_state, "MAX_HISTORY", (await task.handle.describe()).history_length + 10)
        await asyncio.gather(*(ana("get_order", {"order_id": str(number)}) for number in range(3)))
        await eventually(lambda: _has_continued(task))
    approving = task.approve((await task.pending("approval")).id, by="ben")
    await asyncio.gather(approving, ana("add_note", {"text": "After."}), ana("get_order", {"order_id": "8"}))
    assert (await ana.result(refund)).status == "ok"
    await task.finish()
    await task.completes()
    assert (await task.history("workflow_task_failed"), len(rig.shop.requests("refund"))) == ([], 1)
    return task


SCENARIOS = [
    local_steps_and_a_write,
    approval_edited,
    approval_still_waiting,
    expiry_and_limit,
    conversation_paused_and_finished,
    unknown_outcome_and_cancel,
    callback_on_a_tools_own_queue,
    escalated_edited_and_halted,
    deadline_grant_and_daily_budget,
    subtask_and_memory,
    woken_spoken_to_and_signed,
    continued_as_new,
    servers_task_asked_and_cancelled,
    session_with_calls_side_by_side,
]


async def replay(history):
    """In the sandbox, which the worker does without: here it catches a clock or I/O that has crept in."""
    restrictions = SandboxRestrictions.default.with_passthrough_modules("stewardry", "pydantic_core")
    runner = SandboxedWorkflowRunner(restrictions=restrictions)
    replayer = Replayer(workflows=[AgentTask], data_converter=DATA_CONVERTER, workflow_runner=runner)
    return (await replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure


def committed(name):
    return json.loads((HISTORIES / f"{name}.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_a_fresh_history_replays(rig, scenario):
    history = await (await scenario(rig)).handle.fetch_history()

    assert await replay(history) is None

    path = HISTORIES / f"{scenario.__name__}.json"
    if os.environ.get("RECORD_HISTORIES") and not path.exists():
        text = json.dumps(history.to_json_dict(), separators=(",", ":"))
        path.write_text(re.sub(r'\d+@[^"]+?(-[0-9a-f]{32})?"', 'worker"', text) + "\n")


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_a_committed_history_replays(scenario):
    history = committed(scenario.__name__)
    task_id = history["events"][0]["workflowExecutionStartedEventAttributes"][
        "workflowId"
    ]  # Its calls' keys follow from it.

    assert await replay(WorkflowHistory.from_json(task_id, history)) is None


async def test_a_history_that_this_code_could_not_have_written_fails_to():
    history = committed("approval_edited")
    scheduled = [event.get("activityTaskScheduledEventAttributes") for event in history["events"]]
    next(each for each in scheduled if each and each["activityType"]["name"] == "act")["activityType"]["name"] = "plan"

    assert isinstance(await replay(WorkflowHistory.from_json("t", history)), workflow.NondeterminismError)
