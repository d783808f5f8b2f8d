"""CEL as policy runs it: exact numbers, no answer for unlike types, and otherwise the standard."""

import operator
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_strings
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from stewardry.config.policy import Lift, Rule
from stewardry.config.triggers import Trigger
from stewardry.errors import InvalidInput
from stewardry.records.calls import Call, Verdict
from stewardry.records.values import clean, exact_decimal
from stewardry.records.versions import Tool, ToolRule
from stewardry_evals.grading.matching import matches
from stewardry_evals.sets.schema import Pattern
from stewardry_policies import facts, triggers
from stewardry_policies.cel import expressions
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate import access, rules
from stewardry_policies.gate.inputs import GateInputs, RuleVariables


class Line(BaseModel):
    price: Decimal
    fee: Decimal = Decimal("0.50")


class Refund(BaseModel):
    order: int | str
    amount: Decimal | None
    lines: list[Line]
    private: bool = False


TOOL = Tool(name="refund", description="", parameters=Refund.model_json_schema(), risk="write")


def verdicts(when, arguments, known=None):
    tool = TOOL.model_copy(
        update={"rules": [ToolRule(number=0, rule=Rule(tool="refund", when=when, then="ask"), approval={})]}
    )
    return list(
        rules.check(GateInputs(tool=tool, mode="auto", arguments=arguments, variables=RuleVariables(facts=known or {})))
    )


def action(when, arguments, known=None):
    return next((verdict.action for verdict in verdicts(when, arguments, known)), "allow")


@pytest.mark.parametrize(
    ("when", "order", "blocked"),
    [
        ("args.order in facts.blocked", "7", [7]),
        ("args.order in facts.blocked", 7, ["7"]),
        ("args.order in facts.blocked", "7", ["8", 7]),
        ("args.order in facts.blocked", 7, {"7": "fraud"}),
        ("args.order in facts.blocked", 1, [True]),
        ("args.order in facts.blocked", "7", [{"id": "7"}]),
        ("!(args.order in facts.blocked)", "7", [7]),
        ("args.order in {7: 'fraud'}", "7", None),
        ("[args.order] in facts.blocked", "7", [[7]]),
        ("args.order == facts.blocked", "7", 7),
        ("args.order != facts.blocked", "7", 7),
        ("facts.blocked == true", "7", "true"),
        ("{'id': args.order} == facts.blocked", "7", {"id": 7}),
        ("facts.blocked.exists(each, each.id == args.order)", "7", [{"id": 7}]),
        ("facts.blocked.all(each, each != args.order)", "7", [7]),
        ("facts.blocked.exists_one(each, each == args.order)", "7", [7]),
        ("size(facts.blocked.filter(each, each == args.order)) > 0", "7", [7]),
        ("args.order in facts.blocked.map(each, each.id)", "7", [{"id": 7}]),
        ("args.order == facts.blocked ? true : false", "7", 7),
        ("facts.blocked == timestamp('2026-01-01T00:00:00Z')", "7", "2026-01-01T00:00:00Z"),
    ],
)
def test_a_rule_that_compares_unlike_types_denies(when, order, blocked):
    (verdict,) = verdicts(when, {"order": order}, {"blocked": blocked})

    assert (verdict.action, "since it compares" in verdict.rule) == ("deny", True)


def test_the_denial_names_both_types():
    (verdict,) = verdicts("args.order in facts.blocked", {"order": "7"}, {"blocked": [7]})

    assert verdict.rule == "policy.rules[0] cannot be evaluated, since it compares a string with a number"


@pytest.mark.parametrize(
    ("source", "value", "held"),
    [
        ("result == null", "7", False),
        ("result != null", [7], True),
        ("result == null", None, True),
        ("result == 7", None, False),
        ("result in [7]", None, False),
        ("'7' in result", ["8", None], False),
        ("'7' in result", [7, "7"], True),
        ("'7' in result", [], False),
        ("7 in result", [7.0], True),
        ("string(result) in ['7']", 7.0, True),
        ("type(result) == int && result == 7", "7", False),
        ("result == 7 || true", "7", True),
    ],
)
def test_what_has_an_answer_whatever_the_types_gets_it(source, value, held):
    assert expressions.holds(source, {"result": value}) is held


@pytest.mark.parametrize(
    "source",
    [
        "100.1 - 20.2 == 79.9",
        "0.1 + 0.2 + 0.3 == 0.6",
        "result.odd / 2 == 50.5",
        "result.odd / 3 * 3 == 101",
        "result.odd * 1.1 == 111.1",
        "result.price % 0.01 == 0",
        "-result.price == 0 - 1.15",
        "int(result.price * 100) == 115",
        "string(0.1 + 0.2) == '0.3'",
        "double('100.10') - double('20.20') == 79.9",
        "1.234567890123456789 > 1.234567890123456788",
        "'é😀' != '' && - 1.234567890123456789 < -1.234567890123456788",
        "result.long > 1.2345678901234567 && result.long * 2 == 2.469135780246913578",
        "result.huge + 1 > result.huge",
        "cents('100.10') - cents(20.2) == 7990",
    ],
)
def test_arithmetic_is_exact(source):
    result = clean({"odd": 101, "price": 1.15, "long": Decimal("1.234567890123456789"), "huge": 10**30})

    assert expressions.holds(source, {"result": result})


OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
ORDERS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">": operator.gt}
AMOUNTS = st.sampled_from([0, 1, 2, 2, 18]).flatmap(lambda places: st.decimals(-(10**6), 10**6, places=places))
FORMULAS = st.recursive(
    st.tuples(st.sampled_from(["argument", "result", "literal"]), AMOUNTS),
    lambda inner: st.tuples(st.sampled_from(list(OPERATORS)), inner, inner),
    max_leaves=6,
)


def written(formula, stored):
    """A formula as CEL, with its value. Each number is put where it says, in the form in which it would be stored."""
    match formula:
        case "argument", number:
            stored["lines"].append({"price": exact_decimal(number)})
            return f"args.lines[{len(stored['lines']) - 1}].price", Fraction(number)
        case "result", number:
            stored["result"].append(clean(number))
            return f"result[{len(stored['result']) - 1}]", Fraction(number)
        case "literal", number:
            return f"dyn({number:f})", Fraction(number)
    (left, x), (right, y) = written(formula[1], stored), written(formula[2], stored)
    undefined = x is None or y is None or (formula[0] == "/" and y == 0)
    return f"({left} {formula[0]} {right})", None if undefined else OPERATORS[formula[0]](x, y)


@seed(7)
@settings(max_examples=300)
@given(FORMULAS, st.sampled_from(list(ORDERS)), st.sampled_from([-1, 0, 1]))
def test_any_formula_compares_as_it_does_in_fractions(formula, order, off):
    stored = {"lines": [], "result": []}
    source, exact = written(formula, stored)
    near = (exact or 0) + Fraction(off, 10**40)
    variables = {
        "args": expressions.arguments(TOOL, {"lines": stored["lines"]}),
        "result": stored["result"],
        "facts": {"over": near.numerator, "under": near.denominator},
    }
    source += f" {order} facts.over / facts.under"

    if exact is None:
        with pytest.raises(Unevaluable, match="divides by zero"):
            expressions.holds(source, variables)
    else:
        assert expressions.holds(source, variables) is ORDERS[order](exact, near)


def test_refunding_all_that_is_left_is_not_more_than_is_left():
    when = "args.amount > facts.total - facts.refunded"

    assert action(when, {"amount": 79.9}, {"total": 100.1, "refunded": 20.2}) == "allow"


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        ("args.amount == 80.1", {"amount": "80.10"}),
        ("args.amount == 100", {"amount": "1E+2"}),
        ("args.amount > 1.2345678901234567", {"amount": "1.234567890123456789"}),
        ("args.lines[0].price + args.lines[0].fee == 80.6", {"lines": [{"price": "80.10"}]}),
        ("args.order == '007'", {"order": "007"}),
        ("!args.private", {}),
    ],
)
def test_a_rule_sees_decimal_arguments_as_numbers_and_the_defaults_that_will_apply(when, arguments):
    assert action(when, arguments) == "ask"


