"""What the model is told of a call, and the terms that an agent file can put on a tool."""

import json
from datetime import datetime, timedelta

import pytest

from harness.rig import LOOK, NOTE, REFUND
from harness.tool_server import error
from stewardry import AgentFileError, Refused
from stewardry.records.calls import Result
from stewardry.records.versions import Tool
from stewardry.testing import ToolCall, call
from stewardry_activities.act.results import shaped


async def test_an_author_can_add_a_hint_and_the_datas_age(rig):
    tools = """
        from datetime import datetime, UTC

        @tool(risk="read")
        def stock():
            return ToolResult({"left": 3}, hint="Reserve before promising.", as_of=datetime(2030, 1, 2, tzinfo=UTC))
    """
    await (await rig.run([call("stock"), "Done."], python=tools)).completes()

    (result,) = rig.model.requests[1].results
    assert datetime.fromisoformat(result.pop("fetched_at")).tzinfo
    assert result == {
        "status": "ok",
        "data": {"left": 3},
        "suggestion": "Reserve before promising.",
        "as_of": "2030-01-02T00:00:00Z",
    }


async def test_the_agent_file_can_pick_fields_and_add_hints_ages_descriptions_and_examples(rig):
    order = {"id": "7", "card": "4111", "items": [{"price": 1, "cost": 0}], "meta": {"synced": "2030-01-02T00:00:00Z"}}
    rig.shop.on["get_order"] = lambda request: order if request.arguments["order_id"] == "7" else error("Not found.")
    terms = {
        "pick": ["id", "items.price"],
        "as_of": "meta.synced",
        "hint": "Check the items.",
        "error_hint": "Ask for the id.",
    }
    terms |= {"description": "Look an order up.", "examples": [{"order_id": "A-7"}]}
    script = [[LOOK, call("get_order", order_id="8"), call("find_refund")], "Done."]
    await (await rig.run(script, risks={"get_order": terms, "find_refund": {"age": "1h"}})).completes()

    found, missing, aged = rig.model.requests[1].results
    assert (found["data"], found["as_of"]) == ({"id": "7", "items": [{"price": 1}]}, "2030-01-02T00:00:00Z")
    assert (found["suggestion"], missing["suggestion"]) == ("Check the items.", "Ask for the id.")
    assert datetime.fromisoformat(aged["fetched_at"]) - datetime.fromisoformat(aged["as_of"]) == pytest.approx(
        timedelta(hours=1), abs=timedelta(seconds=1)
    )
    offered = rig.model.requests[0].tools
    assert (
        offered["get_order"]["description"]
        == 'Look an order up.\nRisk: read. It changes nothing.\nExample: {"order_id": "A-7"}'
    )
    assert "Risk: high. It changes something. A person approves" in offered["refund"]["description"]


async def test_an_example_that_is_not_a_valid_call_is_a_mistake(rig):
    with pytest.raises(AgentFileError, match=r"get_order.examples\[0\] is not a valid call"):
        await rig.worker(rig.agent(risks={"get_order": {"examples": [{"order": "7"}]}}))


async def test_check_flags_thin_and_nearly_identical_descriptions(rig):
    tools = '''
        @tool(risk="read")
        def get_order(): """Fetch the record with the given id from the database."""
        @tool(risk="read")
        def get_user(): """Fetch the record with a given id from the database."""
        @tool(risk="read")
        def find(): """Finds."""
        @tool(risk="read")
        def track(): """查询包裹的物流状态。"""
    '''

    notes = [
        line for line in (await rig.stewardry("check", rig.agent(python=tools))).ok().out.splitlines() if "Note" in line
    ]

    assert [note.split(" description")[0] for note in notes] == [
        "Note: find has a thin",
        "Note: get_order and get_user have nearly the same",
    ]


