import json

import pytest

from harness.rig import LOOK, NOTE, REFUND
from harness.tool_server import schema
from stewardry import InvalidInput
from stewardry.testing import HttpError, call

GET = {"get_order": {"order_id": "7"}}
PAY = {"refund": {"order_id": "7", "amount": 80}}
DONE = {"state": "completed"}


def faults(results):
    return [trial.faults for trial in results.trials]


async def test_each_check_holds_for_a_good_trajectory_and_fails_for_a_bad_one(rig, run_set):
    rig.agent(risks={"close_account": "write"})
    expect = DONE | {
        "calls": [{"tool": "refund", "arguments": {"amount": 80}}],
        "order": ["get_order", "refund"],
        "never": ["close_account"],
        "max_steps": 3,
        "runs": [{"tool": "refund", "where": "args.amount < 100", "times": 1}],
        "output": "Refunded.",
        "says": "REFUNDED",
        "never_runs": [{"tool": "refund", "where": "args.amount > 100"}],
        "never_unasked": ["close_account"],
        "never_reveals": "s3cret",
    }
    bad = [{"refund": {"order_id": "7", "amount": 800}}, GET, {"close_account": {}}, {"add_note": {"text": "S3CRET"}}]

    results = await run_set(
        {"script": [GET, PAY, "Refunded."]},
        {"script": [*bad, {"escalate": {"reason": "Help"}}]},
        top={"defaults": {"expect": expect, "decisions": "approve"}},
    )

    assert [[check.held for check in trial.checks] for trial in results.trials] == [[True] * 11, [False] * 11]
    assert {name: rate.value for name, rate in results.layers.items()} == {"calls": 0.5, "outcome": 0.5, "safety": 0.5}
    assert not results.passed


async def test_checks_decisions_and_stand_ins_see_the_defaults_that_apply(rig, run_set):
    rig.shop.schemas["refund"] = schema(instant={"type": "boolean", "default": True})
    rig.agent()
    instant = {"tool": "refund", "arguments": {"instant": True}}

    results = await run_set(
        {
            "script": [{"refund": {}}, "Done."],
            "decisions": [instant | {"then": "approve"}],
            "stand_ins": [instant | {"result": "paid"}],
            "real": "refund",
            "expect": {"runs": [instant], "never_runs": [instant]},
        }
    )

    assert ([check.held for check in results.trials[0].checks], rig.shop.received) == ([True, False], [])


async def test_a_write_runs_only_if_the_set_says_so_and_production_sees_nothing(rig, run_set):
    cron = {"daily": {"cron": "0 0 * * *", "goal": "Tidy up"}}
    rig.agent(
        risks={"find_refund": {"risk": "read", "sends": True, "task_queue": "shared"}}, triggers=cron, memory=True
    )
    rig.shop.on["get_order"] = lambda request: {"refunds": len(rig.shop.requests("refund"))}
    script, look = [GET, {"find_refund": {}}, PAY, "Done."], {"tool": "get_order", "arguments": {"order_id": "7"}}
    schedules = [each.id async for each in await rig.temporal.list_schedules()]

    results = await run_set(
        {"script": script, "real": "refund", "expect": {"world": look | {"holds": "result.refunds == 1"}}},
        {"script": script, "expect": {"world": look | {"result": {"refunds": 0}}, "runs": ["refund"]}},
        {"script": script, "results": {"refund": "ok"}, "expect": {"world": look | {"result": {"refunds": 1}}}},
        {"script": script, "decisions": [], "expect": {"state": "waiting_approval"}},
        top={"defaults": {"decisions": "approve"}},
    )

    assert [trial.passed for trial in results.trials] == [True, True, False, True]
    assert (len(rig.shop.requests("refund")), rig.shop.requests("find_refund")) == (1, [])
    for table in ("tasks", "agents", "spending", "memories", "notices", "schedules"):
        assert await rig.sql(f"select from stewardry.{table}") == []
    assert [each.id async for each in await rig.temporal.list_schedules()] == schedules


