"""Starting the tasks, in step with the faults, and hearing how they ended."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from benchmarks.chaos.evidence import Ending
from benchmarks.chaos.outages import patiently
from benchmarks.chaos.saboteur import Saboteur
from benchmarks.chaos.schedule import Fault
from benchmarks.chaos.workload import Job
from stewardry.client import Client
from stewardry.errors import TaskNotFound

AT_ONCE = 60
"""Tasks that are open, and also how far the tasks may get ahead of the faults."""


class Feeder:
    def __init__(self, client: Client, jobs: Sequence[Job]) -> None:
        self._client, self._jobs = client, jobs
        self._places = asyncio.Semaphore(AT_ONCE)
        self.ended: set[str] = set()
        """The tasks whose workflows have closed."""

    async def feed(self, faults: Sequence[Fault], saboteur: Saboteur) -> None:
        """Returns once every fault is over and every task has ended."""
        due = {fault.position: asyncio.Event() for fault in faults}
        over = {fault.position: asyncio.Event() for fault in faults}

        async def sabotage() -> None:
            for fault in faults:
                await due[fault.position].wait()
                await saboteur.carry_out(fault, partial(start, self._jobs[fault.position]))
                over[fault.position].set()

        def start(job: Job) -> asyncio.Task[None]:
            return tasks.create_task(self._see_through(job))

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(sabotage())
            for position, job in enumerate(self._jobs):
                if earlier := over.get(position - AT_ONCE):
                    await earlier.wait()
                if position in due:
                    due[position].set()
                else:
                    await self._places.acquire()
                    start(job).add_done_callback(lambda _: self._places.release())

    async def _see_through(self, job: Job) -> None:
        await patiently(partial(self._client.start, job.agent, job.id, id=job.id))
        workflow = (await self._client.temporal()).get_workflow_handle(job.id)
        while job.id not in self.ended:
            try:
                with suppress(WorkflowFailureError):
                    await workflow.result()
                self.ended.add(job.id)
            except RPCError:
                await asyncio.sleep(0.5)

    async def endings(self) -> dict[str, Ending]:
        endings = {}
        for job in self._jobs:
            with suppress(TaskNotFound):
                task = await patiently(partial(self._client.get, job.id))
                events = await patiently(partial(self._client.events, job.id))
                endings[job.id] = Ending(
                    state="open in Temporal" if task.closed and job.id not in self.ended else task.state,
                    done=tuple(str(task.output or "").split()[1:]),
                    events=tuple(event.seq for event in events),
                    waits_for=task.reason or ", ".join(item.kind for item in task.pending),
                )
        return endings
