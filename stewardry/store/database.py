"""The pool of connections, and waiting for Postgres to come back."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg
from pydantic_core import from_json, to_json

from stewardry.errors import InvalidInput, Unavailable, cause
from stewardry.store.session import Appended, Session

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
)
_log = logging.getLogger("stewardry.store")


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool
        self.retry_on_outage = False
        """Whether to wait out an outage. A commit may be repeated then, so every write must be safe to repeat."""
        self.listeners: list[Callable[[Appended], None]] = []
        """They hear of events once those are committed. An event is stored once, so no retry or replay repeats one."""

    @classmethod
    async def connect(cls, url: str, *, size: int = 10) -> "Database":
        """Open a pool of connections. Raises `InvalidInput` for a bad URL, or else `Unavailable`.

        `?pgbouncer=true` in the URL is for a pooler that cannot keep prepared statements between transactions.
        """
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
        """Run a function of the store on one session, outside a transaction, and return its value."""
        return await self._run(lambda session: function(session, *arguments, **keywords))

    change = read
    """As `read`, for a function that makes its change in one statement, or else calls `Session.begin` itself."""

    async def write(
        self,
        function: Callable[Concatenate[Session, Arguments], Awaitable[Value]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Value:
        """As `read`, in one transaction."""

        async def transaction(session: Session) -> Value:
            await session.begin()
            return await function(session, *arguments, **keywords)

        return await self._run(transaction)

    async def _run(self, work: Callable[[Session], Awaitable[Value]]) -> Value:
        delay = 0.0
        while True:
            try:
                async with Session(self._pool) as session:
                    value = await work(session)
                break
            except Exception as error:
                if not _is_outage(error):
                    raise
                if not self.retry_on_outage:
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
    """Leave a connection as it is when it returns to the pool.

    No session state is ever set, so there is none to reset: that saves a round trip and suits PgBouncer.
    """
