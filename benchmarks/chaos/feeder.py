"""Starting the tasks, in step with the faults, and hearing how they ended."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import zip_longest

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from benchmarks.chaos.evidence import Ending, Evidence
from benchmarks.chaos.outages import patiently
from benchmarks.chaos.saboteur import Saboteur
from benchmarks.chaos.schedule import REST, Fault
from benchmarks.chaos.workload import Job
from stewardry.client.client import Client
from stewardry.errors import TaskNotFound
from stewardry.items import UnknownOutcome
from stewardry.records.events import Asked, Event, WriteChecked, WriteClaimed, WriteSettled

AT_ONCE = 60
"""Tasks that are open, and also how far the tasks may get ahead of the faults."""
_SETTLES_WITHIN = 60.0


class Feeder:
    def __init__(self, client: Client, evidence: Evidence) -> None:
        self._client, self._jobs, self._ended = client, evidence.jobs, evidence.ended
        self._places = asyncio.Semaphore(AT_ONCE)

    async def feed(self, faults: Sequence[Fault], saboteur: Saboteur) -> None:
        """Returns once every fault is over and every task has ended."""
        due = {fault.position: asyncio.Event() for fault in faults}
        over = {fault.position: asyncio.Event() for fault in faults}
        bait = {position for fault in faults for position in fault.bait}

        async def sabotage() -> None:
            for fault, following in zip_longest(faults, faults[1:]):
                await due[fault.position].wait()
                if following and following.kind == "Postgres restored":
                    await saboteur.back_up(following, start)
                await saboteur.carry_out(fault, start)
                await asyncio.sleep(REST if following else 0)
                over[fault.position].set()

        def start(position: int) -> asyncio.Task[None]:
            return tasks.create_task(self._see_through(self._jobs[position]))

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(sabotage())
            for position in range(len(self._jobs)):
                if earlier := over.get(position - AT_ONCE):
                    await earlier.wait()
                if position in due:
                    due[position].set()
                elif position not in bait:
                    await self._places.acquire()
                    start(position).add_done_callback(lambda _: self._places.release())

    async def _see_through(self, job: Job) -> None:
        await patiently(partial(self._client.start, job.agent, job.id, id=job.id))
        workflow = (await self._client.temporal()).get_workflow_handle(job.id)
        while job.id not in self._ended:
            try:
                with suppress(WorkflowFailureError):
                    await workflow.result()
                self._ended[job.id] = time.monotonic()
            except RPCError:
                await asyncio.sleep(0.5)

    async def endings(self) -> dict[str, Ending]:
        """Once Postgres has every task's end and the inbox is empty, which after a restore may take a moment."""
        give_up = time.monotonic() + _SETTLES_WITHIN
        while len(self._ended) == len(self._jobs) and time.monotonic() < give_up:
            tasks = await patiently(partial(self._client.list, limit=len(self._jobs)))
            if sum(task.closed for task in tasks) == len(self._jobs) and not await patiently(self._client.inbox):
                break
            await asyncio.sleep(0.25)
        unanswered = {entry.task: entry.item.kind for entry in await patiently(self._client.inbox)}
        endings = {}
        for job in self._jobs:
            with suppress(TaskNotFound):
                task = await patiently(partial(self._client.get, job.id))
                events = await patiently(partial(self._client.events, job.id))
                endings[job.id] = Ending(
                    state="open in Temporal" if task.closed and job.id not in self._ended else task.state,
                    done=tuple(str(task.output or "").split()[1:]),
                    events=tuple(event.seq for event in events),
                    waits_for=task.reason or ", ".join(item.kind for item in task.pending),
                    unanswered=unanswered.get(job.id),
                    on_record=tuple(_on_record(events)),
                )
        return endings


def _on_record(events: Sequence[Event]) -> Iterator[str]:
    keys: dict[tuple[int, int], str] = {}
    for event in events:
        match event:
            case WriteClaimed():
                keys[event.step, event.position] = event.idempotency_key
            case WriteSettled(outcome="landed") | WriteChecked(landed=True):
                yield keys[event.step, event.position]
            case Asked(item=UnknownOutcome(idempotency_key=key)):
                yield key