async def test_the_record_tells_a_tools_failure_from_the_models_misuse(rig):
    rig.shop.on["get_order"] = lambda request: error("Not found.")
    task = await rig.run([[call("get_ordr"), call("get_order"), LOOK], "Done."])
    await task.completes()

    faults = [(event.result.code, event.result.fault) for event in await task.events("result")]

    assert faults == [("unknown_tool", "model"), ("invalid_arguments", "model"), ("tool_error", "tool")]
    assert "did you mean get_order" in rig.model.requests[1].results[0]["suggestion"]


async def test_forgiven_arguments_are_what_the_approver_sees_and_key_order_and_big_integers_survive(rig):
    fenced = ToolCall("refund", '```json\n{"order_id": "007", "amount": " 12345678901234567890123 "}\n```')
    task = await rig.run([fenced, "Done."])

    approval = await task.pending("approval")
    await task.approve(approval.id)
    await task.completes()

    expected = [("order_id", "007"), ("amount", 12345678901234567890123)]
    assert list(approval.arguments.items()) == list(rig.shop.arguments("refund")[0].items()) == expected
    assert json.loads(rig.model.requests[1].messages[2]["tool_calls"][0]["function"]["arguments"])["order_id"] == "007"


async def test_a_tool_says_who_can_put_its_error_right(rig):
    tools = """
        TRIES = []

        @tool(risk="write")
        def pay():
            TRIES.append(1)
            raise ToolError("Busy.", then="retry") if len(TRIES) < 3 else ToolError("Account frozen.", then="handover")
    """
    task = await rig.run([call("pay"), "I could not pay."], python=tools)

    assert (await task.pending("handover")).reason == "The tool pay needs a person: Account frozen."
    await task.resume()

    await task.completes()
    assert [event.outcome for event in await task.events("write_settled")] == ["unsent", "unsent", "refused", "refused"]
    assert [result["message"] for result in rig.model.requests[1].results] == ["Account frozen."]


async def test_errors_that_the_model_cannot_correct_go_to_a_person(rig):
    rig.shop.on["get_order"] = lambda request: "found" if request.arguments["order_id"] == "2" else error("Not found.")
    task = await rig.run(lambda request: call("get_order", order_id=str(request.turn)), limits={"errors": 3})

    assert "errors limit" in (await task.pending("handover")).reason
    assert len(rig.model.requests) == 6


async def test_four_megabytes_are_stored_shown_cut_and_readable_in_pages_and_history_does_not_grow(rig):
    tools = "@tool(risk='read')\ndef dump(): return ''.join(f'{n:07} ' for n in range(500_000))"
    pages = [call("read_result", call_id="call_0_0", offset=offset) for offset in (20_000, "3999992")]
    task = await rig.run([call("dump"), [*pages, call("read_result", call_id="other")], "Done."], python=tools)
    await task.completes()

    first, middle, last, unknown = rig.model.requests[2].results
    assert first["data"].endswith("[cut: 3,980,000 more characters]")
    assert "read_result with call_id call_0_0 and offset 20000" in first["suggestion"]
    assert (middle["data"]["text"][:8], middle["data"]["next_offset"]) == ("0002500 ", 28_000)
    assert (last["data"]["text"], last["data"]["next_offset"], unknown["status"]) == ("0499999 ", None, "error")
    assert len((await rig.stewardry("show", task.id, "--result", "1.0")).json["data"]) == 4_000_000
    assert sum(event.ByteSize() for event in (await task.handle.fetch_history()).events) < 30_000


async def test_the_call_cap_counts_calls_that_ran_and_nobody_is_asked_about_one_past_it(rig):
    looks = [call("get_order"), *(call("get_order", order_id=name) for name in "abc")]
    task = await rig.run(
        [looks, REFUND, REFUND, "Done."],
        risks={"get_order": {"max_calls": 2}, "refund": {"risk": "high", "max_calls": 1}},
    )

    await task.approve((await task.pending("approval")).id)

    await task.completes()
    assert sorted(request.tool for request in rig.shop.received) == ["get_order", "get_order", "refund"]
    assert [result["status"] for result in rig.model.requests[-1].results] == [
        "error",
        "ok",
        "ok",
        "not_run",
        "ok",
        "not_run",
    ]


