"""The people, who answer what is in the inbox.

An answer that was delivered is not repeated, so a lost one shows. Only a restore makes them look at everything again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from benchmarks.chaos.agent_files import poison_runs
from benchmarks.chaos.evidence import Alarm, Consent, Doubt, Evidence, HandedOver, Raise
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.interventions import OPERATOR, Interventions
from benchmarks.chaos.outages import patiently
from benchmarks.chaos.playbook import ALREADY_DONE
from benchmarks.chaos.saboteur import Saboteur
from benchmarks.chaos.workload import FRUGAL
from stewardry.client.client import Client
from stewardry.errors import Refused, TaskNotFound, Unavailable
from stewardry.items import Approval, Handover, Item, UnknownOutcome
from stewardry.records.events import SignalRefused
from stewardry.temporal.commands import Delivery

_LOST = "Postgres has lost"
_QUIET = 4.0
"""Seconds that a request gets to arrive, after its sender has given up on it or has thawed."""
_LEFT_SHORT = 2.0
"""Seconds for which a budget stays spent, in which a runtime that would pass it can."""
_log = logging.getLogger("chaos")


@dataclass(frozen=True)
class _Card:
    """An item as it was seen. A restore may open it again, or give its id to another."""

    task: str
    id: str
    restores: int


class Operators:
    def __init__(
        self, evidence: Evidence, client: Client, fleet: Fleet, saboteur: Saboteur, interventions: Interventions
    ) -> None:
        self._evidence, self._client, self._fleet = evidence, client, fleet
        self._saboteur, self._interventions = saboteur, interventions
        self._writes = {write.ref: write for job in evidence.jobs for write in job.writes}
        self._open: set[_Card] = set()
        self._seen: set[_Card] = set()
        self._raising = asyncio.Lock()

    async def attend(self) -> None:
        """Until it is cancelled."""
        async with asyncio.TaskGroup() as answers:
            while True:
                restores = len(self._evidence.restores)
                inbox = await patiently(partial(self._client.inbox, limit=len(self._evidence.jobs)))
                if restores == len(self._evidence.restores):
                    items = {_Card(entry.task, entry.item.id, restores): entry.item for entry in inbox}
                    for card in (card for card in items if card not in self._seen):
                        answers.create_task(self._answer(card, items[card]))
                    self._open = set(items)
                    self._seen |= self._open
                await asyncio.sleep(0.25)

    async def _answer(self, card: _Card, item: Item) -> None:
        resume = partial(self._client.resume, card.task, by=OPERATOR, id=item.id)
        if isinstance(item, Handover) and item.cause != "restore":
            cause, runs = "stalled" if item.stalled else item.cause, poison_runs(self._fleet.agents)
            self._evidence.handovers.append(HandedOver(card.task, cause, item.reason, poison_runs=runs))
        match item:
            case Approval():
                await self._decide(card, item)
            case UnknownOutcome(discrepancy=True) if item.reason.startswith(_LOST):
                self._evidence.alarms.append(Alarm(card.task))
                await self._deliver("lost write acknowledged", card, self._resolving(card, item, landed=True))
            case UnknownOutcome():
                self._evidence.doubts.append(Doubt(card.task, ref := item.arguments["ref"], item.tool, item.reason))
                landed = await self._landed(ref)
                kind = "said landed" if landed else "said not landed"
                await self._deliver(kind, card, self._resolving(card, item, landed=landed))
            case Handover(hold="daily_cost", budget=float(budget)):
                await self._raise_budget(budget)
            case Handover(stalled=True):
                pass  # The watchdog closes it once the task moves.
            case Handover(hold="halt"):
                await self._interventions.held(self._client)
            case Handover(cause="restore"):
                self._evidence.alarms.append(Alarm(card.task))
                await self._deliver("resumed after a restore", card, resume)
            case Handover():
                await self._deliver("resumed", card, resume)

    async def _decide(self, card: _Card, item: Approval) -> None:
        """They keep no list of what they have approved. Only the runtime's warning makes them refuse a repeat."""
        write = self._writes[item.arguments["ref"]]
        await self._saboteur.before_approval(write.ref)
        await self._interventions.passing("approval", write.ref)

        async def reject(kind: str, **why: str) -> None:
            self._evidence.rejections.append(write.ref)
            await self._deliver(kind, card, partial(self._client.reject, card.task, item.id, by=OPERATOR, **why))

        if write.verdict == "rejected":
            return await reject("rejected")
        if _LOST in item.rule:
            if await self._landed(write.ref):
                return await reject("lost write rejected", note=ALREADY_DONE)
        elif "the same write" in item.rule:
            return await reject(write.repeat or "rejected")
        # Some edits bring the amount below that at which anyone is asked, and some do not.
        edit = item.arguments | {"amount": write.amount * 2 // 3} if write.verdict == "edited" else None
        self._evidence.consents.setdefault(write.ref, []).append(Consent(item.tool, edit or item.arguments))
        approve = partial(
            self._client.approve, card.task, item.id, by=OPERATOR, arguments=edit, seen=item.message_count
        )
        return await self._deliver("edited" if edit else "approved", card, approve)

    def _resolving(self, card: _Card, item: UnknownOutcome, *, landed: bool) -> Callable[[], Awaitable[Delivery]]:
        return partial(self._client.resolve, card.task, item.id, by=OPERATOR, landed=landed, seen=item.message_count)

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
        """By one stage, unless it has been raised since it held the task."""
        stage = self._evidence.first_budget.amount
        async with self._raising:
            (today,) = await patiently(partial(self._client.controls.spending, FRUGAL))
            if spent_budget < (today.budget or 0) - stage / 2:
                return
            await asyncio.sleep(_LEFT_SHORT)

            async def raise_it() -> None:
                self._evidence.raises.append(raised := Raise(spent_budget + stage))
                try:
                    await self._client.controls.set_budget(FRUGAL, raised.amount)
                finally:
                    raised.returned = time.monotonic()

            await patiently(raise_it)
            self._evidence.count("budget raised")

    def _is_open(self, card: _Card) -> bool:
        return card in self._open and card.restores == len(self._evidence.restores)

    async def _deliver(self, kind: str, card: _Card, send: Callable[[], Awaitable[Delivery]]) -> None:
        """If the task has said that it was not taken, the item is read and answered afresh."""
        while self._is_open(card):
            try:
                if await send() == "taken" or not await self._refused_later(card):
                    return self._evidence.count(kind)
            except Unavailable:
                await asyncio.sleep(0.5)
                continue
            except (Refused, TaskNotFound) as refusal:
                _log.debug("%s refused the answer '%s': %s", card.task, kind, refusal)
                await asyncio.sleep(1)
            return self._seen.discard(card)
        self._seen.discard(card)  # After a restore, an item may close and then open again under its id.
        return self._evidence.count(kind, hit=False)

    async def _refused_later(self, card: _Card) -> bool:
        """The refusal of an answer that was queued shows only as the task's latest event."""
        while self._is_open(card):
            await asyncio.sleep(2)
            with suppress(TaskNotFound):
                events = await patiently(partial(self._client.events, card.task))
                if events and isinstance(events[-1], SignalRefused):
                    return True
        return False
