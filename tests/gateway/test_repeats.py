"""Which calls to a gateway are the same call, and which keys a gateway's file may have."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from harness.tool_server import schema
from stewardry import Agent, AgentFileError
from stewardry.records.calls import Result
from stewardry.records.gateway import StoredCall
from stewardry.records.gateway_repeats import digests, joins
from stewardry.records.versions import Tool

NOW = datetime(2030, 1, 31, tzinfo=UTC)
DEPLOY = Tool(
    name="deploy",
    description="",
    risk="write",
    null_defaults=True,
    parameters=schema(version="string", count={"type": "integer", "default": 1}, note={"default": None}),
)


def same(one, other, user=None, tool=DEPLOY):
    pairs = zip(digests("deploy", one, tool, {}), digests("deploy", other, tool, user or {}), strict=True)
    return any(ours == theirs for ours, theirs in pairs)


@pytest.mark.parametrize("other", [{"count": 1}, {"count": 1.0}, {"count": "1"}, {"reason_for_approver": "Why not"}])
def test_spelling_defaults_and_the_reason_make_no_other_call(other):
    assert same({"version": "1.1"}, {"version": "1.1"} | other)


@pytest.mark.parametrize("other", [{"version": "1.10"}, {"version": " 1.1"}, {"count": 2}, {"note": None}])
def test_any_value_that_the_tool_would_see_makes_another_call(other):
    assert not same({"version": "1.1"}, {"version": "1.1"} | other)


@pytest.mark.parametrize(("bind", "is_same"), [("user.id", True), ("user.account", False), ("user", False)])
def test_a_users_other_attributes_make_another_call_only_if_they_are_bound(bind, is_same):
    assert same({}, {}, {"account": "B"}, DEPLOY.model_copy(update={"bind": {"payer": bind}})) is is_same


@pytest.mark.parametrize(("rest", "is_same"), [({}, True), ({"additionalProperties": True}, False)])
def test_an_argument_that_the_schema_does_not_mention_makes_no_other_call(rest, is_same):
    tool = DEPLOY.model_copy(update={"parameters": {"properties": {"version": {}}} | rest})
    assert same({"version": "1"}, {"version": "1", "reason": "A retry"}, tool=tool) is is_same


def stored(age="1m", delivered=None, over=True, **fields):
    ago = {"1m": timedelta(minutes=1), "1h": timedelta(hours=1), "2d": timedelta(days=2), "40d": timedelta(days=40)}
    known = {"id": "call_1", "number": 1, "tool": "deploy", "digests": ("a", "b"), "writes": True, "step": 1}
    known["session"] = "s"
    known |= {"task": uuid4(), "task_id": "s", "state": "waiting_input", "now": NOW, "created_at": NOW - ago[age]}
    known |= {"delivered_at": delivered and NOW - ago[delivered], "answer": Result(status="ok") if over else None}
    known |= dict.fromkeys(["held", "withdrawn", "asked", "rejected_by_staff", "written_since"], False)
    return StoredCall(**known | dict.fromkeys(["reason", "updated_at", "ended", "sent"]) | fields)


@pytest.mark.parametrize(
    ("earlier", "joined"),
    [
        (stored("40d", over=False), True),
        (stored(delivered="1h", sent="landed"), True),
        (stored(delivered="1h", sent="unknown"), True),
        (stored(delivered="1m", sent="reported"), True),
        (stored(delivered="1h", sent="reported"), False),
        (stored("2d", delivered="2d", sent="landed"), False),
        (stored("2d", sent="landed"), True),
        (stored("40d", sent="landed"), False),
        (stored(delivered="1h", rejected_by_staff=True), True),
        (stored(held=True), True),
        (stored(held=True, delivered="1m"), False),
        (stored(), False),
        (stored(over=False, held=True, state="cancelled", step=None), False),
        (stored(over=False, delivered="1h", task=None), True),
    ],
)
def test_a_write_is_joined_while_it_may_have_landed_or_its_result_is_owed(earlier, joined):
    assert joins(earlier, repeatable=False) is joined


@pytest.mark.parametrize(("delivered", "joined"), [(None, True), ("1m", False)])
def test_a_repeatable_write_is_joined_only_until_its_caller_has_the_result(delivered, joined):
    assert joins(stored(delivered=delivered, sent="landed"), repeatable=True) is joined


@pytest.mark.parametrize(
    ("earlier", "joined"),
    [
        ({"over": False}, False),
        ({"held": True}, True),
        ({"held": True, "delivered": "1m"}, False),
        ({"held": True, "age": "1h"}, False),
        ({"held": True, "age": "1h", "over": False}, True),
        ({"held": True, "over": False, "written_since": True}, False),
        ({"held": True, "age": "2d", "written_since": True, "asked": True}, True),
    ],
)
def test_a_read_is_joined_only_if_it_was_pending_and_cannot_be_stale(earlier, joined):
    assert joins(stored(writes=False, **earlier), repeatable=False) is joined


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"model": "gpt-5", "instructions": "Hello."}, "instructions, model"),
        ({"limits": {"steps": 5, "outage": "1m"}}, "limits.steps"),
        ({"policy": {"filters": {"output": [{"match": "a", "then": "block"}]}}}, "policy.filters.output"),
        ({"tools": [{"builtin": "wait"}]}, "tools[0].builtin"),
    ],
)
def test_a_gateway_refuses_the_keys_that_only_a_model_could_use(keys, named):
    with pytest.raises(AgentFileError) as refusal:
        Agent(name="shop", gateway=True, **keys)
    assert str(refusal.value).endswith(f"is a gateway, which has no model of its own; remove {named}")
