"""Halts and cancels. They come at the moments that the jobs name, whatever else is going wrong just then."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from benchmarks.chaos.evidence import Cancel, Evidence, Halt
from benchmarks.chaos.outages import patiently
from benchmarks.chaos.workload import Intervention, Job, Moment
from stewardry.client.client import Client
from stewardry.errors import Refused, TaskNotFound
from stewardry.records.oversight import EVERY_AGENT

OPERATOR = "operator@example.com"
_HALTED_FOR = 1.5
"""Seconds for which a halt stays after it has returned, and has held a task."""
_HOLDS_WITHIN = 15.0
_log = logging.getLogger("chaos")


class Interventions:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._by_ref = {job.intervention.ref: job for job in evidence.jobs if job.intervention}
        self._due: asyncio.Queue[tuple[Job, Intervention]] = asyncio.Queue()
        self._returned: dict[str, asyncio.Event] = {}
        self._halting, self._held = asyncio.Lock(), asyncio.Event()
        self._halt_is_due = False

    async def attend(self, client: Client) -> None:
        """Until it is cancelled."""
        async with asyncio.TaskGroup() as acts:
            while True:
                job, intervention = await self._due.get()
                act = self._halt if intervention.action == "halt" else self._cancel
                acts.create_task(act(client, job, intervention))

    async def passing(self, moment: Moment, ref: str, patience: float | None = None) -> bool:
        """A write has come to this moment. Returns whether an operator steps in, after waiting for them."""
        job = self._by_ref.get(ref)
        if not (job and job.intervention and job.intervention.moment == moment):
            return False
        if job.id not in self._returned:
            self._returned[job.id] = asyncio.Event()
            self._due.put_nowait((job, job.intervention))
        with suppress(TimeoutError):
            await asyncio.wait_for(self.returned(job), patience)
        return True

    async def returned(self, job: Job) -> None:
        """Wait for a halt or a cancel that the job has set off, so that its next write is sure to come after that."""
        if job.id in self._returned:
            await self._returned[job.id].wait()

    async def held(self, client: Client) -> None:
        """A task is held by a halt, which may be one that was lifted and that a restore has brought back."""
        self._held.set()
        async with self._halting:
            await self._lift_all(client)

    async def _cancel(self, client: Client, job: Job, intervention: Intervention) -> None:
        cancel = self._evidence.cancels[job.id] = Cancel()
        with suppress(Refused, TaskNotFound):  # An attempt that seemed to fail has ended it.
            await patiently(partial(client.cancel, job.id, by=OPERATOR))
        cancel.returned = time.monotonic()
        self._evidence.count(intervention.kind)
        self._returned[job.id].set()

    async def _halt(self, client: Client, job: Job, intervention: Intervention) -> None:
        if self._halt_is_due:  # One at a time, since a lift would end both.
            self._returned[job.id].set()
            return
        self._halt_is_due = True
        async with self._halting:
            while not await self._halt_and_lift(client, job, intervention):
                _log.debug("a restore has taken the halt back, so it is made again")
        self._halt_is_due = False

    async def _halt_and_lift(self, client: Client, job: Job, intervention: Intervention) -> bool:
        """Returns whether there was still a halt to lift."""
        halt = Halt(None if intervention.every_agent else job.agent)
        self._evidence.halts.append(halt)
        self._held.clear()
        writes = await patiently(partial(client.controls.halt, halt.agent, by=OPERATOR))
        halt.returned, halt.reported = time.monotonic(), tuple(write.arguments["ref"] for write in writes)
        self._returned[job.id].set()
        _log.debug("halted %s; may still land: %s", halt.agent or "all", halt.reported)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._held.wait(), _HOLDS_WITHIN)
        self._evidence.count(intervention.kind, hit=self._held.is_set())
        await asyncio.sleep(_HALTED_FOR)
        halt.lifted = time.monotonic()
        return await self._lift_all(client)

    async def _lift_all(self, client: Client) -> bool:
        halts = await patiently(client.controls.halts)
        for halt in halts:
            agent = None if halt.agent == EVERY_AGENT else halt.agent
            with suppress(Refused):  # A restore, or an attempt that seemed to fail, has ended it.
                await patiently(partial(client.controls.lift, agent, by=OPERATOR))
            self._evidence.count("lifted")
        return bool(halts)
