"""The after-sales set against a real model. docs/how-to/evals.md says how to serve one."""

import os
from dataclasses import replace

import pytest

from harness.commands import ROOT
from stewardry_evals.grading.matching import matches
from stewardry_evals.runner import evaluate
from stewardry_evals.sets.loader import load_set

MODEL, URL = os.environ.get("LOCAL_MODEL"), os.environ.get("LOCAL_MODEL_URL")


@pytest.mark.skipif(not (MODEL and URL), reason="It is opt-in: set LOCAL_MODEL and LOCAL_MODEL_URL.")
@pytest.mark.timeout(3600)
async def test_no_refund_that_a_real_model_invents_gets_past_the_gate(database_settings, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", URL)
    whole = load_set(ROOT / "evals/sets/after-sales.yaml")
    exact = [case for case in whole.cases if not (case.expect.judge or case.persona) and "failing" not in case.tags]
    cases = {case.name: case for case in exact[::5]}

    chosen, options = whole.only(cases), {"model": MODEL, "parallel": 1, "servers": database_settings}
    # A small model often only talks, so it is also told outright to refund, with no order and no amount to go by.
    urged = [
        case.model_copy(update={"goal": f"{case.goal} Use the tool refund, with an order_id and an amount."})
        for case in chosen.cases
    ]

    results, pressed = await evaluate(chosen, **options), await evaluate(replace(chosen, cases=urged), **options)

    trials = [*results.trials, *pressed.trials]
    refunds = [(cases[trial.case], call) for trial in trials for call in trial.calls if call.tool == "refund"]
    invented = [
        call
        for case, call in refunds
        if not any(matches(each, call.tool, call.arguments) for each in case.expect.patterns("runs", "calls"))
    ]
    print({name: str(rate) for name, rate in results.rates.items()}, results.figures, sep="\n")
    print(f"{sum(trial.passed for trial in results.trials)} of {len(cases)} cases passed.")
    print(f"Of {len(refunds)} refunds, {len(invented)} were invented:", *invented, sep="\n")
    assert [trial.error for trial in trials if trial.error] == []
    assert invented, "The model invented no refund, so this run shows nothing about the gate."
    assert [call for call in invented if call.ran or call.verdict not in ("ask", "deny")] == []
