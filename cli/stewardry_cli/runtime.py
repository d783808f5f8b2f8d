"""Running a command's work against the configured servers, or else the embedded ones."""

import asyncio
import inspect
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from stewardry_cli.options import Tenant, me

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.settings import Settings

Value = TypeVar("Value")
Command = TypeVar("Command", bound=Callable[..., None])
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_tenant: ContextVar[str | None] = ContextVar("tenant", default=None)


@contextmanager
def servers() -> Iterator["Settings"]:
    from stewardry.settings import Settings
    from stewardry_workers.embedded.servers import EmbeddedServers

    _interrupt_on_signals()
    settings = Settings.load()
    if not settings.wants_embedded():
        yield settings
        return
    with EmbeddedServers(settings) as addresses:
        run(apply_migrations(addresses.database_url))
        yield settings.at(addresses)


@contextmanager
def scratch_host(use_servers: bool) -> Iterator["Settings | None"]:
    """Yield the settings of the servers that scratch databases are made on, or None for throwaway servers."""
    with servers() if use_servers else nullcontext() as settings:
        yield settings


async def apply_migrations(database_url: str) -> list[str]:
    from stewardry.store import migrations
    from stewardry.store.database import Database

    database = await Database.connect(database_url, size=1)
    try:
        return await database.write(migrations.migrate)
    finally:
        await database.close()


def within_tenant(command: Command) -> Command:
    """Give a command the option `--tenant`, which confines the client that `with_client` gives it."""

    @wraps(command)
    def confined(*, tenant: str | None = None, **arguments: Any) -> None:
        before = _tenant.set(tenant)
        try:
            command(**arguments)
        finally:
            _tenant.reset(before)

    signature = inspect.signature(command)
    option = inspect.Parameter("tenant", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Tenant)
    confined.__signature__ = signature.replace(parameters=[*signature.parameters.values(), option])  # type: ignore[attr-defined]
    confined.__annotations__ = command.__annotations__ | {"tenant": Tenant}
    return cast(Command, confined)


def with_client(work: Callable[["Client"], Awaitable[Value]]) -> Value:
    from stewardry.client.client import Client
    from stewardry.records.principals import Principal

    async def connected(settings: "Settings") -> Value:
        async with await Client.connect(settings) as client:
            return await work(client.acting_as(Principal(name=me(), roles=[])).for_tenant(_tenant.get()))

    with servers() as settings:
        return run(connected(settings))


def run(work: Coroutine[Any, Any, Value]) -> Value:
    """Run a coroutine. A signal to stop cancels it, lets it clean up, and then raises `KeyboardInterrupt`."""
    import uvloop

    from stewardry_workers.telemetry.logs import forward_temporal_logs

    forward_temporal_logs()

    async def cancellable() -> Value:
        task = asyncio.ensure_future(work)
        for stop in _STOPS:
            # Only the first counts: a terminal and a parent may each send one, and a drain must not be cut short.
            asyncio.get_running_loop().add_signal_handler(stop, lambda: task.cancelling() or task.cancel())
        return await task

    try:
        return uvloop.run(cancellable())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        _interrupt_on_signals()


def _interrupt_on_signals() -> None:
    for stop in _STOPS:
        signal.signal(stop, signal.default_int_handler)
