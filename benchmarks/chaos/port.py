"""An HTTP server on loopback whose port can be closed, and opened again."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import uvicorn
from starlette.types import ASGIApp


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class Port:
    """Serves an application, whose lifespan is the caller's to run."""

    def __init__(self, application: ASGIApp) -> None:
        self._config = uvicorn.Config(application, lifespan="off", log_config=None, timeout_graceful_shutdown=0)

    async def __aenter__(self) -> Self:
        # Bound and not listening, it refuses connections and keeps the number from being given to anyone else.
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._holder.getsockname()[1]}"
        await self.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
        await self._serving
        self._holder.close()

    async def open(self) -> None:
        listener = socket.create_server(self._holder.getsockname(), reuse_port=True)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._http = _Uvicorn(self._config)
        self._serving = asyncio.create_task(self._http.serve([listener]))
        while not (self._http.started or self._serving.done()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def close(self) -> None:
        """Refuse new connections and break the present ones, as when a server's process dies."""
        self._http.should_exit = True
        for server in self._http.servers:
            server.close()
        self.cut_off()

    def cut_off(self, client: tuple[str, int] | None = None) -> None:
        """Break one client's connection, or all."""
        for connection in list(self._http.server_state.connections):
            if client in (None, getattr(connection, "client", None)):
                connection.transport.abort()
