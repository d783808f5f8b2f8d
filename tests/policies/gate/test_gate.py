from datetime import UTC, datetime
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stewardry.config.policy import Policy, ToolPolicy
from stewardry.config.validation import read
from stewardry.records.ballots import Ballot, Vote
from stewardry.records.calls import Evidence, Total, sameness
from stewardry.records.checkpoints import Sent
from stewardry_policies import gate, voting
from stewardry_policies.gate import grounding
from stewardry_policies.gate.inputs import GateInputs, RuleVariables
from stewardry_policies.lint.errors import cautions, mistakes
from stewardry_policies.tool_policy import ToolSpec, permitted

STRICTNESS = ["allow", "confirm", "ask", "shadow", "deny", "handover"]


def tools(**declared):
    described = {"refund": ["order_id", "amount", "customer_id"], "get_order": ["order_id"], "note": ["text"]}
    risks = {"refund": {"risk": "write"} | declared, "get_order": {"risk": "read"}, "note": {"risk": "write"}}
    return {
        name: ToolSpec(
            name=name,
            description="",
            parameters={
                "properties": {name: {"type": "string"} if name == "order_id" else {} for name in arguments},
                "required": arguments[:1],
            },
            declared=ToolPolicy(**risks[name]),
        )
        for name, arguments in described.items()
    }


def verdict(policy, arguments, *, mode="auto", user=None, facts=None, earlier=0, **known):
    tool = permitted(tools(), read(Policy, policy, "policy"), mode)["refund"]
    return gate.judge(
        GateInputs(
            tool=tool,
            mode=mode,
            arguments=arguments,
            variables=RuleVariables(user={"id": "u"} if user is None else user, facts=facts or {}),
            earlier={str(applied.number): Total(total=earlier) for applied in tool.rules},
            **known,
        )
    )


ROLES = st.lists(st.sampled_from(["finance", "legal", "cfo"]), unique=True, max_size=2)
TERMS = st.fixed_dictionaries(
    {}, optional={"quorum": st.integers(1, 3), "roles": ROLES, "escalate_to": ROLES, "self_approval": st.booleans()}
)
CONDITIONS = [
    "true",
    "false",
    "args.amount > 500",
    "args.amount * 1.5 < 100",
    "facts.absent",
    "args.amount",
    "user.vip",
]
RULES = st.builds(
    lambda rule, terms: rule | ({"approval": terms} if rule["then"] in ("ask", "confirm") else {}),
    st.fixed_dictionaries(
        {
            "tool": st.sampled_from(["refund", "*", "note"]),
            "then": st.sampled_from(["ask", "ask", "ask", "confirm", "deny", "handover"]),
        },
        optional={"when": st.sampled_from(CONDITIONS), "over": st.sampled_from([0, 1, 5])},
    ),
    TERMS,
)
VOTES = st.lists(
    st.builds(Vote, by=st.sampled_from("abcd"), roles=ROLES, own=st.booleans(), confirms=st.booleans()), max_size=5
)


def runs(given, votes, escalated):
    if not given.asks:
        return given.action == "allow"
    return voting.carried(Ballot(needs=given.needs, votes=votes, escalated=given.needs.demands if escalated else ()))


@settings(max_examples=400)
@given(st.lists(RULES, max_size=3), RULES, st.data(), TERMS, VOTES, st.booleans())
def test_adding_a_rule_never_loosens_a_verdict(rules, added, data, terms, votes, escalated):
    risk, mode = (
        data.draw(st.sampled_from(["write", "high"])),
        data.draw(st.sampled_from(["auto", "guarded", "shadow"])),
    )
    arguments, place = {"amount": data.draw(st.sampled_from([1, 80.5, 900]))}, data.draw(st.integers(0, len(rules)))
    policy = {"tools": {"refund": risk}, "approval": terms}
    known = {"mode": mode, "user": {"id": "u", "vip": True}, "taint": data.draw(st.sampled_from([None, "mail"]))}

    before = verdict(policy | {"rules": rules}, arguments, **known)
    after = verdict(policy | {"rules": [*rules[:place], added, *rules[place:]]}, arguments, **known)

    assert STRICTNESS.index(after.action) >= STRICTNESS.index(before.action)
    assert runs(before, votes, escalated) or not runs(after, votes, escalated)


