"""Sharing a worker's slots between agents, between tenants, and between model calls and tool calls.

Temporal's priority and fairness decide what a worker is given next, but only a worker that has room is given
anything. So a worker takes more activities than it runs. Any agent may use all the common slots, and each has a few
more that no other can take: some for its steps, and some for its calls. What finds no slot waits here, and is given
back to Temporal when that keeps the worker from being given others.

One tenant gets only a part of an agent's own slots, so some are left for the others however many common ones it has.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Literal, NamedTuple

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from stewardry.temporal import protocol

Kind = Literal["step", "read", "write"]

_UNCOUNTED = 2
"""Room for the brief activities that take no slot, such as the review of an answer."""
_GIVE_BACK_EVERY = 0.1
_LONGEST_WAIT = 20.0
"""Seconds after which an activity is given back in any case, since another worker may have room."""
_TENANTS_TO_FILL = 4
"""How many tenants it takes to use up an agent's own slots."""
_ATTEMPTS_TO_SPARE = 25
"""Past this attempt the workflow starts the activity afresh, so that waiting never uses up its retries."""


class _Lane(NamedTuple):
    agent: str
    kind: Kind
    tenant: str | None


class Slots:
    """Those of one task queue."""

    def __init__(self, common: int, agents: Collection[str]) -> None:
        self._common, self._agents = common, agents
        self._own = max(1, common // (6 * len(agents) or 1))
        self._most = common + 3 * self._own * len(agents)
        self._running: Counter[_Lane] = Counter()
        self._beyond: dict[asyncio.Future[bool], _Lane] = {}
        """Those that were let in while no common slot was free."""
        self._lines: defaultdict[_Lane, deque[asyncio.Future[bool]]] = defaultdict(deque)
        self._staying: set[asyncio.Future[bool]] = set()
        self._taken = 0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def activities(self) -> int:
        """How many the worker is to take from Temporal at once."""
        return self._most + _UNCOUNTED

    @asynccontextmanager
    async def hold(
        self, agent: str, kind: Kind, tenant: str | None = None, *, stay: bool = False
    ) -> AsyncIterator[None]:
        """Wait for a slot and hold it, or end the attempt so that Temporal queues it again, unless it must `stay`."""
        lane = _Lane(agent if agent in self._agents else "", kind, tenant)
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._taken += 1
        try:
            if self._has_room(lane):
                self._admit(lane, turn)
                self._give_back()
            else:
                await self._wait(lane, turn, stay=stay)
            if not (turn.done() and turn.result()):
                raise _busy()
            yield
        finally:
            self._taken -= 1
            if not turn.done():
                self._lines[lane].remove(turn)
            elif turn.result():
                self._running -= Counter([lane])
                self._beyond.pop(turn, None)
                self._admit_next()
            if not self._lines.get(lane):
                self._lines.pop(lane, None)

    def _has_room(self, lane: _Lane) -> bool:
        if self._running.total() < self._common:
            return True
        share = self._own if lane.tenant is None else max(1, self._own // _TENANTS_TO_FILL)
        used = sum((other.agent, other.kind) == (lane.agent, lane.kind) for other in self._beyond.values())
        return self._running[lane] < share and used < self._own

    def _admit(self, lane: _Lane, turn: asyncio.Future[bool]) -> None:
        if self._running.total() >= self._common:
            self._beyond[turn] = lane
        self._running[lane] += 1
        turn.set_result(True)

    async def _wait(self, lane: _Lane, turn: asyncio.Future[bool], *, stay: bool) -> None:
        self._lines[lane].append(turn)
        self._staying |= {turn} if stay else set()
        if self._timer is None:
            self._give_back_later()
        try:
            await asyncio.wait([turn], timeout=None if stay else _LONGEST_WAIT)
        finally:
            self._staying.discard(turn)

    def _admit_next(self) -> None:
        """Give free slots to those that wait: writes first, and then the tenant and the lane that have the fewest."""
        while lanes := [lane for lane, line in self._lines.items() if line and self._has_room(lane)]:
            by_tenant = Counter(running.tenant for running in self._running.elements())
            lane = min(lanes, key=lambda lane: (lane.kind != "write", by_tenant[lane.tenant], self._running[lane]))
            self._admit(lane, self._lines[lane].popleft())
            self._give_back_later()  # While slots come free by themselves, none has to be made.

    def _give_back_later(self) -> None:
        def due() -> None:
            self._timer = None
            self._give_back()

        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_GIVE_BACK_EVERY, due)

    def _give_back(self) -> None:
        """If the worker can take no more, give back the activity that has waited longest in the longest line."""
        if self._taken < self._most:
            return
        for line in sorted(self._lines.values(), key=len, reverse=True):
            if turn := next((turn for turn in line if turn not in self._staying), None):
                line.remove(turn)
                turn.set_result(False)
                return


def _busy() -> ApplicationError:
    return ApplicationError(
        "the worker had no slot for it",
        type=protocol.BUSY,
        next_retry_delay=timedelta(milliseconds=1),
        non_retryable=activity.info().attempt >= _ATTEMPTS_TO_SPARE or activity.info().is_local,
        category=ApplicationErrorCategory.BENIGN,
    )
