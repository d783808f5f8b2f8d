from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stewardry.config.policy import Policy, ToolPolicy
from stewardry_policies import gate
from stewardry_policies.lint.errors import mistakes
from stewardry_policies.tool_policy import ToolSpec, permit

RISKS = ["read", "write", "high"]


def listed(name="get_money", **declared):
    return ToolSpec(
        name=name, description="", parameters={"properties": {"request_id": {}}}, declared=ToolPolicy(**declared)
    )


def test_a_tool_that_nothing_gives_a_risk_is_denied():
    assert permit(listed(), Policy(tools={"other": "read", "get_*": {"timeout": "1s"}})) is None


def test_an_exact_name_wins_over_a_pattern_and_the_decorator():
    assert permit(listed(risk="high"), Policy(tools={"get_money": "read", "get_*": "high"})).risk == "read"


@given(st.sampled_from(RISKS), st.dictionaries(st.sampled_from(["*", "get_*", "*money", "x*"]), st.sampled_from(RISKS)))
def test_no_pattern_lowers_a_risk(declared, patterns):
    assert RISKS.index(permit(listed(risk=declared), Policy(tools=patterns)).risk) >= RISKS.index(declared)


def test_terms_that_are_left_out_fall_to_the_pattern_the_decorator_and_the_policys_defaults():
    tools = {"get_*": {"timeout": "1s"}, "get_money": {"approval": {"expires": "1h"}}}

    tool = permit(listed(risk="high", recovery="key"), Policy(tools=tools, approval={"on_reject": "pause"}))

    assert (tool.recovery, tool.timeout) == ("key", timedelta(seconds=1))
    assert (tool.approval.expires, tool.approval.on_reject) == (timedelta(hours=1), "pause")


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ({"refund": {"impact": "Pays {request}"}}, "impact has {request}, which is not an argument"),
        ({"refnd": "high"}, "policy.tools.refnd matches no tool; did you mean refund?"),
        ({"refund": {"risk": "high", "recovery": {"check": "refund"}}}, "names refund, which is not a read tool"),
        ({"refund": {"risk": "high", "impact": {"tool": "gone"}}}, "impact.tool names gone"),
        ({"refund": {"risk": "high", "key_argument": "request"}}, "did you mean request_id?"),
    ],
)
def test_a_policy_that_names_what_is_not_there_is_a_mistake(tools, message):
    policy, refund = Policy(tools=tools), listed("refund", risk="write")

    (found,) = mistakes(policy, {"refund": refund}, {"refund": permit(refund, policy)})

    assert message in found


@given(st.sampled_from(["auto", "guarded", "shadow"]), st.booleans(), st.sampled_from(["final", None]))
def test_nothing_lets_a_high_risk_call_run_unasked(mode, repeatable, errors):
    tool = permit(listed(risk="high", errors=errors, repeatable=repeatable), Policy())

    assert gate.judge(gate.GateInputs(tool=tool, mode=mode)).action in ("ask", "shadow")


@pytest.mark.parametrize(
    ("open_world", "tools", "terms"),
    [
        (True, {}, (False, True, True)),
        (True, {"*": {"untrusted": False}}, (False, False, True)),
        (True, {"get_money": {"sealed": "text"}}, (["text"], False, True)),
        (False, {"*": {"sealed": "body"}, "get_money": {"sealed": "text"}}, (["body", "text"], False, False)),
        (False, {"*": {"sealed": "body"}, "get_*": {"sealed": False}}, (["body"], False, False)),
        (False, {"*": {"untrusted": True}, "get_money": {"sealed": "text"}}, (["text"], True, False)),
        (False, {"*": {"untrusted": True}, "get_money": {"sealed": True}}, (True, False, False)),
    ],
)
def test_how_a_servers_claim_sealed_and_untrusted_combine(open_world, tools, terms):
    tool = permit(replace(listed(risk="read"), open_world=open_world), Policy(tools=tools))
    assert (tool.sealed, tool.untrusted, tool.sends) == terms


@pytest.mark.parametrize(("sealed", "cause"), [([], "should be true, or"), ("a, b", "write a list"), ("a[0]", "dots")])
def test_a_mistake_in_sealed_is_named(sealed, cause):
    with pytest.raises(ValueError, match=cause):
        ToolPolicy(sealed=sealed)