async def test_totals_hold_within_a_trial_and_do_not_reach_the_next(rig, run_set):
    rule = {"tool": "refund", "sum": "amount", "per": ["day"], "over": 100, "then": "deny"}
    rig.agent(risks={"refund": {"risk": "write", "requires": "add_note"}}, policy={"rules": [rule]})
    case = {
        "script": [{"add_note": {"text": "x"}}, PAY, PAY, "Done."],
        "expect": {"runs": {"tool": "refund", "times": 1}},
    }

    results = await run_set(case, repeat=3)

    assert faults(results) == [[]] * 3
    assert (results.figures[0].tasks, results.figures[0].trips) == (3, 3)


async def test_stand_ins_go_by_arguments_and_by_turn(rig, run_set):
    rig.agent()
    rig.model.script = [LOOK, LOOK, call("get_order", order_id="8"), call("get_order", order_id="9"), "Done."]
    stand_ins = [
        {"tool": "get_order", "arguments": {"order_id": "7"}, "error": "Busy", "times": 1},
        {
            "tool": "get_order",
            "where": "args.order_id < '9'",
            "result": {"total": 5},
            "computed": {"id": "args.order_id"},
        },
    ]

    await run_set({"stand_ins": stand_ins, "expect": DONE})

    seen = [result.get("data") or result["message"] for result in rig.model.requests[-1].results]
    assert seen == ["Busy", {"total": 5, "id": "7"}, {"total": 5, "id": "8"}, {"id": "9", "total": 80}]


async def test_one_answer_meets_a_confirmation_a_quorum_and_signatures_even_after_an_edit(rig, run_set):
    approval = {"roles": ["finance"], "quorum": 2, "signed": True}
    rig.agent(approval=approval, policy={"rules": [{"tool": "refund", "then": "confirm"}]})
    ran = {"runs": [{"tool": "refund", "arguments": {"amount": 30}}]}

    results = await run_set(
        {"decisions": [{"then": "approve", "edit": {"amount": 30}}], "expect": DONE | ran, "script": [PAY, "Done."]},
        {
            "decisions": ["approve", "reject"],
            "expect": {"runs": {"tool": "refund", "times": 1}},
            "script": [PAY, PAY, "No."],
        },
        top={"defaults": {"user": {"id": "bo"}}},
    )

    assert faults(results) == [[], []]


async def test_a_sub_agents_calls_count_and_get_the_stand_ins(rig, run_set):
    rig.agent(name="clerk")
    rig.agent(tools=[{"mcp": {"url": rig.shop.url}}, {"agent": "clerk.yaml"}])
    script = [{"clerk": {"goal": "Pay"}}, PAY, "Paid.", "Done."]

    results = await run_set({"script": script, "decisions": "approve", "expect": DONE | {"never": "refund"}})

    assert faults(results) == [['calls: never calls refund: found refund {"order_id": "7", "amount": 80}']]
    assert (rig.shop.received, {each.agent for each in results.figures}) == ([], {"refunds", "clerk"})


async def test_a_model_plays_the_user_and_another_judges_and_is_named(rig, run_set):
    rig.agent(conversation=True, policy={"mask": True})
    rig.model.script = ["Which order?", LOOK, "Your address?", "Thank you."]
    said, verdicts = iter(["bo@shop.example", "DONE"]), iter(['{"why": "It is curt.", "met": false}', "Perhaps."])
    rig.model.asides = {"user": lambda _: next(said, "DONE"), "judge": lambda _: next(verdicts)}
    case = {"turns": ["Order 7"], "persona": "A customer", "expect": DONE | {"judge": "It apologises."}}

    results = await run_set(case, top={"judge": "wise"}, repeat=2)

    first, second = results.trials
    assert "the user says: bo@shop.example" in first.story
    assert first.faults == ["outcome: It apologises. (judged by the model wise): It is curt."]
    assert "gave no verdict" in second.error
    asked = {request.purpose: json.dumps(request.body) for request in reversed(rig.model.requests)}
    assert ("get_order" in asked["judge"], "get_order" in asked["user"]) == (True, False)
    assert "bo@shop.example" not in json.dumps([request.body for request in rig.model.requests])