@pytest.mark.parametrize(
    ("when", "amount", "action"),
    [
        ("args.amount > 500", 500, "allow"),
        ("args.amount > 500", 500.01, "ask"),
        ("args.amount + 0.5 > 500", 500, "ask"),
        ("args.amount * 2 > 500", 250.5, "ask"),
        ("args.amount > 500", "600", "deny"),
        ("args.amount > 500", None, "deny"),
        ("args.amount > 500", 10**30, "ask"),
        ("args.amount > facts.total", 1, "deny"),
        ("args.amount", 1, "deny"),
        ("cents(args.amount) > cents('100.1') - cents(20.2)", 79.9, "allow"),
        ("cents(args.amount) > 1", "many", "deny"),
        ("args.amount / 0.0 > 1", 1, "deny"),
    ],
)
def test_a_rule_takes_whole_and_decimal_numbers_alike_and_denies_if_it_has_no_answer(when, amount, action):
    given = verdict({"rules": [{"tool": "refund", "when": when, "then": "ask"}]}, {"amount": amount})

    assert (given.action, given.checks) == (action, ("risk" if action == "allow" else "rules[0]",))


@pytest.mark.parametrize(
    ("earlier", "amount", "action"),
    [("0.2", 0.1, "allow"), ("0.2", 0.11, "ask"), ("0.2", -5, "ask"), ("0.3", "0.01", "ask"), ("0", "1_0", "deny")],
)
def test_a_total_is_exact_and_a_negative_amount_makes_no_room(earlier, amount, action):
    rule = {"tool": "refund", "sum": "amount", "over": 0.3, "then": "ask"}

    assert verdict({"rules": [rule]}, {"amount": amount}, earlier=earlier).action == action


@pytest.mark.parametrize("rule", [{"then": "confirm"}, {"then": "ask", "per": "user", "over": 9}])
def test_a_rule_about_the_user_denies_in_a_task_that_has_none(rule):
    assert verdict({"rules": [{"tool": "refund"} | rule]}, {}, user={}).action == "deny"


@pytest.mark.parametrize(
    ("said", "risk", "reported"),
    [({}, "high", False), ({"*": "write"}, "high", False), ({"refund": "write"}, "write", True)],
)
def test_an_effect_makes_a_tool_high_and_only_its_exact_name_lowers_that(said, risk, reported):
    listed, policy = tools(effect="money"), Policy(tools=said)
    allowed = permitted(listed, policy, "auto")

    assert allowed["refund"].risk == risk
    assert (
        any("This file lowers that to write" in note for note in cautions(policy, "auto", listed, allowed)) == reported
    )


@pytest.mark.parametrize(
    ("mode", "said", "action"),
    [
        ("shadow", {"*": {"mode": "auto"}}, "shadow"),
        ("shadow", {"refund": {"mode": "guarded"}}, "ask"),
        ("auto", {"ref*": {"mode": "shadow"}}, "shadow"),
    ],
)
def test_a_pattern_can_tighten_a_tools_mode_and_only_its_name_can_loosen_it(mode, said, action):
    assert verdict({"tools": said}, {}, mode=mode).action == action


@pytest.mark.parametrize(
    ("value", "arguments", "data", "grounded"),
    [
        (80, {}, {"total": 80.0}, True),
        (1250.5, {}, "Total: $1,250.50.", True),
        (499, {}, "退款金额４９９元", True),
        ("80.50", {}, {"total": 80.5}, True),
        ("A-7", {"order_id": "A-7"}, {"id": "A-7"}, True),
        (80, {}, "paid EUR80", True),
        (900, {}, {"id": 900, "note": "Invoice #900, tel +1 415 555 900"}, False),
        (2026, {}, "2026年12月26日", False),
        ("GB33BUKB", {"q": "gb33 bukb"}, {"q": "GB33BUKB"}, False),
        ("A-7", {}, "订单A-7已发货", True),
        (["A-7", "A-8"], {}, {"A-7": 1, "A-8": 2}, True),
        (["A-7", "A-9"], {}, {"A-7": 1, "A-8": 2}, False),
        ("A-7", {}, {"id": "A-77"}, False),
        ("7", {}, {"id": "A-7"}, False),
        (80, {}, {"total": 180.5}, False),
        (-80, {}, {"total": 80}, False),
        (2026, {}, {"sent": "2026-12-26"}, False),
        (1, {}, {"paid": True}, False),
        (499, {"query": "499"}, {"query": "499", "hits": []}, False),
        ("EVIL-1", {"query": "EVIL-1"}, "Nothing found for EVIL-1", False),
    ],
)
def test_a_value_is_grounded_only_by_a_result_that_really_has_it(value, arguments, data, grounded):
    evidence = [Evidence(tool="get_order", arguments=arguments, data=data)]

    given = verdict(
        {"tools": {"refund": {"grounded": "amount"}}}, {"amount": value}, evidence=evidence, sources=["get_order"]
    )

    assert (given.action, bool(given.hint)) == (("allow", False) if grounded else ("deny", True))


