"""The people, who answer what is in the inbox. An answer that was delivered is not repeated, so a lost one shows."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from benchmarks.chaos.evidence import Consent, Doubt, Evidence, Money, today
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.outages import patiently
from benchmarks.chaos.workload import FRUGAL
from stewardry.client import Client
from stewardry.delivery import Delivery
from stewardry.errors import Refused
from stewardry.events import SignalRefused
from stewardry.items import Approval, Handover, Item, UnknownOutcome

_BY = "operator@example.com"
_QUIET = 4.0
"""Seconds that a request gets to arrive, after its sender has given up on it or has thawed."""
_LEFT_SHORT = 2.0
"""Seconds for which a budget stays spent, in which a runtime that would pass it can."""
_log = logging.getLogger("chaos")


class Operators:
    def __init__(self, evidence: Evidence, client: Client, fleet: Fleet) -> None:
        self._evidence, self._client, self._fleet = evidence, client, fleet
        self._writes = {write.ref: write for job in evidence.jobs for write in job.writes}
        self._open: set[str] = set()
        self._budget = evidence.first_budget.amount
        self._raising = asyncio.Lock()

    async def attend(self) -> None:
        """Until it is cancelled."""
        seen: set[str] = set()
        async with asyncio.TaskGroup() as answers:
            while True:
                inbox = await patiently(partial(self._client.inbox, limit=len(self._evidence.jobs)))
                self._open = {entry.item.id for entry in inbox}
                for entry in inbox:
                    if entry.item.id not in seen:
                        answers.create_task(self._answer(entry.task, entry.item))
                seen |= self._open
                await asyncio.sleep(0.25)

    async def _answer(self, task: str, item: Item) -> None:
        match item:
            case Approval():
                await self._decide(task, item)
            case UnknownOutcome():
                await self._resolve(task, item)
            case Handover(hold="daily_cost", budget=float(budget)):
                await self._raise_budget(budget)
            case Handover():
                self._evidence.resumed.add(task)
                await self._deliver("resumed", task, item, partial(self._client.resume, task, by=_BY))

    async def _decide(self, task: str, item: Approval) -> None:
        write = self._writes[item.arguments["ref"]]
        if write.verdict == "rejected":
            return await self._deliver("rejected", task, item, partial(self._client.reject, task, item.id, by=_BY))
        # Some edits bring the amount below that at which anyone is asked, and some do not.
        edit = item.arguments | {"amount": write.amount * 2 // 3} if write.verdict == "edited" else None
        self._evidence.consents.setdefault(write.ref, []).append(Consent(item.tool, edit or item.arguments))
        approve = partial(self._client.approve, task, item.id, by=_BY, arguments=edit)
        return await self._deliver("edited" if edit else "approved", task, item, approve)

    async def _resolve(self, task: str, item: UnknownOutcome) -> None:
        ref = item.arguments["ref"]
        self._evidence.doubts.append(Doubt(ref, item.tool, item.reason))
        landed = await self._landed(ref)
        resolve = partial(self._client.resolve, task, item.id, by=_BY, landed=landed)
        await self._deliver("said landed" if landed else "said not landed", task, item, resolve)

    async def _landed(self, ref: str) -> bool:
        """A no must wait until no request is open at the tool server, or can be in a frozen worker's hands."""
        waited = 0.0  # In turns of this loop, which the tool server shares: time in which it did not run is no proof.
        while True:
            requests = self._evidence.sent.get(ref, [])
            if any(sent.landed for sent in requests):
                return True
            if min(waited, self._fleet.awake_for()) >= _QUIET and not any(sent.open for sent in requests):
                return False
            await asyncio.sleep(0.1)
            waited += 0.1

    async def _raise_budget(self, spent_budget: float) -> None:
        """By one stage, and once for each budget that has held a task."""
        stage = self._evidence.first_budget.amount
        async with self._raising:
            lapsed = bool(self._evidence.raises) and self._evidence.raises[-1].day != today()
            if spent_budget < self._budget - stage / 2 and not lapsed:
                return
            await asyncio.sleep(_LEFT_SHORT)
            self._budget = spent_budget + stage

            async def raise_it() -> None:
                self._evidence.raises.append(Money(self._budget))
                await self._client.controls.set_budget(FRUGAL, self._budget)

            await patiently(raise_it)
            self._evidence.count("budget raised")

    async def _deliver(self, kind: str, task: str, item: Item, send: Callable[[], Awaitable[Delivery]]) -> None:
        """It is sent again only if the client or the task has said that it was not taken."""
        self._evidence.count(kind)
        while item.id in self._open:
            try:
                if await patiently(send) == "taken":
                    return
            except Refused as refusal:
                _log.debug("%s refused the answer '%s': %s", task, kind, refusal)
                await asyncio.sleep(1)
            else:
                await self._closed_or_refused(task, item)

    async def _closed_or_refused(self, task: str, item: Item) -> None:
        """The refusal of an answer that was queued shows only as the task's latest event."""
        while item.id in self._open:
            await asyncio.sleep(2)
            if isinstance((await patiently(partial(self._client.events, task)))[-1], SignalRefused):
                return
