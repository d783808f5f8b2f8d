"""A contender's process: it reads a `Workload` from each line of its input, and answers with an `Outcome`."""

import asyncio
import cProfile
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import asdict, dataclass

import uvloop

from rig.work import RunTask, Workload, pages_read, perform


@dataclass(frozen=True, kw_only=True)
class Venue:
    """Where a contender runs. The database and the task queue are new, and its own."""

    temporal_address: str
    database_url: str
    task_queue: str
    model_url: str

    @classmethod
    def given(cls) -> "Venue":
        return cls(**json.loads(os.environ["BENCHMARK_VENUE"]))


@dataclass(frozen=True, kw_only=True)
class Outcome:
    seconds: float
    cpu_seconds: float
    tool_calls: int
    different_tool_calls: int


def compete(contender: Callable[[Venue], AbstractAsyncContextManager[RunTask]]) -> None:
    """Serve until the input ends. Every contender runs on uvloop."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints must not pass for an answer.

    async def serve() -> None:
        async with contender(Venue.given()) as run_task:
            while line := await asyncio.to_thread(sys.stdin.readline):
                order = json.loads(line)
                outcome = await _timed(Workload(**order["workload"]), run_task, order["profile"])
                print(json.dumps(asdict(outcome)), file=answers, flush=True)

    uvloop.run(serve())


async def _timed(workload: Workload, run_task: RunTask, profile: str | None) -> Outcome:
    pages_read.clear()
    with cProfile.Profile() if profile else nullcontext() as profiler:
        began, cpu_before = time.perf_counter(), time.process_time()
        await perform(workload, run_task)
        seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_before
    if profiler and profile:
        profiler.dump_stats(profile)
    return Outcome(
        seconds=seconds, cpu_seconds=cpu_seconds, tool_calls=len(pages_read), different_tool_calls=len(set(pages_read))
    )
