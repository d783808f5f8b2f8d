"""What is opened with a credential, such as a session or a token, kept for that credential alone."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from stewardry.records.credentials import Owner
from stewardry_activities.credentials.call import Resolved
from stewardry_activities.tools.source import Unsent

IDLE_SECONDS = 120.0


class _Closable(Protocol):
    async def close(self) -> None: ...


Opened = TypeVar("Opened", bound=_Closable)
_Key = tuple[Hashable, str]
"""What it is for and whose it is; and the identity of the values."""


@dataclass
class _Entry(Generic[Opened]):
    opened: Opened
    tenant: str | Owner
    """Whose share it counts in. A user who has no tenant has a share of their own."""
    users: int = 0
    timer: asyncio.TimerHandle | None = None


class PerCredential(Generic[Opened]):
    """Keeps at most `most`. One is closed once it is idle, its room is needed, or its credential has a new value."""

    def __init__(
        self, what: str, most: int, idle: float | None = None, busy: Callable[[Opened], bool] = lambda opened: False
    ) -> None:
        """`busy` says whether one is still needed though no call is using it."""
        self._what, self._most, self._idle, self._busy = what, most, idle or IDLE_SECONDS, busy
        self._entries: dict[_Key, _Entry[Opened]] = {}
        """The one that was used last comes last."""
        self._opening = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def opened(self) -> list[Opened]:
        return [entry.opened for entry in self._entries.values()]

    @asynccontextmanager
    async def use(
        self, credentials: Resolved, open_one: Callable[[], Awaitable[Opened]], place: Hashable = None
    ) -> AsyncIterator[Opened]:
        """Lend the one of these credentials and this `place`, opened if need be. Raises `Unsent` without room."""
        key = ((place, credentials.holder), credentials.identity)
        tenant = credentials.owner.tenant or credentials.owner
        async with self._opening:
            if key not in self._entries or self._is_free(self._entries[key]):
                self._ensure_share(tenant)
            if key not in self._entries:
                self._make_room(key)
            self._entries[key] = entry = self._entries.pop(key, None) or _Entry(await open_one(), tenant)
        entry.users += 1
        try:
            yield entry.opened
        finally:
            entry.users -= 1
            self._close_when_idle(key, entry)

    def _ensure_share(self, tenant: str | Owner) -> None:
        """Raise `Unsent` unless a tenant is using fewer than are left. So one gets half, and several leave some too."""
        using = [entry.tenant for entry in self._entries.values() if not self._is_free(entry)]
        if (own := using.count(tenant)) and own >= self._most - len(using):
            raise Unsent(f"the task's tenant is using its whole share of this worker's {self._what}")

    def _make_room(self, wanted: _Key) -> None:
        for key in [key for key, entry in self._entries.items() if self._is_free(entry) and key[0] == wanted[0]]:
            self._close(key)
        if len(self._entries) >= self._most:
            if (oldest := next((key for key, entry in self._entries.items() if self._is_free(entry)), None)) is None:
                raise Unsent(f"all {self._most} of this worker's {self._what} are in use, with other credentials")
            self._close(oldest)

    def _is_free(self, entry: _Entry[Opened]) -> bool:
        return not entry.users and not self._busy(entry.opened)

    def _close_when_idle(self, key: _Key, entry: _Entry[Opened]) -> None:
        def look() -> None:
            if self._is_free(entry):
                self._close(key)
            else:
                self._close_when_idle(key, entry)

        if entry.timer:
            entry.timer.cancel()
        if self._entries.get(key) is entry:
            entry.timer = asyncio.get_running_loop().call_later(self._idle, look)

    def _close(self, key: _Key) -> None:
        entry = self._entries.pop(key)
        if entry.timer:
            entry.timer.cancel()
        self._closing.add(closing := asyncio.create_task(entry.opened.close()))
        closing.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        for key in list(self._entries):
            self._close(key)
        await asyncio.gather(*self._closing)
