"""One connection to Postgres, and the named queries that run on it."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from uuid import UUID

import asyncpg

from stewardry.records.events import Event
from stewardry.records.values import JsonObject

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

Value = TypeVar("Value")

SQL = files("stewardry.store") / "sql"

_BEGIN = "begin; set local idle_in_transaction_session_timeout = '8s'"
"""A worker that is frozen in a transaction holds a task's row. This frees it for the worker that takes over."""
_NAMED = re.compile(r"\$([a-z_]+)")
_NUMBERED = re.compile(r"\$(\d+)")


@cache
def query(name: str) -> str:
    """The SQL under `-- name: save` in `steps.sql`, for `steps.save`. `-- include: NAME` stands for another's."""
    file, title = name.split(".")
    parts = re.split(r"^-- name: (\w+)$", (SQL / "queries" / f"{file}.sql").read_text("utf-8"), flags=re.MULTILINE)
    return re.sub(r"-- include: (\S+)", lambda found: query(found[1]), parts[parts.index(title) + 1])


@cache
def _numbered(name: str) -> tuple[str, list[str]]:
    """A query whose parameters read `$task`, as Postgres takes it, and those parameters in order."""
    parameters = list(dict.fromkeys(_NAMED.findall(query(name))))
    return _NAMED.sub(lambda found: f"${parameters.index(found[1]) + 1}", query(name)), parameters


@cache
def _combined(queries: tuple[tuple[str, int], ...]) -> str:
    """One statement with a column of rows for each query. Each comes with its number of parameters."""
    columns, before = [], 0
    for name, count in queries:
        columns.append(f"to_json(array(select found from ({_renumbered(query(name), before)}\n) found))")
        before += count
    return f"select {', '.join(columns)}"


def _renumbered(text: str, before: int) -> str:
    return _NUMBERED.sub(lambda found: f"${int(found[1]) + before}", text.strip().removesuffix(";"))


class Lookup(Generic[Value]):
    """A read that can share a round trip with others. `Session.look_up` gives it its `value`.

    `read` makes that of the query's rows, which it gets as JSON.
    """

    value: Value

    def __init__(self, name: str, *arguments: object, read: Callable[[list[JsonObject]], Value]) -> None:
        self.name, self.arguments, self.read = name, arguments, read

    async def run(self, sql: "Session") -> Value:
        """Look this up alone."""
        await sql.look_up([self])
        return self.value


@dataclass(frozen=True)
class Appended:
    """Events that a session has stored, and their task."""

    key: UUID
    id: str
    agent: str
    version: str | None
    above: list[UUID]
    created_at: datetime
    events: Sequence[Event]


class Session:
    """One connection, on which queries are run by name. Work that runs none takes none from the pool."""

    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool
        self._held: PoolConnectionProxy[asyncpg.Record] | None = None
        self._begun = False
        self.appended: list[Appended] = []

    async def __aenter__(self) -> "Session":
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if self._held is None:
            return
        try:
            if self._begun and failure:
                with suppress(Exception):  # The pool drops a connection that is broken.
                    await self._held.execute("rollback")
            elif self._begun:
                await self._held.execute("commit")
        finally:
            await self._pool.release(self._held)

    async def connection(self) -> "PoolConnectionProxy[asyncpg.Record]":
        if self._held is None:
            self._held = await self._pool.acquire()
        return self._held

    async def begin(self) -> None:
        """Make the rest of the session one transaction, unless it is already."""
        if not self._begun:
            connection, self._begun = await self.connection(), True
            await connection.execute(_BEGIN)

    async def rows(self, name: str, *arguments: object) -> list[asyncpg.Record]:
        return await (await self.connection()).fetch(query(name), *arguments)

    async def rows_with_custom_plan(self, name: str, *arguments: object) -> list[asyncpg.Record]:
        """As `rows`, for a query with optional filters, whose one plan for all arguments would read the whole table."""
        connection = await self.connection()
        async with nullcontext() if connection.is_in_transaction() else connection.transaction():
            await connection.execute("set local plan_cache_mode = force_custom_plan")
            return await self.rows(name, *arguments)

    async def row(self, name: str, *arguments: object) -> asyncpg.Record | None:
        return await (await self.connection()).fetchrow(query(name), *arguments)

    async def row_by_keywords(self, name: str, /, **arguments: object) -> asyncpg.Record | None:
        """As `row`, for a query that names its parameters, as those do that are made of several parts."""
        text, parameters = _numbered(name)
        return await (await self.connection()).fetchrow(text, *map(arguments.__getitem__, parameters))

    async def value(self, name: str, *arguments: object) -> Any:
        return await (await self.connection()).fetchval(query(name), *arguments)

    async def run(self, name: str, *arguments: object) -> None:
        await (await self.connection()).execute(query(name), *arguments)

    async def look_up(self, lookups: Sequence[Lookup[Any]]) -> None:
        """Run some reads in one round trip, and so as of one moment."""
        if not lookups:
            return
        text = _combined(tuple((lookup.name, len(lookup.arguments)) for lookup in lookups))
        arguments = (argument for lookup in lookups for argument in lookup.arguments)
        (row,) = await (await self.connection()).fetch(text, *arguments)
        for lookup, rows in zip(lookups, row, strict=True):
            lookup.value = lookup.read(rows)

    async def script(self, text: str, timeout: float | None = None) -> None:
        """Run statements that have no name and take no arguments."""
        await (await self.connection()).execute(text, timeout=timeout)