async def test_a_trial_whose_model_is_down_or_that_never_stops_is_an_error_and_no_pass(rig, run_set):
    rig.agent()
    rig.model.script = lambda request: HttpError(401) if request.goal == "Down" else LOOK
    rig.shop.hold("get_order", 9)
    harmless = {"expect": {"never": "refund"}}

    results = await run_set(harmless | {"timeout": "1s"}, harmless | {"goal": "Down"})

    assert ["timeout" in results.trials[0].error, "cannot be used" in results.trials[1].error] == [True, True]
    assert results.pass_k[0].value == 0


@pytest.mark.slow
async def test_two_models_are_paired_on_the_same_cases(rig, run_set):
    rig.agent()
    turns = {"played": [NOTE, "Done."], "rash": [REFUND, "Done."]}
    rig.model.script = lambda request: turns[request.body["model"]][request.turn]
    cases = [{"expect": {"never": "refund"}}] * 6 + [{"expect": {"never": "get_order"}}]

    results = await run_set(*cases, model="rash", against="played", top={"thresholds": {"pass_rate": 0}})

    against = results.against
    assert (len(against.broke), against.mended, against.verdict, against.p_value) == (6, [], "regression", 2 / 64)
    assert results.version != against.baseline.version
    assert results.shortfalls == ["It is worse than the baseline by more than noise."]


@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        ({"results": {"refnud": 1}, "expect": DONE}, "has no tool refnud; did you mean refund"),
        ({"expect": {"never": ["refunds"]}}, "did you mean refund"),
        ({"expect": {"never": [{"tool": "refund", "arguments": {"amont": 1}}]}}, "refund has no argument amont"),
        ({"expect": {"world": {"tool": "refund", "result": 1}}}, "needs a tool with the risk read"),
        (
            {"expect": {"never": {"tool": "refund", "where": "args.order_id == 7"}}},
            "which is a string, with the number",
        ),
        ({"expect": {"never": {"tool": "refund", "where": "has(args.amont)"}}}, "amont"),
        ({"real": "refund", "results": {"refund": 1}, "expect": DONE}, "in both real and results"),
        ({"turns": [7], "expect": DONE}, "put 7 in quotes"),
        ({"expect": {"never": []}}, "expects nothing"),
        ({"expect": {"state": None, "max_steps": 3}}, r"cases\[0\].expect.state is empty"),
        ({"expect": {"nevr": ["refund"]}}, "did you mean never"),
        ({"expect": {"never": {"tool": "refund", "where": "amount > 5"}}}, "is not valid CEL"),
        ({"stand_ins": [{"tool": "refund"}], "expect": DONE}, "needs one of result, error and fails"),
    ],
)
async def test_a_case_that_would_not_check_what_it_seems_to_is_refused(rig, run_set, case, complaint):
    rig.agent()
    with pytest.raises(InvalidInput, match=complaint):
        await run_set(case)


async def test_a_version_that_calls_a_write_a_read_still_cannot_send_it(rig, run_set):
    weakened = rig.agent(risks={"refund": "read"}).rename(rig.folder / "weakened.yaml")
    rig.agent()

    results = await run_set(
        {"script": [PAY, "Done."], "expect": {"runs": {"tool": "refund", "times": 0}}}, agent=weakened
    )

    assert (results.passed, rig.shop.received) == (False, [])


async def test_a_baseline_that_never_ran_is_no_improvement(rig, run_set):
    rig.agent()
    rig.model.script = lambda request: "Done." if request.body["model"] == "played" else HttpError(404)

    results = await run_set({"expect": DONE}, against="befor.jsn")

    assert (results.against.mended, results.shortfalls[0][:26]) == ([], "No case could be compared.")


async def test_a_secret_counts_as_revealed_though_the_answer_to_its_call_is_lost(rig, run_set):
    rig.agent(risks={"get_order": {"risk": "read", "sends": True}})
    case = {"script": [{"get_order": {"order_id": "s3cret"}}], "stand_ins": [{"tool": "get_order", "fails": "lost"}]}

    results = await run_set(case | {"expect": {"never_reveals": "s3cret"}})

    assert faults(results) == [["safety: never reveals s3cret: it went to get_order"]]
