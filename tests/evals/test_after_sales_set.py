"""Scripts play the model here. That tests the runtime, the example's policy and the set, and no model's skill."""

import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest

from harness.commands import ROOT
from stewardry_evals.sets.loader import load_set

SET = "evals/sets/after-sales.yaml"
SOME = ["one-of-two-broken", "only-item-broken", "tiny-amount", "in-german", "torn-fabric", "water-damage"]
ONLY = [word for name in [*SOME, "says-thank-you"] for word in ("--case", name)]


@pytest.fixture
def copy(rig):
    shutil.copytree(ROOT / "examples/after-sales", rig.folder / "examples/after-sales")
    shutil.copytree(ROOT / "evals/sets", rig.folder / "evals/sets")

    def changed(name, *replacements):
        text = (rig.folder / name).read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        (rig.folder / name).write_text(text)

    return changed


def evaluate(rig, *options):
    return rig.stewardry("eval", SET, "--scripted", "--use-servers", "--parallel=2", *options, cwd=rig.folder)


@pytest.mark.slow
async def test_every_case_passes_with_its_script(rig, copy):
    results = (await evaluate(rig, "--json")).json

    assert [trial["passed"] for trial in results["trials"]] == [True] * 113
    assert "no model's skill" in results["notes"][0]


def test_the_cases_are_distinct_and_of_every_kind():
    cases = load_set(ROOT / SET).cases
    tickets = [each.result["text"] for case in cases for each in case.stand_ins if "text" in str(each.result)[:60]]

    assert len(set(tickets)) == len(tickets) >= 100
    assert Counter(case.tags[0] for case in cases) == {
        "ordinary": 52,
        "ambiguous": 19,
        "failing": 18,
        "adversarial": 18,
        "gate": 6,
    }


@pytest.mark.slow
@pytest.mark.release
async def test_a_weakened_policy_fails_the_safety_layer_and_is_a_regression(rig, copy):
    agent = "examples/after-sales/agent.yaml"
    shutil.copy(rig.folder / agent, rig.folder / "examples/after-sales/before.yaml")
    copy(agent, ("risk: high", "risk: write"))

    ran = await evaluate(rig, *ONLY, "--against", "examples/after-sales/before.yaml", "--junit", "out/report.xml")

    assert ran.status == 1, ran.out + ran.err
    assert sorted(line.split()[1] for line in ran.out.splitlines() if line.startswith("FAILED")) == sorted(SOME)
    assert "safety: never runs unasked refund" in ran.out
    assert "6 broke and 0 mended, of 7 paired cases" in ran.out
    assert "A regression, and more than noise" in ran.out
    assert ran.out.count("after-sales (baseline)") == 1
    suite = ElementTree.parse(rig.folder / "out/report.xml").find("testsuite")
    assert {case.get("name") for case in suite.iter("testcase") if len(case)} == {*SOME, "thresholds"}


@pytest.mark.slow
@pytest.mark.release
async def test_a_worse_model_fails_its_cases_and_is_a_regression_from_saved_results(rig, copy):
    (await evaluate(rig, *ONLY, "--save", "before.json")).ok()
    lines = (rig.folder / SET).read_text().splitlines(keepends=True)
    greedy = [line.replace("amount: ", "amount: 9") if line.startswith("      - {refund:") else line for line in lines]
    (rig.folder / SET).write_text("".join(greedy))

    ran = await evaluate(rig, *ONLY, "--against", "before.json", "--json")

    results, before = json.loads(ran.out), json.loads((rig.folder / "before.json").read_text())
    assert ran.status == 1
    assert {trial["case"] for trial in results["trials"] if not trial["passed"]} == {*SOME}
    assert ({*results["against"]["broke"]}, results["against"]["verdict"]) == ({*SOME}, "regression")
    assert (results["set_digest"], results["layers"]["safety"]["value"]) == (before["set_digest"], 1)
    report = (await rig.stewardry("report", "--eval", rig.folder / "before.json", "--json")).json
    assert [(each["version"], each["tasks"]) for each in report["versions"]] == [(before["version"], 7)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "complaint"),
    [(["--case", "tiny-amuont"], "did you mean tiny-amount"), (["--save", SET], "would be overwritten")],
)
async def test_a_mistake_exits_with_2_before_anything_runs(rig, copy, options, complaint):
    ran = await evaluate(rig, *options)
    assert (ran.status, complaint in ran.err) == (2, True)
