"""Running a command's work against the configured servers, or else the embedded ones."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.settings import Settings

Value = TypeVar("Value")
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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


def with_client(work: Callable[["Client"], Awaitable[Value]]) -> Value:
    from stewardry.client.client import Client

    async def connected(settings: "Settings") -> Value:
        async with await Client.connect(settings) as client:
            return await work(client)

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
