"""Telling a statement that takes long from a connection that has gone silent.

The two look alike from here, and TCP's keepalives see no further than the next proxy. So a new connection asks the
server whether it is at work on each statement that is overdue. A statement that answers in time costs nothing.

The server cannot tell that a client has gone silent either, so the same connection ends a session that has been left
holding a lock.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

import asyncpg

from stewardry.errors import InvalidInput
from stewardry.store.connections.hosts import Connection, Hosts, NoConnection

OVERDUE_SECONDS = 2.0
_TICK_SECONDS = 0.5
_ANSWER_SECONDS = 3.0
_ABANDONED_AFTER = timedelta(seconds=10)
_log = logging.getLogger("stewardry.store")


@dataclass(eq=False)
class Statement:
    """One that has been sent, and has no answer yet."""

    connection: Connection
    text: str
    losses: int = 0
    """How often its work has been lost before. A large value on a slow link looks the same, so each loss buys time."""
    ask_at: float = field(init=False)
    state: Literal["sent", "working", "blocked", "missing", "lost", "unreachable"] = "sent"
    """What the server last said. Once is not enough to call it lost: its answer may be on the way."""

    def __post_init__(self) -> None:
        self.ask_at = time.monotonic() + OVERDUE_SECONDS * 4 ** min(self.losses, 3)


class Liveness:
    def __init__(self, hosts: Hosts, question: str, end_abandoned: str) -> None:
        self._hosts, self._question, self._end_abandoned = hosts, question, end_abandoned
        self._statements: set[Statement] = set()
        self._watching: asyncio.Task[None] | None = None

    @contextmanager
    def watch(self, statement: Statement) -> Iterator[None]:
        """Meanwhile, close the statement's connection if it proves silent."""
        self._statements.add(statement)
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            self._statements.remove(statement)

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()

    async def _watch(self) -> None:
        while self._statements:
            await asyncio.sleep(_TICK_SECONDS)
            if overdue := [statement for statement in self._statements if statement.ask_at < time.monotonic()]:
                # A server or pooler that is too busy to say leaves the statements to their own time limit.
                with suppress(OSError, InvalidInput, asyncpg.PostgresError, asyncpg.InterfaceError):
                    await self._ask_about(overdue)

    async def _ask_about(self, statements: list[Statement]) -> None:
        for statement in statements:
            statement.ask_at = time.monotonic() + OVERDUE_SECONDS
        try:
            probe = await self._hosts.connect()
        except NoConnection as error:
            for statement in self._statements.intersection(() if error.turned_away else statements):
                statement.state = "unreachable"
                statement.connection.terminate()
            return
        try:
            await self._look_up(probe, [*self._statements.intersection(statements)])
            if any(statement.state == "blocked" for statement in self._statements):
                for process, _ in await probe.fetch(self._end_abandoned, _ABANDONED_AFTER, timeout=_ANSWER_SECONDS):
                    _log.warning("Ended Postgres's process %d, which held a lock for a client gone silent.", process)
        finally:
            probe.terminate()

    async def _look_up(self, probe: Connection, statements: list[Statement]) -> None:
        if not statements:
            return
        processes = [statement.connection.get_server_pid() for statement in statements]
        texts = [statement.text for statement in statements]
        rows = await probe.fetch(self._question, probe.get_server_pid(), processes, texts, timeout=_ANSWER_SECONDS)
        for statement, (blocked,) in zip(statements, rows, strict=True):
            if statement not in self._statements:
                continue
            if blocked is not None:
                statement.state = "blocked" if blocked else "working"
            elif statement.state != "missing":
                statement.state, statement.ask_at = "missing", 0
            else:
                statement.state = "lost"
                statement.connection.terminate()
