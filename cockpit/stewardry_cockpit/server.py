"""Running the cockpit, alone or beside a worker."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import httpx2
import uvicorn

from stewardry.client.client import Client
from stewardry.errors import Unavailable
from stewardry.settings import Settings
from stewardry_cockpit.app import application
from stewardry_cockpit.auth.oidc import Issuer
from stewardry_cockpit.auth.throttle import Throttle
from stewardry_cockpit.chat_apps.relay import relaying
from stewardry_cockpit.dependencies import Service
from stewardry_cockpit.open_streams import OpenStreams
from stewardry_cockpit.poller import Poller
from stewardry_cockpit.settings import Options
from stewardry_cockpit.streams import UNREAD_FOR

_DRAIN = 15
"""Seconds that requests under way get when the server stops. It is longer than an answer waits for a worker."""


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Unavailable(f"The cockpit cannot listen on {host}:{port}: {error.strerror}. See --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # Closing a connection would otherwise wait for ever to send what nobody reads.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNREAD_FOR * 1000)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leave signals to the command, which may have more to stop than this server."""
        return nullcontext()


@asynccontextmanager
async def _signing_client(settings: Settings) -> AsyncIterator[Client]:
    async with await Client.connect(settings) as client:
        client.signs = True
        yield client


@asynccontextmanager
async def running_cockpit(
    listener: socket.socket, settings: Settings, options: Options, environ: Mapping[str, str] = os.environ
) -> AsyncIterator[None]:
    async with (
        _signing_client(settings) as client,
        httpx2.AsyncClient(timeout=10) as http,
        relaying(client, settings, environ) as chat_apps,
    ):
        service = Service(
            client=client,
            settings=settings,
            options=options,
            environ=environ,
            issuer=Issuer(options, http) if options.oidc_issuer else None,
            chat_apps=chat_apps,
            poller=Poller(client.browse),
            streams=OpenStreams(options),
            throttle=Throttle(options.rate_limit),
            strict_throttle=Throttle(options.requester_rate_limit),
        )
        config = uvicorn.Config(
            application(service),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # Longer than a load balancer keeps its own side open.
            timeout_graceful_shutdown=_DRAIN,
        )
        sealing = asyncio.create_task(client.audit.checkpointer.run())
        server = _Server(config)
        running = asyncio.gather(server.serve([listener]), service.poller.run())
        watching = asyncio.create_task(
            client.watchdog.run()
        )  # Workers have one too, but this one is there when they are not.
        try:
            yield
        finally:
            watching.cancel()
            sealing.cancel()
            service.poller.close()
            server.should_exit = True
            await asyncio.shield(running)
            await asyncio.wait([sealing])