async def test_a_cached_read_is_reused_within_a_task_until_it_writes(rig):
    rig.shop.on["get_order"] = lambda request: f"read {len(rig.shop.requests('get_order'))}"
    task = await rig.run([LOOK, LOOK, NOTE, LOOK, "Done."], risks={"get_order": {"cache": "1h"}})
    await task.completes()
    await (await rig.start()).completes()

    first, again, _, fresh = rig.model.requests[4].results
    assert (again, fresh["data"]) == (first | {"cached": True}, "read 2")
    assert rig.model.requests[-1].results[0]["data"] == "read 3"


async def test_a_cached_read_goes_stale(rig):
    await (await rig.run([LOOK, LOOK, "Done."], risks={"get_order": {"cache": "1ms"}})).completes()

    assert len(rig.shop.received) == 2


async def test_a_slow_tool_runs_on_a_queue_of_its_own(rig):
    slow = f"{rig.settings.task_queue}-slow"
    rig.model.script = [lambda request: LOOK if request.goal == "slow" else NOTE, "Done."]
    path = rig.agent(risks={"get_order": {"task_queue": slow}})
    await rig.worker(path, queues=[rig.settings.task_queue])
    task = await rig.start("slow")
    await task.until(lambda task: task.step == 1)
    await (await rig.start("quick")).completes()
    assert rig.shop.requests("get_order") == []

    await rig.worker(path, queues=[slow])

    await task.completes()
    assert [each.task_queue.name == slow for each in await task.history("activity_task_scheduled")] == [
        False,
        True,
        False,
    ]


EXPORT = """
    CALLS = []

    @tool(risk="%s")
    def export():
        CALLS.append(1)
        return Pending(f"job {len(CALLS)}")
"""


@pytest.mark.parametrize("risk", ["read", "write"])
async def test_a_pending_call_waits_durably_for_its_callback_and_is_not_made_again(rig, risk):
    task = await rig.run([call("export"), "Done."], python=EXPORT % risk)
    callback = await task.pending("callback")
    assert (callback.note, (await task.get()).state, await rig.client.inbox()) == ("job 1", "waiting_input", [])
    await rig.stop_worker()
    await rig.worker(rig.folder)

    with pytest.raises(Refused, match="Nothing with the id"):
        await task.complete("another-key", result="forged")
    await task.complete(callback.id, result={"rows": 9})

    await task.completes()
    assert rig.model.requests[1].results[0]["data"] == {"rows": 9}
    assert len(await task.events("asked")) == 1
    assert (await rig.sql("select accepted ->> 'suggestion' from stewardry.calls"))[0][0] == "job 1"


async def test_a_callback_that_comes_before_the_tools_own_answer_counts_once(rig):
    async def calls_back_first(request):
        await rig.client.complete(request.meta["stewardry/task"], request.key, error="The card was declined.")
        with pytest.raises(Refused, match="already answered"):
            await rig.client.complete(request.meta["stewardry/task"], request.key, result="paid")
        return {"status": "pending"}

    rig.shop.on["add_note"] = calls_back_first
    task = await rig.run([NOTE, "Declined."], risks={"add_note": {"risk": "write", "completes_within": "1h"}})

    await task.completes()

    assert rig.model.requests[1].results == [
        {"status": "error", "code": "tool_error", "message": "The card was declined."}
    ]


async def test_a_callback_that_does_not_come_is_handed_over_and_its_write_is_not_forgotten(rig):
    task = await rig.run([call("export")], python=EXPORT % "write", risks={"export": {"completes_within": "200ms"}})

    assert "has not called back within 200ms" in (await task.pending("handover")).reason
    with pytest.raises(Refused, match="outcome is unknown"):
        await task.finish()
    await task.cancel()

    await task.reaches("cancelled")
    assert [entry.item.kind for entry in await rig.client.inbox()] == ["unknown_outcome"]