@pytest.mark.parametrize("given", ["7", "007", "1.10", "1e3", "+7"])
def test_text_for_an_argument_that_may_also_be_a_number_is_the_same_text_to_a_rule(given):
    assert action("string(args.amount) in facts.blocked", {"amount": given}, {"blocked": [given]}) == "ask"


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("args.amount", "80.10"),
        ("args.amount - 0.2", 79.9),
        ("args.amount * 10", 801),
        ("args.amount + 0.000000000000000001", "80.100000000000000001"),
        ("args.amount / 7", 801 / 70),
        ("{'due': [double('80.10')]}", {"due": [80.1]}),
    ],
)
def test_a_computed_argument_keeps_every_digit_that_it_can(source, value):
    assert expressions.value(source, {"args": expressions.arguments(TOOL, {"amount": "80.10"})}) == value


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("result[0] > result[1]", ["100.00", "90.00"]),
        ("double(result) > 500.0", "NaN"),
        ("double(result) > 500.0", "1e999999999"),
        ("result.all(x, x == 0)", [0] * 10_001),
        ("'a'.matches(result)", "("),
        ("'%f'.format([result * 1.5]) == ''", 10**400 + 1),
        ("{result: 1, 'a': 2} == {}", "a"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_what_would_be_a_guess_or_too_much_work_has_no_value(source, value):
    with pytest.raises(Unevaluable):
        expressions.holds(source, {"result": value})


NOW = datetime(2026, 3, 29, 0, 30, tzinfo=UTC)
ORDER = {"id": "A-7", "n": 3, "note": None, "tags": ["vip", "é😀"], "lines": [{"n": 1}, {}, {"n": 4}], "by": {"a": 1}}


@pytest.mark.parametrize(
    "source",
    [
        "[result.id.startsWith('A'), result.id.matches('^A-\\\\d$'), matches(result.id, 'B'), result.id < 'B']",
        "result.id.lowerAscii().split('-').join('+') + strings.quote(result.tags[1]) + ''",
        "'%s has %d at %.2f'.format([result.id, result.n, 1.5])",
        "result.id.substring(size(result.id) - 1)",
        "[size(result.tags[1]), result.by.size(), size(b'ab' + b'c'), int('-7'), int(-1.9), -7 % 2, 7 % -2, 0, 2u]",
        "[has(result.note), has(result.absent), 'a' in result.by, 'b' in result.by, result['id'], null, false]",
        "[type(result.n) == int, type(result.tags) == list, type(result.by) == map, type(now) == type(now)]",
        "[type(result.note) == null_type, type(1.5) == double, type(result.id) != string, false < true]",
        "[string(1.5), string(result.n), string(true), string(b'a'), string(now), bool('true')]",
        "[now.getHours('Europe/Berlin'), now.getDayOfWeek(), int(now), (now - duration('1h')).getDate()]",
        "now - timestamp('2026-03-01T00:00:00+02:00') > duration('672h')",
        "string(duration('90m') + duration('1s'))",
        "result.lines.exists(line, line.n > 3)",
        "result.lines.exists(line, line.n > 4)",
        "result.lines.all(line, line.n < 4)",
        "result.lines.all(line, line.n < 5)",
        "result.lines.exists_one(line, line.n == 1)",
        "result.lines.map(line, has(line.n), line.n * 2) + [0]",
        "result.lines.filter(line, line.n > 1)",
        "result.by.map(key, result.tags.map(result, key + result))",
        "[result.absent || true, false && result.absent, result.absent && false, result.n > 1 ? 'a' : result.absent]",
        "result.absent || false",
        "result.n && true",
        "!result.n",
        "result.tags[2]",
        "result.tags[-1]",
        "result.id.length",
        "has(result.id.length)",
        "result.note < 1",
        "result.n + result.id",
        "result.n.startsWith('a')",
        "result.id.all(letter, true)",
        "{'a': [1, {'b': 2.5}], 'c': {1: true}[1]} == {'c': true, 'a': [1, {'b': 2.5}]}",
    ],
)
def test_all_else_is_as_in_the_cel_library(source):
    types, variables = {"result": cel.Type.DYN, "now": cel.Type.TIMESTAMP}, {"result": ORDER, "now": NOW}
    standard = cel.NewEnv(variables=types, extensions=[ext_strings.ExtStrings()]).compile(source).eval(data=variables)

    if standard.type() == cel.Type.ERROR:
        with pytest.raises(Unevaluable):
            expressions.value(source, variables)
    else:
        assert expressions.value(source, variables) == standard.plain_value()


def lifted(value, result):
    call = Call(
        step=1, position=0, id="", tool="get", arguments={}, writes=False, verdict=Verdict(action="allow", rule="")
    )
    (fact,) = facts.lift({"blocked": Lift(value=value)}, call, result, {})
    return {} if fact.value is None else {"blocked": fact.value}


@pytest.mark.parametrize(
    ("value", "result", "expected"),
    [
        ("result.id in result.blocked", {"id": "7", "blocked": [7]}, "deny"),
        ("result.ids", {"ids": ["7"] * 30_000}, "deny"),
        ("result.blocked", {}, "allow"),
    ],
    ids=["unlike", "too long", "absent"],
)
def test_a_fact_that_could_not_be_worked_out_does_not_pass_for_an_absent_one(value, result, expected):
    assert action("has(facts.blocked) && facts.blocked", {}, lifted(value, result)) == expected


def test_a_rule_about_the_task_that_compares_unlike_types_hands_it_over():
    rule = Rule(when="user.id in ['7']", then="handover")

    assert list(rules.handovers([rule], RuleVariables(user={"id": 7}))) == ["rules[0] unevaluable"]


def test_a_binding_that_compares_unlike_types_denies():
    tool = TOOL.model_copy(update={"bind": {"order": "user.tier == 1 ? 'own' : 'all'"}})
    proposal = GateInputs(
        tool=tool, mode="auto", arguments={"order": "all"}, variables=RuleVariables(user={"tier": "1"})
    )

    assert [verdict.action for verdict in access.check(proposal)] == ["deny"]


def test_a_bound_object_is_not_changed_by_its_defaults():
    tool, lines = TOOL.model_copy(update={"bind": {"lines": "user.lines"}}), [{"price": 5}]
    arguments = {"lines": [{"price": 5, "fee": "0.50"}]}
    proposal = GateInputs(tool=tool, mode="auto", arguments=arguments, variables=RuleVariables(user={"lines": lines}))

    assert not list(access.check(proposal))


def test_a_trigger_that_compares_unlike_types_refuses_the_event_and_does_not_drop_it():
    trigger = Trigger(webhook={"secret_env": "SECRET"}, when="event.level == 1", goal="Look.")

    with pytest.raises(InvalidInput, match="compares a string with a number"):
        triggers.arrival("shop", "alarm", trigger, "e1", {"level": "1"})


@pytest.mark.parametrize("where", ["args.amount == 80.1", "args.amount == '80.10'"])
def test_an_evaluation_reads_a_stored_decimal_either_way(where):
    assert matches(Pattern(tool="refund", where=where), "refund", {"amount": "80.10"})
