"""The alerts and the dashboard, as promtool sees them."""

import json
import re
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from harness.commands import ROOT

FILES = ROOT / "deploy/chart/files"
RULES = {rule["alert"]: rule for rule in YAML(typ="safe").load(FILES / "alerts.yaml")["groups"][0]["rules"]}
PANELS = json.loads((FILES / "dashboard.json").read_text())["panels"]
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the PATH")

STEADY, BLIP = "1x40", "0x38 1 1"


def waiting(kind):
    return f'items_waiting{{agent="a",kind="{kind}"}}'


def oldest(kind):
    return f'oldest_item_seconds{{agent="a",kind="{kind}"}}'


def delays(within_5s, every):
    buckets = {"5.0": within_5s, "60.0": every, "+Inf": every}
    return {f'queue_delay_seconds_bucket{{le="{le}"}}': f"0+{count}x40" for le, count in buckets.items()}


BUDGET, SPENT = 'budget{agent="a"}', 'budget_spent{agent="a"}'
FAILED, COMPLETED = (f'tasks_ended_total{{agent="a",state="{state}"}}' for state in ("failed", "completed"))
ERRORS, STEPS = 'model_errors_total{agent="a"}', 'steps_total{agent="a"}'
BAD, GOOD = (f'tool_calls_total{{agent="a",tool="t",status="{status}"}}' for status in ("error", "ok"))

# For each alert, the series under which it fires after 40 minutes, and those under which it does not.
# Two workers report each series, with a value a minute.
CASES = {
    "StewardryNoWorkers": (
        [{}, {"database_up{}": "1x9"}],
        [{"database_up{}": "0x40"}, {"database_up{}": "1x37 stale"}],
    ),
    "StewardryDatabaseDown": ([{"database_up{}": "0x40"}], [{"database_up{}": STEADY}, {"database_up{}": "1x38 0 0"}]),
    "StewardryUnknownOutcome": (
        [{waiting("unknown_outcome"): STEADY}],
        [{waiting("unknown_outcome"): BLIP, waiting("approval"): STEADY}],
    ),
    "StewardryTasksStalled": (
        [{waiting("stalled"): STEADY}],
        [{waiting("stalled"): BLIP, waiting("handover"): STEADY}],
    ),
    "StewardryHandoverWaiting": (
        [{oldest("handover"): "3000+60x40"}],
        [{oldest("handover"): "600+60x40", oldest("approval"): "9000x40"}],
    ),
    "StewardryApprovalWaiting": (
        [{oldest("approval"): "86000+60x40"}],
        [{oldest("approval"): "80000+60x40", oldest("question"): "90000x40"}],
    ),
    "StewardryBudgetNearlySpent": (
        [{BUDGET: "70x40", SPENT: "65x40"}, {BUDGET: "70x40", f"token_{BUDGET}": "70x40", f"token_{SPENT}": "65x40"}],
        [{BUDGET: "70x40", SPENT: "60x40"}, {BUDGET: "0x40", SPENT: "5x40"}, {SPENT: "65x40"}],
    ),
    "StewardryTasksFailing": (
        [{FAILED: "0+1x40", COMPLETED: "0+8x40"}, {FAILED: "0+1x40"}],
        [{FAILED: "0+1x40", COMPLETED: "0+10x40"}, {FAILED: "0x19 1x20"}],
    ),
    "StewardryModelFailing": (
        [{ERRORS: "0+1x40", STEPS: "0+3x40"}, {ERRORS: "0+1x40"}],
        [{ERRORS: "0+1x40", STEPS: "0+5x40"}, {ERRORS: "0x32 1x7"}],
    ),
    "StewardryToolFailing": (
        [{BAD: "0+3x40", GOOD: "0+2x40"}, {BAD: "0+1x40"}],
        [{BAD: "0+2x40", GOOD: "0+3x40"}, {BAD: "0x32 1x7"}],
    ),
    "StewardryWorkersBehind": ([delays(90, 100)], [delays(96, 100), delays(0, 0)]),
}


def promtool(*arguments):
    ran = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def scenario(alert, series, fires):
    inputs = [
        {"series": "stewardry_" + name.replace("{", f'{{job="stewardry",instance="{worker}",'), "values": values}
        for name, values in series.items()
        for worker in ("one", "two")
    ]
    check = {
        "expr": f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)',
        "eval_time": "40m",
        "exp_samples": [{"labels": "{}", "value": int(fires)}],
    }
    return {"name": f"{alert} with {series}", "interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


@needs_promtool
def test_each_alert_fires_once_for_all_workers_and_otherwise_stays_quiet(tmp_path):
    tests = [
        scenario(alert, series, fires)
        for alert in RULES
        for fires, cases in zip((True, False), CASES[alert], strict=True)
        for series in cases
    ]
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": [str(FILES / "alerts.yaml")], "tests": tests}))

    promtool("test", "rules", tmp_path / "tests.yaml")


@needs_promtool
def test_prometheus_takes_the_configuration_of_compose_and_the_rules_of_the_chart(tools, documented, tmp_path):
    shutil.copy(ROOT / "deploy/compose/prometheus.yaml", tmp_path)
    shutil.copy(FILES / "alerts.yaml", tmp_path)
    (tmp_path / "chart.yaml").write_text(json.dumps(tools.render(*documented)["PrometheusRule", "alerts"]["spec"]))

    promtool("check", "config", "--lint-fatal", tmp_path / "prometheus.yaml")
    promtool("check", "rules", "--lint-fatal", tmp_path / "chart.yaml")


@needs_promtool
def test_every_query_of_the_dashboard_parses(tmp_path):
    queries = [target["expr"] for panel in PANELS if panel["type"] != "row" for target in panel["targets"]]
    rules = [{"record": "query", "expr": query.replace("$__rate_interval", "1m")} for query in queries]
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))

    promtool("check", "rules", "--lint=none", tmp_path / "queries.yaml")


def test_gauges_that_every_worker_repeats_are_never_summed_across_workers():
    queries = [target["expr"] for panel in PANELS for target in panel.get("targets", [])]
    text = "\n".join([*queries, *(rule["expr"] for rule in RULES.values())])
    gauge = r"stewardry_(?:tasks|items_waiting|oldest_item_seconds|(?:token_)?budget(?:_spent)?)\{"

    assert len(re.findall(gauge, text)) == len(re.findall(rf"max by \([\w, ]+\) \({gauge}", text)) > 0


def test_the_manual_lists_each_alert(manual):
    listed = dict(re.findall(r"^\| `(Stewardry\w+)` \| (\w+) ", manual, re.MULTILINE))

    assert listed == {name: rule["labels"]["severity"] for name, rule in RULES.items()}
