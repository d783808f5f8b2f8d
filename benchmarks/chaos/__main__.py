"""Run tasks with writes and approvals while workers, servers, the model and the tools fail. Exits 0 if all holds."""

import argparse
import json
import logging
import os
import shutil
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from pydantic_core import to_json
from temporalio.runtime import Runtime, TelemetryConfig

from benchmarks.chaos.report import Report
from benchmarks.chaos.run import Options, prepare, run
from benchmarks.chaos.schedule import TASKS_PER_ROUND, bait_in
from benchmarks.chaos.workload import FEWEST_ORDINARY, Dispatch
from stewardry_cli import runtime

_DISPATCHES: dict[str, tuple[Dispatch, ...]] = {
    "mixed": ("queued", "local"),
    "queued": ("queued",),
    "local": ("local",),
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python benchmarks/chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="fixes the tasks and the schedule of faults (default: %(default)s)")
    add("--tasks", type=int, default=1000, help="default: %(default)s")
    add("--rounds", type=int, help=f"of process faults and outages (default: one for every {TASKS_PER_ROUND} tasks)")
    add("--dispatch", choices=_DISPATCHES, default="mixed", help="of the agents (default: %(default)s)")
    add("--lying-tool", action="store_true", help="declare a tool that ignores keys as `recovery: key`")
    add("--fail-fast", action="store_true", help="stop at the first broken promise")
    add("--json", action="store_true", help="print the report as JSON")
    add("--evidence", type=Path, metavar="FOLDER", help="keep the records, logs and databases there, even on a pass")
    given = parser.parse_args()
    given.rounds = max(1, given.tasks // TASKS_PER_ROUND) if given.rounds is None else given.rounds
    if given.rounds < 1:
        parser.error("--rounds should be 1 or more")
    if given.tasks < (fewest := FEWEST_ORDINARY + bait_in(given.rounds)):
        parser.error(f"--tasks should be {fewest} or more, for every kind of fault to happen")
    return given


def _isolate() -> None:
    """No setting of the caller's may lead the run to a real server."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "OTEL_", "STEWARDRY_", "TEMPORAL_")) and name != "STEWARDRY_CACHE":
            del os.environ[name]
    os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull


def _log_to(file: Path) -> None:
    logging.basicConfig(filename=file, format="%(asctime)s %(name)s %(message)s")
    progress = logging.StreamHandler()
    progress.setLevel(logging.INFO)
    progress.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.getLogger("chaos").addHandler(progress)
    logging.getLogger("chaos").setLevel(logging.DEBUG)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))  # It would print each retry of an outage.


def main() -> int:
    given, began, passed = _arguments(), time.monotonic(), False
    dispatches = _DISPATCHES[given.dispatch]
    options = Options(given.seed, given.tasks, given.rounds, dispatches, given.lying_tool, given.fail_fast)
    evidence, faults = prepare(options)
    if given.evidence:
        given.evidence.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="stewardry-chaos-", dir=given.evidence)).resolve()
    _isolate()
    _log_to(folder / "chaos.log")
    try:
        finished = runtime.run(run(options, evidence, faults, folder))
        report = Report.of(options, evidence, finished=finished, seconds=time.monotonic() - began)
        print(json.dumps(asdict(report), indent=2) if given.json else report)
        passed = report.passed
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
    finally:
        if passed and not given.evidence:
            shutil.rmtree(folder)
        else:
            (folder / "evidence.json").write_bytes(to_json(evidence, indent=1))
            print(f"The evidence is in {folder}. To read a task:", file=sys.stderr)
            print(f"  STEWARDRY_HOME={folder / 'home'} stewardry show TASK", file=sys.stderr)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
