"""Connections, named queries, and waiting for Postgres to come back."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg
from pydantic_core import from_json, to_json

from stewardry.errors import InvalidInput, Unavailable, cause

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

    from stewardry.store.events import Appended

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

SQL = files("stewardry.store") / "sql"

_OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
)
_BEGIN = "begin; set local idle_in_transaction_session_timeout = '8s'"
"""A worker that is frozen in a transaction holds a task's row. This frees it for the worker that takes over."""
_log = logging.getLogger("stewardry.store")


@cache
def query(name: str) -> str:
    """The SQL under `-- name: save` in `steps.sql`, for `steps.save`. `-- include: NAME` stands for another's."""
    file, title = name.split(".")
    parts = re.split(r"^-- name: (\w+)$", (SQL / "queries" / f"{file}.sql").read_text("utf-8"), flags=re.MULTILINE)
    return re.sub(r"-- include: (\S+)", lambda found: query(found[1]), parts[parts.index(title) + 1])


class Session:
    """One connection, on which queries are run by name. Work that runs none takes none from the pool."""

    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool
        self._held: PoolConnectionProxy[asyncpg.Record] | None = None
        self.appended: list[Appended] = []

    async def connection(self) -> "PoolConnectionProxy[asyncpg.Record]":
        if self._held is None:
            self._held = await self._pool.acquire()
        return self._held

    async def release(self) -> None:
        if self._held is not None:
            await self._pool.release(self._held)

    async def rows(self, name: str, *arguments: object) -> list[asyncpg.Record]:
        return await (await self.connection()).fetch(query(name), *arguments)

    async def fitted(self, name: str, *arguments: object) -> list[asyncpg.Record]:
        """For a query with optional filters, whose one plan for all arguments would read the whole table."""
        connection = await self.connection()
        async with nullcontext() if connection.is_in_transaction() else connection.transaction():
            await connection.execute("set local plan_cache_mode = force_custom_plan")
            return await self.rows(name, *arguments)

    async def row(self, name: str, *arguments: object) -> asyncpg.Record | None:
        return await (await self.connection()).fetchrow(query(name), *arguments)

    async def value(self, name: str, *arguments: object) -> Any:
        return await (await self.connection()).fetchval(query(name), *arguments)

    async def run(self, name: str, *arguments: object) -> None:
        await (await self.connection()).execute(query(name), *arguments)

    async def script(self, text: str, timeout: float | None = None) -> None:
        """Statements that have no name and take no arguments."""
        await (await self.connection()).execute(text, timeout=timeout)


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool
        self.patient = False
        """Whether to wait out an outage. A commit may be repeated then, so every write must be safe to repeat."""
        self.listeners: list[Callable[[Appended], None]] = []
        """They hear of events once those are committed. An event is stored once, so no retry or replay repeats one."""

    @classmethod
    async def connect(cls, url: str, *, size: int = 10) -> "Database":
        """`?pgbouncer=true` in the URL is for a pooler that cannot keep prepared statements between transactions."""
        try:
            options = dict(parse_qsl(urlsplit(url).query))
            cached = 0 if options.pop("pgbouncer", None) == "true" else 100
            url = url.partition("?")[0] + (f"?{urlencode(options)}" if options else "")
            pool = await asyncpg.create_pool(
                url,
                min_size=1,
                max_size=size,
                init=_use_json,
                reset=_keep,
                timeout=10,
                command_timeout=60,
                statement_cache_size=cached,
            )
        except ValueError:
            raise InvalidInput("STEWARDRY_DATABASE_URL should read postgresql://user:password@host:port/name") from None
        except (OSError, asyncpg.PostgresError) as error:
            raise _unavailable(error) from None
        return cls(pool)

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self._pool.close(), 5)
        except TimeoutError:
            self._pool.terminate()

    async def read(
        self,
        function: Callable[Concatenate[Session, Arguments], Awaitable[Value]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Value:
        return await self._run(lambda session: function(session, *arguments, **keywords))

    statement = read
    """For a change that needs no transaction around it."""

    async def write(
        self,
        function: Callable[Concatenate[Session, Arguments], Awaitable[Value]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Value:
        """As `read`, in one transaction."""

        async def transaction(session: Session) -> Value:
            connection = await session.connection()
            try:
                await connection.execute(_BEGIN)
                value = await function(session, *arguments, **keywords)
            except BaseException:
                with suppress(Exception):  # The pool drops a connection that is broken.
                    await connection.execute("rollback")
                raise
            await connection.execute("commit")
            return value

        return await self._run(transaction)

    async def change(
        self,
        one_statement: bool,
        function: Callable[Concatenate[Session, Arguments], Awaitable[Value]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Value:
        """As `write`. A function that is known to run one statement is spared a transaction's two round trips."""
        return await (self.statement if one_statement else self.write)(function, *arguments, **keywords)

    async def _run(self, work: Callable[[Session], Awaitable[Value]]) -> Value:
        delay = 0.0
        while True:
            session = Session(self._pool)
            try:
                try:
                    value = await work(session)
                finally:
                    await session.release()
                break
            except Exception as error:
                if not _is_outage(error):
                    raise
                if not self.patient:
                    raise _unavailable(error) from None
                if not delay:
                    _log.warning("Waiting for Postgres: %s", error)
            delay = min(2.0, delay * 2 or 0.1)
            await asyncio.sleep(delay)
        for appended in session.appended:
            for listener in self.listeners:
                listener(appended)
        return value


def _is_outage(error: Exception) -> bool:
    if isinstance(error, asyncpg.InterfaceError | asyncpg.InternalClientError):
        # These are how asyncpg reports a connection that died under it, but also arguments of the wrong type.
        return not isinstance(error, ValueError) and "pool is clos" not in str(error)
    return isinstance(error, (*_OUTAGES, asyncpg.IdleInTransactionSessionTimeoutError))


def _unavailable(error: Exception) -> Unavailable:
    return Unavailable(f"Postgres cannot be used; check STEWARDRY_DATABASE_URL. {cause(error)}")


async def _use_json(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    await connection.set_type_codec("json", schema="pg_catalog", encoder=to_json, decoder=from_json, format="binary")


async def _keep(connection: object) -> None:
    """No session state is ever set, so there is none to reset: that saves a round trip and suits PgBouncer."""
