"""Questions from the Python SDK's MCP server, under both revisions."""

import asyncio
from datetime import timedelta
from typing import Annotated

import pytest
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field

from harness.polling import eventually
from harness.tool_server import Hosted
from stewardry.testing import call
from stewardry_activities.tools.mcp.held_calls import HeldCall

SCRIPT = [call("book", trip="Oslo"), "Done."]


class Party(BaseModel):
    seats: int = Field(ge=1, le=4)


def travel():
    server = MCPServer("travel")
    server.booked, server.asked, server.go_on = [], [], asyncio.Event()
    server.go_on.set()

    def ask_party(trip: str) -> Elicit[Party]:
        server.asked.append(trip)
        return Elicit(f"How many seats to {trip}?", Party)

    @server.tool()
    async def book(trip: str, party: Annotated[Party, Resolve(ask_party)]) -> str:
        server.booked.append((trip, party.seats))
        await server.go_on.wait()
        return f"{party.seats} to {trip}"

    return server


@pytest.fixture
async def hosted(request):
    async with Hosted(travel(), older=getattr(request, "param", "2026") == "2025") as made:
        yield made


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr("stewardry_activities.act.server_work.LEASE", timedelta(seconds=1))
    monkeypatch.setattr("stewardry_activities.act.server_work._PAUSE_WHILE_ASKING", 0.2)
    monkeypatch.setattr("stewardry_activities.act.relay._RENEW_AFTER", timedelta())


async def next_question(task, after):
    found = await task.until(lambda task: any(item.kind == "question" and item.id != after.id for item in task.pending))
    return found.pending[0]


async def test_a_write_goes_on_through_the_ledger_on_another_worker_with_the_users_answer(rig, hosted):
    agent = hosted.agent(book={"risk": "write", "once_per": ["trip"]})
    task = await rig.run(SCRIPT, **agent)
    question = await task.pending("question")
    await rig.stop_worker()
    await rig.worker(rig.agent(**agent))

    await task.message("2", item=question.id)

    await task.completes()
    (result,) = rig.model.requests[1].results
    assert question.text.startswith("The tool book asks: How many seats to Oslo?\n- seats (required; a whole number")
    assert (result["data"], "How many seats to Oslo?" in result["message"]) == ("2 to Oslo", True)
    assert [event.outcome for event in await task.events("write_settled")] == ["reported", "landed"]
    assert hosted.server.booked == [("Oslo", 2)]


@pytest.mark.slow
async def test_an_answer_that_does_not_fit_is_asked_for_again_and_can_be_declined(rig, hosted):
    task = await rig.run(SCRIPT, **hosted.agent(book="read"), dispatch="local")
    first = await task.pending("question")

    await task.message("9")
    second = await next_question(task, first)
    await task.message("/decline")

    await task.completes()
    assert second.text.startswith("That answer was not passed on, since seats: 9 is greater than the maximum of 4.")
    assert (rig.model.requests[1].results[0]["status"], hosted.server.booked) == ("error", [])


@pytest.mark.slow
@pytest.mark.parametrize("hosted", ["2026", "2025"], indirect=True)
async def test_each_of_two_calls_gets_the_answer_to_its_own_question(rig, hosted):
    script = [[call("book", trip="Oslo"), call("book", trip="Rome")], "Done."]
    task = await rig.run(script, **hosted.agent(book="read"))
    waiting = await task.until(lambda task: [item.kind for item in task.pending] == ["question"] * 2)

    for question in waiting.pending[::-1]:
        await task.message("1" if "Oslo" in question.text else "3", item=question.id)

    await task.completes()
    assert [result["data"] for result in rig.model.requests[1].results] == ["1 to Oslo", "3 to Rome"]


@pytest.mark.slow
async def test_a_message_that_is_delivered_twice_answers_only_one_question(rig, hosted):
    task = await rig.run([call("book", trip="Oslo"), call("book", trip="Rome"), "Done."], **hosted.agent(book="write"))
    first = await task.pending("question")
    await task.message("2", id="m1")
    second = await next_question(task, first)

    await task.message("2", id="m1")
    await task.pending("question")
    await task.message("4", item=second.id)

    await task.completes()
    assert hosted.server.booked == [("Oslo", 2), ("Rome", 4)]


@pytest.mark.slow
@pytest.mark.parametrize("hosted", ["2026", "2025"], indirect=True)
async def test_a_halt_keeps_an_answer_from_letting_a_write_go_on(rig, hosted):
    task = await rig.run(SCRIPT, **hosted.agent(book="write"))
    await task.pending("question")
    await rig.client.controls.halt("refunds", by="ana")

    await task.message("2")

    assert ((await task.pending("handover")).cause, hosted.server.booked) == ("halt", [])
    await rig.client.controls.lift("refunds", by="ana")
    await task.completes()
    assert hosted.server.booked == [("Oslo", 2)]


