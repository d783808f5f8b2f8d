"""When a task's read or model call goes wrong."""

from typing import Literal

from benchmarks.chaos.agent_files import TIMEOUT
from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.workload import Job

HANG = TIMEOUT + 2.0
LATENCY = 0.05
"""Of every request, so that a fault which is aimed at nothing still finds some in flight."""


class Mishaps:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._befallen: set[str] = set()

    def now(self, job: Job, part: Literal["model", "read"]) -> Literal["fails", "hangs"] | None:
        """What happens to the request that has just come."""
        if job.mishap is None or not job.mishap.startswith(part):
            return None
        if job.id not in self._befallen:
            self._befallen.add(job.id)
            self._evidence.count(job.mishap)
            return "hangs" if job.mishap.endswith("hangs") else "fails"
        return "fails" if job.mishap.endswith("is down") and job.id not in self._evidence.resumed else None
