"""A network that can be cut: a TCP proxy on loopback that then passes nothing on, not even that a side has closed."""

import asyncio
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit


class Network:
    """Stands before the server of a URL. `url` is the same URL by way of the proxy."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self.port_behind = self._url.port
        """Where new connections go. Changing it is like changing what a host's name resolves to."""
        self.bytes_a_second: float | None = None
        self._up = asyncio.Event()
        self._up.set()
        self._links: list[asyncio.Task[None]] = []
        self._generation = 0

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1")
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = self._url.geturl().replace(f":{self._url.port}/", f":{self.port}/")
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._server.close()
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    @property
    def is_cut(self) -> bool:
        return not self._up.is_set()

    def cut(self) -> None:
        """Hold back all traffic, that of new connections too."""
        self._up.clear()

    def mend(self) -> None:
        """Let traffic through again. What was held back arrives late, as TCP would send it again."""
        self._up.set()

    def forget(self) -> None:
        """Silence the present connections for good, as a firewall does that has lost its state. New ones work."""
        self._generation += 1

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._links = [link for link in self._links if not link.done()]
        self._links.append(asyncio.create_task(self._link(reader, writer, self._generation)))

    async def _link(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter, generation: int) -> None:
        writers = [to_client]

        async def passable() -> None:
            await self._up.wait()
            if generation != self._generation:
                await asyncio.Event().wait()

        async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(ConnectionError):
                while data := await reader.read(2**16):
                    if self.bytes_a_second:
                        await asyncio.sleep(len(data) / self.bytes_a_second)
                    await passable()
                    if writer.is_closing():
                        break
                    writer.write(data)
                    await writer.drain()
            await passable()
            writer.close()

        try:
            await passable()
            with suppress(ConnectionError):
                from_server, to_server = await asyncio.open_connection(self._url.hostname, self.port_behind)
                writers.append(to_server)
                await asyncio.gather(carry(from_client, to_server), carry(from_server, to_client))
        finally:
            for writer in writers:
                writer.close()
