"""Calls that an MCP server of 2026 makes tasks of."""

import sys

import pytest

from harness import task_server
from harness.polling import eventually
from harness.task_server import ASKING, Jobs, completed
from harness.tool_server import ToolServer
from stewardry.testing import call
from stewardry_activities.tools.mcp import questions
from stewardry_activities.tools.source import Reported

SCRIPT = [call("deploy"), "Done."]


@pytest.fixture
async def jobs():
    made, host = Jobs({"status": "working"}), ToolServer()
    host.application, made.host = lambda: made, host
    async with host:
        yield made


def agent(jobs, risk="write", **terms):
    return {"tools": [{"mcp": {"url": jobs.host.url}}], "policy": {"tools": {"deploy": {"risk": risk, **terms}}}}


def result(rig):
    return rig.model.requests[-1].results[0]


async def outcomes(rig):
    return [row[0] for row in await rig.sql("select outcome from stewardry.writes order by number")]


@pytest.mark.slow
async def test_another_worker_and_another_run_wait_for_the_task_and_the_write_is_sent_once(rig, jobs, monkeypatch):
    monkeypatch.setattr("stewardry_workflows.task_state.MAX_HISTORY", 40)
    monkeypatch.setattr("stewardry_activities.act.server_work._LONGEST_PAUSE", 0)
    task = await rig.run(SCRIPT, **agent(jobs, recovery="key"))
    await eventually(lambda: len(jobs.got("tasks/get")) > 3)
    await task.pause()
    await task.reaches("paused")
    await rig.stop_worker()
    monkeypatch.undo()
    jobs.state = completed("deployed")

    await rig.worker(rig.agent(**agent(jobs, recovery="key")))
    await task.resume()

    await task.completes()
    assert (result(rig)["data"], len(jobs.got("tools/call")), await outcomes(rig)) == ("deployed", 1, ["landed"])
    assert (await task.history("workflow_execution_started"))[0].continued_execution_run_id


async def test_the_servers_task_is_cancelled_with_ours_and_its_write_is_left_to_a_person(rig, jobs):
    task = await rig.run(SCRIPT, **agent(jobs))
    await task.pending("callback")
    assert (await task.get()).state == "running"

    await task.cancel()

    ended = await task.reaches("cancelled")
    assert [params["taskId"] for params in jobs.got("tasks/cancel")] == ["job-1"]
    assert [item.kind for item in ended.pending] == ["unknown_outcome"]


@pytest.mark.slow
async def test_a_halt_keeps_the_answer_to_a_tasks_question_from_the_server(rig, jobs):
    jobs.state = ASKING
    task = await rig.run(SCRIPT, **agent(jobs))
    question = await task.pending("question")
    await rig.client.controls.halt("refunds", by="ana")

    await task.message("eu", item=question.id)

    await task.pending("handover")
    assert jobs.got("tasks/update") == []
    await rig.client.controls.lift("refunds", by="ana")
    await task.completes()
    assert (result(rig)["data"], len(jobs.got("tasks/update"))) == ("deployed to eu", 1)


@pytest.mark.slow
@pytest.mark.parametrize("state", [None, {"status": "failed", "error": {"code": -32603, "message": "Out of disk"}}])
async def test_a_write_whose_task_gives_no_result_is_not_sent_again_even_under_its_key(rig, jobs, state):
    jobs.state = state
    task = await rig.run(SCRIPT, **agent(jobs, recovery="key"))

    unknown = await task.pending("unknown_outcome")

    assert ("Out of disk" if state else "Task not found") in unknown.reason
    assert (len(jobs.got("tools/call")), [item.kind for item in (await task.get()).pending]) == (1, [unknown.kind])


@pytest.mark.slow
async def test_an_error_from_a_writes_task_is_no_proof_that_nothing_changed(rig, jobs):
    jobs.state = completed("Half of it is deployed.", isError=True)

    await (await rig.run(SCRIPT, **agent(jobs))).completes()

    assert (result(rig)["message"], await outcomes(rig)) == ("Half of it is deployed.", ["reported"])


@pytest.mark.slow
async def test_a_read_whose_task_is_forgotten_is_made_again_but_not_for_ever(rig, jobs):
    jobs.state = None

    await (await rig.run(SCRIPT, **agent(jobs, "read"))).completes()

    assert (result(rig)["code"], len(jobs.got("tools/call"))) == ("unavailable", 4)


@pytest.mark.slow
async def test_a_task_that_outlasts_completes_within_is_handed_over_and_can_be_waited_for_again(rig, jobs):
    task = await rig.run(SCRIPT, **agent(jobs, completes_within="1s"))
    handover = await task.pending("handover")
    jobs.state = completed("x" * 400_000)

    await task.resume()

    await task.completes()
    assert "deploy has not finished within 1s" in handover.reason
    assert (await task.call_result(1, 0)).data == "x" * 400_000


@pytest.mark.slow
async def test_a_server_that_is_down_for_a_while_does_not_lose_its_task(rig, jobs):
    task = await rig.run(SCRIPT, **agent(jobs))
    await task.pending("callback")
    jobs.host.status = 503
    await task.pending("outage")

    jobs.host.status, jobs.state = None, completed("deployed")

    await task.completes()
    assert await outcomes(rig) == ["landed"]


@pytest.mark.slow
async def test_a_task_of_a_workers_own_process_asks_and_ends(rig):
    source = {"mcp": {"command": [sys.executable, task_server.__file__]}}
    task = await rig.run(SCRIPT, tools=[source], policy={"tools": {"deploy": "write"}})

    await task.message("us", item=(await task.pending("question")).id)

    await task.completes()
    assert result(rig)["data"] == "deployed to us"


async def test_an_answer_that_the_server_refuses_is_asked_for_again_with_its_reason(rig, jobs):
    jobs.state, jobs.closed_region = ASKING, "eu"
    task = await rig.run(SCRIPT, **agent(jobs))
    await task.pending("question")

    await task.message("eu")
    await task.until(lambda task: any("that region is closed" in getattr(item, "text", "") for item in task.pending))
    await task.message("us")

    await task.completes()
    assert (result(rig)["data"], len(jobs.got("tasks/update"))) == ("deployed to us", 2)


def test_a_call_that_needs_input_and_says_nothing_more_is_not_sent_again():
    with pytest.raises(Reported, match="does not say which"):
        questions.input_required({"resultType": "input_required"})
