"""Running the store's functions, and waiting for Postgres to come back."""

import asyncio
import copy
import logging
import time
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Concatenate, Literal, ParamSpec, TypeVar

import asyncpg

from stewardry.errors import Forbidden, Unavailable, cause
from stewardry.records.principals import Principal
from stewardry.records.tenants import valid_tenant
from stewardry.store.connections.hosts import Hosts, NoConnection
from stewardry.store.connections.liveness import Liveness
from stewardry.store.connections.pool import Pool
from stewardry.store.connections.url import DatabaseUrl
from stewardry.store.session import Appended, Session, Silent, StatementTimeout, query

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
)
_MAX_TIMEOUTS = 3
_TIMEOUT_PATIENCE = 20.0
"""Seconds for which work that times out is tried again at least, so that a busy moment troubles nobody."""
_LOCK_PATIENCE = 1800.0
"""The same, for work that only waits for a lock, such as a migration's."""
_log = logging.getLogger("stewardry.store")


class ReadOnly(Unavailable):
    """Postgres answers, and takes no writes."""


class Database:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._owns_pool = True
        self.tenant: str | None = None
        """The tenant that its sessions are confined to."""
        self.principal: Principal | None = None
        """On whose behalf its sessions run, if that is known."""
        self.retry_on_outage = False
        """Whether to wait out an outage. A commit may be repeated then, so every write must be safe to repeat."""
        self.listeners: list[Callable[[Appended], None]] = []
        """They hear of events once those are committed. An event is stored once, so no retry or replay repeats one."""

    @classmethod
    async def connect(cls, url: str, *, size: int = 10) -> "Database":
        """Open a pool of connections. Raises `InvalidInput` for a bad URL, or else `Unavailable`."""
        hosts = Hosts(DatabaseUrl.parse(url))
        pool = Pool(hosts, Liveness(hosts, query("connections.at_work"), query("connections.end_abandoned")), size)
        try:
            await pool.open()
        except NoConnection as error:
            raise _unavailable(error) from None
        return cls(pool)

    @property
    def acting_tenant(self) -> str | None:
        """As `Session.acting_tenant`."""
        return self.principal.tenant if self.principal else self.tenant

    def for_tenant(self, tenant: str | None) -> "Database":
        """The same connections, confined to a tenant. None changes nothing, and another tenant's raises `Forbidden`."""
        if tenant is not None and self.tenant not in (None, tenant):
            raise Forbidden(f"This is confined to the tenant {self.tenant}, and cannot name another.")
        view = copy.copy(self)
        view.tenant, view._owns_pool = self.tenant if tenant is None else valid_tenant(tenant), False
        return view

    def acting_as(self, principal: Principal) -> "Database":
        view = self.for_tenant(principal.tenant)
        view.principal = principal
        return view

    def claimed_by(self, name: str | None) -> "Database":
        """The same, with what it does recorded under a name that nothing proves, unless someone has signed in."""
        if name is None or (self.principal and self.principal.via != "direct"):
            return self
        return self.acting_as(Principal(name=name, roles=[], tenant=self.acting_tenant))

    async def close(self) -> None:
        """Close the connections, unless they are borrowed through `for_tenant` or `acting_as`."""
        if self._owns_pool:
            await self._pool.close()

    async def ensure_writable(self) -> None:
        """Raise `ReadOnly` or `Unavailable` unless a write would be taken. This waits out no outage."""

        async def check(sql: Session) -> None:
            if await sql.value("connections.read_only"):
                raise asyncpg.ReadOnlySQLTransactionError("The server is read-only.")

        await self._run(check, "read", patiently=False)

    async def read(
        self,
        function: Callable[Concatenate[Session, Arguments], Awaitable[Value]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Value:
        """Run a function of the store on one session, outside a transaction, and return its value."""
        return await self._run(lambda session: function(session, *arguments, **keywords), "read")

    async def change(
        self,
        function: Callable[Concatenate[Session, Arguments], Awaitable[Value]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Value:
        """As `read`, for a function that makes its change in one statement, or else calls `Session.begin` itself."""
        return await self._run(lambda session: function(session, *arguments, **keywords), "change")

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

        return await self._run(transaction, "write")

    async def _run(
        self,
        work: Callable[[Session], Awaitable[Value]],
        kind: Literal["read", "change", "write"],
        *,
        patiently: bool = True,
    ) -> Value:
        """Run some work, again if need be.

        Without `retry_on_outage` it gets one more try, on a new connection, if it cannot have been committed.
        """
        patiently = patiently and self.retry_on_outage
        timeouts: list[float] = []
        losses = 0
        for failures in count():
            session, began = Session(self._pool, losses, self.tenant, self.principal), time.monotonic()
            try:
                async with session:
                    value = await work(session)
                break
            except StatementTimeout as error:
                timeouts.append(began)
                patience = _LOCK_PATIENCE if error.blocked else _TIMEOUT_PATIENCE
                if not patiently or (len(timeouts) >= _MAX_TIMEOUTS and time.monotonic() - timeouts[0] > patience):
                    raise
                if len(timeouts) == 1:
                    _log.warning("%s It will be tried again.", error)
            except asyncpg.InsufficientPrivilegeError as error:
                raise Unavailable(
                    f"STEWARDRY_DATABASE_URL's role lacks a right: {error.args[0]}. It should own the schema, as after "
                    "`create schema stewardry authorization ROLE`."
                ) from None
            except Exception as error:
                if not _is_outage(error):
                    raise
                losses += isinstance(error, Silent) and session.reached
                uncommitted = kind == "read" or (kind == "write" and not session.committing)
                repeatable = uncommitted or isinstance(error, asyncpg.ReadOnlySQLTransactionError)
                if not patiently and (failures or not (session.reached and repeatable)):
                    raise _unavailable(error) from None
                if patiently and failures == len(timeouts):
                    _log.warning("Waiting for Postgres: %s", cause(error))
            await asyncio.sleep(0.1 * min(20, 2 ** min(failures, 5)))
        for appended in session.appended:
            for listener in self.listeners:
                listener(appended)
        return value


def _is_outage(error: Exception) -> bool:
    if isinstance(error, asyncpg.InterfaceError | asyncpg.InternalClientError):
        # These are how asyncpg reports a connection that died under it, but also arguments of the wrong type.
        return not isinstance(error, ValueError) and "pool is clos" not in str(error)
    return isinstance(error, _OUTAGES)


def _unavailable(error: Exception) -> Unavailable:
    kind = ReadOnly if isinstance(error, asyncpg.ReadOnlySQLTransactionError) else Unavailable
    return kind(f"Postgres cannot be used; check STEWARDRY_DATABASE_URL. {cause(error)}")