@pytest.mark.slow
async def test_a_write_that_is_lost_after_its_answer_is_an_unknown_outcome(rig, hosted):
    hosted.server.go_on.clear()
    task = await rig.run(SCRIPT, **hosted.agent(book="write"))
    await task.message("2", item=(await task.pending("question")).id)
    await eventually(lambda: hosted.server.booked)

    await hosted.stop()

    await task.pending("unknown_outcome")
    assert hosted.server.booked == [("Oslo", 2)]


@pytest.mark.slow
@pytest.mark.parametrize("hosted", ["2025"], indirect=True)
async def test_a_held_write_whose_worker_stops_is_an_unknown_outcome_even_under_its_key(rig, hosted, short_lease):
    agent = hosted.agent(book={"risk": "write", "recovery": "key"})
    task = await rig.run(SCRIPT, **agent)
    await task.pending("question")

    await rig.stop_worker()
    await rig.worker(rig.agent(**agent))

    unknown = await task.pending("unknown_outcome")
    assert ("the worker that held" in unknown.reason, hosted.server.asked) == (True, ["Oslo"])
    assert [item.kind for item in (await task.get()).pending] == ["unknown_outcome"]


@pytest.mark.slow
@pytest.mark.parametrize("hosted", ["2025"], indirect=True)
async def test_a_held_read_whose_worker_stops_is_made_again(rig, hosted, short_lease):
    task = await rig.run(SCRIPT, **hosted.agent(book="read"))
    first = await task.pending("question")

    await rig.stop_worker()
    await rig.worker(rig.agent(**hosted.agent(book="read")))

    await task.message("2", item=(await next_question(task, first)).id)
    await task.completes()
    assert rig.model.requests[1].results[0]["data"] == "2 to Oslo"


@pytest.mark.slow
@pytest.mark.parametrize(("errors", "booked"), [("final", [("Oslo", 2)]), ("uncertain", [])])
async def test_a_write_whose_state_has_expired_starts_again_only_if_errors_are_final(rig, hosted, errors, booked):
    task = await rig.run(SCRIPT, **hosted.agent(book={"risk": "write", "errors": errors}))
    question = await task.pending("question")
    await hosted.stop()
    hosted.server = travel()  # It has a new key for its states.
    await hosted.start()

    await task.message("2", item=question.id)

    await task.completes()
    assert (hosted.server.booked, len(await task.events("asked"))) == (booked, 1)


@pytest.mark.slow
async def test_a_requester_is_told_the_question_in_their_chat_and_answers_there(rig, hosted):
    rig.model.script = SCRIPT
    await rig.worker(rig.agent(conversation=True, requesters=True, **hosted.agent(book="write")))
    bo = await (await rig.cockpit()).person("bo", "requester")
    task_id = await bo.start()
    frames = bo.follow(f"/tasks/{task_id}/replies")
    await eventually(lambda: any("How many seats to Oslo?" in frame.get("text", "") for frame in frames))

    await bo.do(f"/tasks/{task_id}/message", text="3")

    assert await eventually(lambda: hosted.server.booked) == [("Oslo", 3)]


@pytest.mark.slow
@pytest.mark.release
async def test_the_terminal_asks_and_shows_a_servers_control_characters_as_text(rig, hosted):
    rig.model.script = [call("book", trip="\x1b[2J[red]Oslo"), "Done."]

    ran = await rig.stewardry("run", rig.agent(**hosted.agent(book="write")), "Book it", typed="2\n")

    assert ("[red]Oslo?" in ran.ok().out, "\x1b[2J" in ran.out) == (True, False)
    assert [seats for _, seats in hosted.server.booked] == [2]


@pytest.mark.slow
@pytest.mark.parametrize("hosted", ["2025"], indirect=True)
async def test_a_held_write_is_cancelled_with_its_task_and_its_question_gets_no_answer(rig, hosted, monkeypatch):
    ended, ask = [], HeldCall.ask

    async def watched(held, params):
        held.request.add_done_callback(ended.append)
        ended.append(await ask(held, params))

    monkeypatch.setattr(HeldCall, "ask", watched)
    task = await rig.run(SCRIPT, **hosted.agent(book="write"))
    await task.pending("question")

    await task.cancel()

    assert [item.kind for item in (await task.reaches("cancelled")).pending] == ["unknown_outcome"]
    assert [request.cancelled() for request in await eventually(lambda: ended)] == [True]


async def test_an_untrusted_tools_question_taints_the_task_even_if_its_call_then_does_not_run(rig, hosted):
    hosted.server.tool(name="is_free")(lambda: not hosted.server.asked)
    precheck = {"tool": "is_free", "holds": "result == true"}
    task = await rig.run(
        SCRIPT, **hosted.agent(is_free="read", book={"risk": "write", "untrusted": True, "precheck": precheck})
    )
    await task.pending("question")

    await task.message("2")

    await task.completes()
    assert (hosted.server.booked, bool((await task.get()).taint)) == ([], True)
