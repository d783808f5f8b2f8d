"""When a task's read or model call goes wrong."""

import time
from typing import Literal

from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.workload import TIMEOUT, Job

HANG = TIMEOUT + 2.0
LATENCY = 0.05
"""Of every request, so that a fault which is aimed at nothing still finds some in flight."""
_DOWN_FOR = 6.0
"""Seconds. An activity's own four tries take under five."""


class Mishaps:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._befallen: dict[str, float] = {}

    def now(self, job: Job, part: Literal["model", "read"]) -> Literal["fails", "hangs"] | None:
        """What happens to the request that has just come."""
        if job.mishap is None or not job.mishap.startswith(part):
            return None
        if job.id not in self._befallen:
            self._befallen[job.id] = time.monotonic()
            self._evidence.count(job.mishap)
            return "hangs" if job.mishap.endswith("hangs") else "fails"
        down = job.mishap.endswith("is down") and time.monotonic() < self._befallen[job.id] + _DOWN_FOR
        return "fails" if down else None