async def test_compute_is_off_unless_listed_and_has_no_files_no_network_and_caps(rig):
    secret = rig.folder / "secret"
    secret.write_text("very-secret")
    programs = [
        "print('sum')\nsum(n * n for n in range(4))",
        f"open({str(secret)!r}).read()",
        f"from pathlib import Path\nPath({str(secret)!r}).read_text()",
        "import os\nos.environ['PATH']",
        f"import socket\nsocket.create_connection(('127.0.0.1', {rig.shop.port}))",
        "'x' * 10**9",
        "while True: pass",
    ]
    script = [[call("compute", code=code) for code in programs], "Done."]
    task = await rig.run(script, tools=[{"builtin": "compute"}], policy={"tools": {"compute": {"timeout": "4s"}}})
    await task.completes()

    worked, *stopped = rig.model.requests[1].results
    assert worked["data"] == {"value": 14, "printed": "sum\n"}
    assert [result["code"] for result in stopped] == ["program_failed"] * 6
    assert ("MemoryError" in stopped[4]["message"], "TimeoutError" in stopped[5]["message"]) == (True, True)


@pytest.mark.parametrize("said", [{"result": "paid"}, {"error": "Declined."}], ids=["completed", "failed"])
async def test_a_callback_settles_a_write_whose_own_answer_was_lost(rig, said):
    rig.shop.on["add_note"] = lambda request: 1 / 0
    task = await rig.run([NOTE, "Done."])

    await task.complete((await task.pending("unknown_outcome")).idempotency_key, **said)

    await task.completes()
    (result,) = rig.model.requests[1].results
    assert ([result.get("data") or result["message"]], len(rig.shop.received)) == (list(said.values()), 1)
    assert (await rig.sql("select outcome from stewardry.writes"))[0][0] == (
        "landed" if "result" in said else "refused"
    )


async def test_a_tool_whose_schema_is_broken_is_at_fault_and_no_reply_is_bought_again(rig):
    rig.shop.schemas["get_order"] = {"type": "object", "properties": {"a": {"properties": {}, "required": True}}}
    task = await rig.run([call("get_order", a={"b": None}), "Done."])

    await task.completes()

    assert ((await task.events("result"))[0].result.fault, len(rig.model.requests)) == ("tool", 2)


async def test_an_approvers_edit_is_still_told_when_the_result_is_cut(rig):
    rig.shop.on["refund"] = lambda request: "x" * 50_000
    task = await rig.run([REFUND, "Done."], context={"tokens": 1500})

    await task.approve((await task.pending("approval")).id, arguments={"order_id": "7", "amount": 5})

    await task.completes()
    assert "The approver changed the arguments" in rig.model.requests[1].results[0]["cut"]


async def test_slips_in_a_tool_or_its_terms_do_not_pass_for_success(rig):
    tools = """
        @tool(risk="read")
        def returns_its_error(): return ToolError("No.")

        @tool(risk="read")
        def look(): return [{"a": 1}]
    """
    script = [[call("returns_its_error"), call("look")], "Done."]
    await (await rig.run(script, python=tools, risks={"look": {"pick": ["data.a"]}})).completes()

    returned, picked = rig.model.requests[1].results
    assert (returned["status"], "none of it is in the fields" in picked["message"]) == ("error", True)


@pytest.mark.parametrize(
    ("result", "kept"),
    [
        (Result(status="ok", data="Ann, 1 Elm St"), None),
        (Result(status="ok", data=[["c1", "1 Elm St"]]), [[None, None]]),
        (Result(status="ok", data={"id": 1, "owner": "Ann, 1 Elm St"}), {"id": 1, "owner": None}),
        (Result(status="ok", data={"id": 1, "street": "1 Elm St"}).shortened(25), None),
        (Result(status="error", data={"id": 1, "street": "1 Elm St"}), {"id": 1}),
    ],
    ids=["text", "tuples", "text on the path", "cut", "an error's data"],
)
def test_pick_lets_nothing_through_but_its_fields(result, kept):
    tool = Tool(name="look", description="", parameters={}, risk="read", pick=["id", "owner.name"])

    assert shaped(tool, result).data == kept
