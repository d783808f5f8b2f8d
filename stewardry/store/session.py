"""One connection to Postgres, and the named queries that run on it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any, Generic, TypeVar
from uuid import UUID

import asyncpg

from stewardry.errors import Forbidden, TaskNotFound, Unavailable
from stewardry.records.events import Event
from stewardry.records.principals import Principal
from stewardry.records.values import JsonObject
from stewardry.store import tenants
from stewardry.store.connections.hosts import STATEMENT_SECONDS, Connection
from stewardry.store.connections.liveness import Statement
from stewardry.store.connections.pool import Pool

Value = TypeVar("Value")

SQL = files("stewardry.store") / "sql"

_BEGIN = "begin; set local idle_in_transaction_session_timeout = '8s'"
"""A worker that is frozen in a transaction holds a task's row. This frees it for the worker that takes over."""
_LONG_SECONDS = 3600.0
_SERVER_TIMEOUTS = (asyncpg.QueryCanceledError, asyncpg.LockNotAvailableError)
_POOLER_TIMEOUTS = (("query timeout",), ("query_timeout",))
_NAMED = re.compile(r"\$(?!own_tenant\b)([a-z_]+)")
_NUMBERED = re.compile(r"\$(\d+)")


class StatementTimeout(Unavailable):
    """Postgres is there, and a statement has run out of time."""

    def __init__(self, name: str, why: str, *, blocked: bool = False) -> None:
        super().__init__(f"The statement {name} timed out in Postgres: {why}.")
        self.blocked = blocked
        """Whether it only waited for another transaction, with no limit set on that by the server."""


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


def _naming(principal: Principal | None) -> str:
    """What tells the audit log's triggers who acts. It goes with `begin`, which takes no arguments, so it is in hex."""
    if principal is None:
        return ""
    known = principal.model_dump_json(include={"name", "roles", "tenant", "via", "token", "token_made_by"})
    return f"; set local stewardry_audit.principal = '{known.encode().hex()}'"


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


class Lookups(list[Lookup[Any]]):
    """The reads of one round trip, as they are collected."""

    def add(self, lookup: Lookup[Value]) -> Lookup[Value]:
        self.append(lookup)
        return lookup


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


class Silent(ConnectionError):
    """A connection was closed because its server was not at work on what it had been sent."""


