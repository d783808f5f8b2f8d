import json

import pytest

from harness.rig import LOOK, NOTE
from harness.tool_server import error
from stewardry.testing import HttpError, call

PLAN = call("set_plan", steps=["Look", "Note"])


def judged(met, why="Because."):
    return f"```json\n{json.dumps({'why': why, 'met': met})}\n```"


def codes(rig):
    last = [request for request in rig.model.requests if request.purpose == "step"][-1]
    return [result.get("code", "ok") for result in last.results]


async def test_a_plan_comes_first_is_made_again_after_a_failure_and_is_ticked_off(rig):
    rig.shop.on["get_order"] = lambda request: error("No such order.")
    again = call("set_plan", steps=["Look", "Apologise"])
    tick = [call("update_state", done=[number]) for number in (1, 2)]
    script = [LOOK, [PLAN, LOOK, tick[0]], NOTE, [again, NOTE], "Done.", tick[1], "Done."]
    task = await rig.run(script, strategy="plan")

    await task.completes()

    assert codes(rig) == ["no_plan", "ok", "tool_error", "ok", "no_plan", "ok", "ok", "ok"]
    assert "Your plan still has: Apologise." in str(rig.model.requests[5].messages[-2])
    assert [(step.text, step.done) for step in (await task.state()).plan] == [("Look", True), ("Apologise", True)]
    assert ((await task.state(3)).replan, [each.tool for each in rig.shop.received]) == (
        True,
        ["get_order", "add_note"],
    )


async def test_a_plan_can_be_rejected_and_edited_and_nothing_runs_before_it_is_approved(rig):
    script = [[PLAN, NOTE], [PLAN, NOTE], call("update_state", done=[1]), "Done."]
    task = await rig.run(script, strategy="plan", approve_plan=True)
    await task.reject((await task.pending("approval")).id, note="Too much.")
    approval = (await task.until(lambda task: task.step == 2 and task.pending)).pending[0]
    assert (approval.tool, rig.shop.received) == ("set_plan", [])

    await task.approve(approval.id, arguments={"steps": ["Only note"]})

    await task.completes()
    assert ([step.text for step in (await task.state()).plan], len(rig.shop.received)) == (["Only note"], 1)


@pytest.mark.parametrize(
    ("verdicts", "goal_met", "answers"),
    [([False, True], True, 2), ([False] * 3, False, 3), (["?"], None, 1)],
)
async def test_an_answer_is_judged_by_the_criteria_and_goal_met_is_apart_from_the_state(
    rig, verdicts, goal_met, answers
):
    rig.model.asides["goal"] = lambda request: judged(verdicts[request.turn - 1], "No note was added.")
    task = await rig.run(["One.", "Two.", "Three."], success=["A note is added."])

    result = await task.completes()

    assert (result.get("goal_met"), (await task.get()).goal_met, result["usage"]["steps"]) == (
        goal_met,
        goal_met,
        answers,
    )
    assert "- A note is added." in rig.model.requests[1].messages[0]["content"]
    assert ("No note was added." in str(rig.model.requests[-2].messages)) == (answers > 1)
    assert result["usage"]["cost"] == pytest.approx(sum(e.cost for e in await task.events("planned", "consulted")))


async def test_two_steps_without_progress_hand_over_and_a_resume_allows_two_more(rig):
    rig.model.asides["progress"] = lambda request: judged(request.turn == 2, "It only reads.")
    task = await rig.run(lambda request: call("get_order", order_id=str(request.turn)), reflect="steps")

    handover = await task.pending("handover")
    await task.resume()

    assert (handover.step, handover.reason) == (4, "Two steps in a row have made no progress: It only reads.")
    await task.until(lambda task: task.step == 6 and task.pending)
    assert [event.step for event in await task.events("reflected")] == [1, 2, 3, 4, 5, 6]


async def test_routine_steps_go_to_the_cheap_model_and_the_first_and_those_after_trouble_do_not(rig):
    rig.shop.on["find_refund"] = lambda request: error("Down.")

    def picky(request):
        return HttpError(400) if request.body["model"] == "cheap" else "Done."

    script = [LOOK, call("find_refund"), NOTE, call("ask_user", question="More?"), LOOK, picky]
    task = await rig.run(script, model={"name": "strong", "routine": "cheap"})
    await task.pending("question")
    await task.message("Yes.")

    await task.completes()

    models = [request.body["model"] for request in rig.model.requests]
    assert models == ["strong", "cheap", "strong", "cheap", "strong", "cheap", "strong"]


async def test_a_plain_agent_pays_for_none_of_this(rig):
    task = await rig.run([LOOK, NOTE, "Done."])

    await task.completes()

    scheduled = [event.activity_type.name for event in await task.history("activity_task_scheduled")]
    assert [name for name in scheduled if name != "record"] == ["plan", "act", "plan", "act", "plan"]
    assert [request.messages[-1]["role"] for request in rig.model.requests] == ["user", "tool", "tool"]
    assert set(rig.model.requests[-1].tools) == {
        "get_order",
        "find_refund",
        "add_note",
        "refund",
        "ask_user",
        "escalate",
    }
