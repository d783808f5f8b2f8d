"""A session as the tools for past tasks read it. It has calls, and no model's replies."""

import json

import pytest

from harness.gateway import ORDER, Caller, serve
from stewardry import InvalidInput
from stewardry_evals.exchange.jsonl import exported
from stewardry_evals.history.case_from_task import case_from
from stewardry_evals.history.forks import fork


async def test_a_session_is_exported_with_its_calls_and_what_needs_a_model_says_so(rig):
    await serve(rig)
    task = await rig.client.get((await Caller(rig)("get_order", ORDER)).task)
    (trajectory,) = [each async for each in rig.client.archive.read([task.key])]

    _, called, returned = exported(trajectory)["messages"]

    assert [call["function"]["name"] for call in called["tool_calls"]] == ["get_order"]
    assert json.loads(returned["content"]) == {"id": "7", "total": 80}
    with pytest.raises(InvalidInput, match="asks no model"):
        case_from(trajectory)
    for asking in (rig.client.prompt(task.id, 1), fork(rig.client, [trajectory], rig.agent())):
        with pytest.raises(InvalidInput, match="asks no model"):
            await asking