class Session:
    """One connection, on which queries are run by name. Work that runs none takes none from the pool.

    It is held until the work ends, so work must not wait for Temporal or any other service.
    """

    def __init__(
        self, pool: Pool, losses: int = 0, tenant: str | None = None, principal: Principal | None = None
    ) -> None:
        """`losses` is how many connections the same work has lost as silent."""
        self._pool, self._losses = pool, losses
        self.tenant = tenant
        """If it has one, it runs only the statements that `store.tenants` allows."""
        self.principal = principal
        self._own_keys: set[UUID] = set()
        self._held: Connection | None = None
        self._opened_at = 0.0
        self._begun = False
        self._seconds = STATEMENT_SECONDS
        self.appended: list[Appended] = []
        self.reached = False
        """Whether it has had a connection, to a server that has not proved unreachable since."""
        self.committing = False

    @property
    def acting_tenant(self) -> str | None:
        """The tenant whose authority it has. The platform's staff keep their own while they work within a tenant."""
        return self.principal.tenant if self.principal else self.tenant

    async def __aenter__(self) -> "Session":
        return self

    async def __aexit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        if (held := self._held) is None:
            return
        try:
            if self._begun and not failure:
                self.committing = True
                await self._send("commit", held.execute, "commit")
        except BaseException as error:
            failure = error
            raise
        finally:
            if failure is None:
                await self._pool.release(held)
            elif isinstance(failure, Exception):
                # A pooler would keep its own connection to a server that has become read-only, unless that one ends.
                read_only = isinstance(failure, asyncpg.ReadOnlySQLTransactionError)
                then = query("connections.end_if_read_only") if read_only else ""
                await self._pool.roll_back(held, self._opened_at, begun=self._begun, then=then)
            else:
                self._pool.release_later(held, self._opened_at, begun=self._begun)

    async def connection(self) -> Connection:
        if self._held is None:
            self._held = await self._pool.acquire()
            self._opened_at, self.reached = self._held.opened_at, True
        return self._held

    async def begin(self) -> None:
        """Make the rest of the session one transaction, unless it is already."""
        if not self._begun:
            connection, self._begun = await self.connection(), True
            await self._send("begin", connection.execute, _BEGIN + _naming(self.principal))

    async def take_long(self) -> None:
        """Allow each statement in the rest of the session an hour, whatever the server's `statement_timeout` is."""
        await self.begin()
        await self.run("connections.no_timeout")
        self._seconds = _LONG_SECONDS

    async def rows(self, name: str, *arguments: object) -> list[asyncpg.Record]:
        return await self._send(name, (await self.connection()).fetch, query(name), *arguments)

    async def use_custom_plans(self) -> None:
        """Plan each statement for its arguments. With optional filters, one plan for all would read the whole table."""
        await self.begin()
        await self.run("connections.custom_plans")

    async def rows_by_keywords(self, name: str, /, **arguments: object) -> list[asyncpg.Record]:
        """As `rows`, for a query that names its parameters."""
        text, parameters = _numbered(name)
        return await self._send(name, (await self.connection()).fetch, text, *map(arguments.__getitem__, parameters))

    async def row(self, name: str, *arguments: object) -> asyncpg.Record | None:
        return await self._send(name, (await self.connection()).fetchrow, query(name), *arguments)

    async def row_by_keywords(self, name: str, /, **arguments: object) -> asyncpg.Record | None:
        """As `row`, for a query that names its parameters, as those do that are made of several parts."""
        text, parameters = _numbered(name)
        return await self._send(name, (await self.connection()).fetchrow, text, *map(arguments.__getitem__, parameters))

    async def value(self, name: str, *arguments: object) -> Any:
        return await self._send(name, (await self.connection()).fetchval, query(name), *arguments)

    async def run(self, name: str, *arguments: object) -> None:
        await self._send(name, (await self.connection()).execute, query(name), *arguments)

    async def look_up(self, lookups: Sequence[Lookup[Any]]) -> None:
        """Run some reads in one round trip, and so as of one moment."""
        if not lookups:
            return
        for lookup in lookups:
            await self._ensure_scoped(lookup.name, query(lookup.name), lookup.arguments)
        text = _combined(tuple((lookup.name, len(lookup.arguments)) for lookup in lookups))
        arguments = (argument for lookup in lookups for argument in lookup.arguments)
        name = " with ".join(lookup.name for lookup in lookups)
        (row,) = await self._send(name, (await self.connection()).fetch, text, *arguments)
        for lookup, rows in zip(lookups, row, strict=True):
            lookup.value = lookup.read(rows)

    async def script(self, text: str, name: str = "script") -> None:
        """Run statements that are in no file of queries, and take no arguments."""
        await self._send(name, (await self.connection()).execute, text)

    async def _ensure_scoped(self, name: str, text: str, arguments: Sequence[object]) -> None:
        if self.tenant is None or tenants.is_scoped(text):
            return
        if not (keys := tenants.keys_in(arguments)):
            raise Forbidden(f"This is the platform's, and cannot be done within the tenant {self.tenant} ({name}).")
        if unchecked := keys - self._own_keys:
            self._own_keys |= {row["key"] for row in await self.rows("tenants.own_keys", list(unchecked))}
        if unknown := keys - self._own_keys:
            raise TaskNotFound(f"No task has the key {min(unknown)}.")

    async def _send(self, name: str, method: Callable[..., Awaitable[Value]], text: str, *arguments: object) -> Value:
        """Run a statement. Raises `StatementTimeout` only if the server is known to have been busy with it."""
        await self._ensure_scoped(name, text, arguments)
        text, arguments = tenants.bound(text, arguments, self.tenant)
        statement = Statement(await self.connection(), text, self._losses)
        try:
            with self._pool.liveness.watch(statement):
                return await method(text, *arguments, timeout=self._seconds)
        except _SERVER_TIMEOUTS as error:
            raise StatementTimeout(name, str(error.args[0])) from None
        except TimeoutError:
            if statement.state == "sent" and self._losses > 1:
                raise StatementTimeout(
                    name, f"it or its answer was still on the way after {self._seconds:g} s"
                ) from None
            if statement.state not in ("working", "blocked"):
                raise TimeoutError(f"It did not answer within {self._seconds:g} s.") from None
            blocked = statement.state == "blocked"
            doing = "waiting for a lock or a standby" if blocked else "running"
            raise StatementTimeout(name, f"it was still {doing} after {self._seconds:g} s", blocked=blocked) from None
        except asyncpg.PostgresConnectionError as error:
            # These two limits, the server's and PgBouncer's, end the connection. PgBouncer's has no code of its own.
            said = error.__cause__
            if said and (isinstance(said, asyncpg.TransactionTimeoutError) or said.args in _POOLER_TIMEOUTS):
                raise StatementTimeout(name, str(said.args[0])) from None
            if statement.state not in ("lost", "unreachable"):
                raise
            self.reached = statement.state == "lost"
            raise Silent("The connection has gone silent.") from None
