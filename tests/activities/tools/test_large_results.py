import asyncio
import json
import sys
from functools import partial

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import types

from harness.apis import one_operation
from harness.polling import eventually
from harness.rig import LOOK, NOTE
from harness.tool_server import error
from stewardry.records import large_values
from stewardry.records.values import clean
from stewardry.store import steps
from stewardry.testing import call
from stewardry_activities.tools import large_results
from stewardry_activities.tools.call_timer import CallTimer
from stewardry_activities.tools.files import Files
from stewardry_activities.tools.mcp import large_messages
from stewardry_activities.tools.python.results import as_data

ROWS = [{"sku": f"K{n:05}", "name": "茶壶 " * 10} for n in range(5000)]
JSON = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text('aé"\n'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('aé"'), inner),
)
# It writes the id last, as the TypeScript SDK does.
OVER_STDIO = """
import json, sys
rows = [{"sku": f"K{n:05}", "name": "茶壶 " * 10} for n in range(5000)]
for request in map(json.loads, sys.stdin):
    about = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    about["serverInfo"] = {"name": "rows", "version": "1"}
    tools = {"tools": [{"name": "get_order", "description": "x" * 300_000, "inputSchema": {"type": "object"}}]}
    blocks = [{"type": "text", "text": json.dumps(row)} for row in rows]
    results = {"initialize": about, "tools/list": tools}
    results["tools/call"] = {"content": blocks, "structuredContent": {"result": rows}}
    if "id" in request:
        answer = {"result": results[request["method"]], "jsonrpc": "2.0", "id": request["id"]}
        sys.stdout.buffer.write(json.dumps(answer, ensure_ascii=False).encode() + b"\\n")
        sys.stdout.flush()
"""


@given(JSON)
def test_the_pieces_of_a_value_are_its_json(value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large_values, "LARGE", 30)
        patch.setattr(large_values, "_AT_ONCE", 2)

        assert "".join(large_values.pieces(value, clean)) == json.dumps(value, ensure_ascii=False)


def test_what_lies_past_the_limit_is_never_converted():
    text = large_values.within({"rows": [*ROWS, object()]}, 1000, partial(as_data, files=Files()))

    assert text == json.dumps({"rows": ROWS}, ensure_ascii=False)[:1000] + large_values.past(1000)


def test_a_result_of_too_many_small_values_is_kept_as_text():
    assert isinstance(large_values.within([{}] * 1_300_000, 16_000_000, lambda part, depth: part), str)


async def test_reads_take_turns_and_the_wait_does_not_count_against_their_timeout():
    order = []

    async def parse(name):
        await large_results.take_turn()
        order.append(name)
        await asyncio.sleep(0.03)
        order.append(name)

    async def read(name):
        async with large_results.holding_turn() as turn:
            await CallTimer(0.01).run(parse(name))
        return turn

    _, second = await asyncio.gather(read("a"), read("b"))

    assert (order, second.waited_ms > 0) == ([*"aabb"], True)


async def test_a_large_response_of_an_api_keeps_its_form_and_its_digits(tmp_path):
    api = one_operation(tmp_path)
    text = f'{{"rate": 1.234567890123456789, "rows": {json.dumps(ROWS)}}}'
    api.answers.append(httpx2.Response(200, text=text, headers={"content-type": "application/json"}))

    assert (await api.call({})).result.data == {"rate": "1.234567890123456789", "rows": ROWS}


async def test_large_results_stay_in_postgres_until_the_prompt_takes_each_and_can_be_paged(rig):
    warning = types.TextContent(text="Do not ship.")
    copy = types.TextContent(text=json.dumps({"rows": ROWS}))
    rig.shop.on["get_order"] = lambda _: types.CallToolResult(
        content=[copy, warning], structured_content={"rows": ROWS}
    )
    last = call("read_result", call_id="call_0_1", item=4999)
    task = await rig.run(
        [[LOOK, call("get_order", order_id="8"), call("refund", order_id="7", amount=80)], last, "Done."]
    )
    approval = await task.pending("approval")

    async def both_read():
        return len(await task.events("result")) == 2

    await eventually(both_read)
    latest = await rig.client._database.read(steps.latest, (await task.get()).key)
    assert (latest.large, [call.result.data for call in latest.calls[:2]]) == (["call_0_0", "call_0_1"], [None, None])
    await task.approve(approval.id)

    await task.completes()
    first, second, _, paged = rig.model.requests[-1].results
    assert first["data"] == second["data"] == {"rows": ROWS[:5], "text": "Do not ship."}
    assert paged["data"]["items"] == ROWS[-1:]


async def test_a_large_result_over_stdio_is_read_and_a_long_list_of_tools_is_left_alone(rig):
    (rig.folder / "server.py").write_text(OVER_STDIO)
    source, terms = {"mcp": {"command": [sys.executable, "server.py"]}}, {"risk": "read", "description": "Look."}

    await (await rig.run([LOOK, "Done."], tools=[source], policy={"tools": {"get_order": terms}})).completes()

    assert rig.model.requests[-1].results[0]["data"] == ROWS[:5]


@pytest.mark.parametrize("limit", [large_messages.MAX_MESSAGE, 280_000], ids=["parsed", "too large to parse"])
async def test_a_large_error_from_a_write_is_never_taken_for_a_success(rig, monkeypatch, limit):
    monkeypatch.setattr("stewardry_activities.tools.mcp.results.MAX_MESSAGE", limit)
    rig.shop.on["add_note"] = lambda _: error("trace " * 50_000)

    task = await rig.run([NOTE, "Done."])

    await task.until(lambda task: task.closed or task.pending)
    assert [event.outcome for event in await task.events("write_settled")] == ["reported"]