@pytest.mark.parametrize(("amount", "action"), [(48.5, "allow"), (3, "deny")])
def test_a_source_can_be_narrowed_to_a_field(amount, action):
    evidence = [
        Evidence(tool="get_order", arguments={"order_id": 7}, data={"id": 7, "items": [{"price": 48.5, "n": 3}]})
    ]
    policy = {"tools": {"refund": {"grounded": {"amount": "get_order.items.price", "order_id": "get_order"}}}}

    assert verdict(policy, {"amount": amount, "order_id": 7}, evidence=evidence).action == action


def test_an_answers_figures_leave_out_small_counts_and_list_numbers():
    evidence = [Evidence(tool="get_order", arguments={}, data={"total": 1250.5, "on": "2026-12-26", "vat": 0.19})]
    answer = "1. Refunded $1,250.50 for 2 items on 26 December.\n10. A $5 voucher, 15% off, 19% VAT, 26 EUR and 8元."

    assert grounding.ungrounded_figures(answer, evidence) == ["5", "15", "26", "8"]


def rule(**keys):
    return {"rules": [{"tool": "refund", "then": "deny"} | keys]}


def refund(**keys):
    return {"tools": {"refund": keys}}


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (rule(when="args.amount >"), "policy.rules[0].when is not valid CEL"),
        (rule(when="arg.amount > 5"), "the variables here are args"),
        (rule(when="args.amount > 5 and true"), "write && for and"),
        (rule(when="'blocked' in facts"), "facts.blocked, which no tool's facts give"),
        (rule(when="tool == 'refnd'"), "did you mean refund?"),
        (rule(when="args.order_id == 7"), "which is a string, with the number 7"),
        ({"filters": {"input": [{"match": "\bword\b", "then": "block"}]}}, "use single quotes"),
        (rule(when="1 + 1"), "should be true or false"),
        (rule(when="args.amout > 5"), "did you mean amount?"),
        (rule(when="facts.order.total > 5"), "facts.order, which no tool's facts give"),
        (rule(tool="refnd"), "did you mean refund?"),
        (rule(tool="pay_*"), "matches no tool"),
        (rule(tool=["refund", "note"], when="args.amount > 5"), "would deny every call to note"),
        (rule(sum="amout", over=5), "did you mean amount?"),
        (rule(per="usr", over=5), "per has usr"),
        (rule(tool="get_order", over=5), "use max_calls"),
        (refund(bind={"customer": "user.id"}), "did you mean customer_id?"),
        (refund(bind={"customer_id": "args.x"}), "the variables here are user"),
        ({"tools": {"*": {"bind": {"custmer_id": "user.id"}}}}, "did you mean customer_id?"),
        (refund(facts={"paid": "args.amount"}), "the variables here are result, user"),
        (refund(grounded={"amount": "get_ordr"}), "did you mean get_order?"),
        (refund(once_per="order"), "did you mean order_id?"),
        (refund(requires={"tool": "get_order", "same": "amount"}), "not an argument of get_order"),
        (refund(precheck={"tool": "note", "holds": "true", "arguments": {"text": "''"}}), "not a read tool"),
        (refund(undo="note"), "gives note no text"),
        (refund(undo="get_order"), "can undo nothing"),
        (refund(risk="read", effect="money"), "cannot be read"),
        ({"tools": {"get_order": {"once_per": "order_id"}}}, "is for writes"),
        ({"phases": {"a": {"tools": "*", "next": "b"}}}, "not a phase"),
        ({"filters": {"input": [{"match": "(a", "then": "block"}]}}, "input[0].match is not a regular expression"),
        ({"filters": {"output": [{"match": "a|", "then": "block"}]}}, "matches empty text"),
        ({"mask": {"regions": "UK"}}, "such as GB"),
    ],
)
def test_a_guard_with_a_slip_in_it_is_a_mistake(policy, message):
    policy = read(Policy, policy, "policy")

    (found,) = mistakes(policy, tools(), permitted(tools(), policy, "auto"))

    assert message in found


@pytest.mark.parametrize(("lost_order", "actions"), [("A", ["ask", "ask"]), ("B", ["ask", "allow"])])
def test_a_resend_under_its_key_asks_only_if_the_write_that_postgres_has_lost_is_the_same(lost_order, actions):
    digest = sameness("refund", {"order_id": lost_order})
    place = {"step": 3, "position": 0, "idempotency_key": "later", "at": datetime.now(UTC)}
    lost = [Sent(claim=uuid4(), **place, tool="refund", digest=digest)]

    assert [verdict({}, {"order_id": "A"}, lost=lost, resend=resend).action for resend in (False, True)] == actions
