"""HTTP requests to addresses that a server's metadata names, which must not reach into the private network.

An address is called if the agent file names its origin, or if it is HTTPS at a public host. A name that resolves
otherwise a moment later gains nothing, since a private host has no certificate for it. No redirect is followed.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import cache, partial
from ipaddress import ip_address
from typing import Any

import httpx2

from stewardry.errors import StewardryError
from stewardry.records.consents import is_loopback

TIMEOUT = 15.0
"""Seconds for a whole request."""
_MAX_BYTES = 1_000_000
_tls = cache(httpx2.create_ssl_context)


class OAuthFailure(StewardryError):
    """An issuer, or a server's metadata, cannot be used. The message holds no token."""

    def __init__(self, message: str, *, passing: bool = False, code: str | None = None) -> None:
        super().__init__(message)
        self.passing = passing
        self.code = code
        """OAuth's `error`, if the issuer has answered with one."""


def origin(url: str | httpx2.URL) -> str:
    parsed = httpx2.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


def is_passing(status: int) -> bool:
    return status >= 500 or status in (408, 429)


async def ensure_allowed(url: httpx2.URL, trusted: Collection[str]) -> None:
    """Raise `OAuthFailure` unless an address may be called. A service on this machine may have its issuer there too."""
    if origin(url) in trusted or (is_loopback(origin(url)) and any(map(is_loopback, trusted))):
        return
    if url.scheme != "https" or not all(map(_is_public, await _resolved(url.raw_host.decode()))):
        raise OAuthFailure(
            f"{origin(url)} is not called, since it is no public https:// address and the agent file does not name it; "
            "if it is your own issuer, set consent.issuer"
        )


async def _resolved(host: str) -> list[str]:
    """A host's IP addresses. One that has none here is not left to a proxy, which may know it as an internal name."""
    try:
        return [str(found[4][0]) for found in await asyncio.get_running_loop().getaddrinfo(host, None)]
    except (socket.gaierror, UnicodeError):
        remedy = "if only a proxy reaches it, set consent.issuer"
        raise OAuthFailure(f"{host} is not called, since its name is not found; {remedy}", passing=True) from None


def _is_public(address: str) -> bool:
    parsed = ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_global


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > _MAX_BYTES:
                raise OAuthFailure(f"an answer is over the limit of {_MAX_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _check(trusted: Collection[str], request: httpx2.Request) -> None:
    await ensure_allowed(request.url, trusted)


async def _limit(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise OAuthFailure(f"{origin(response.url)} has compressed its answer, though it was asked not to")
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Limited(response.stream)


def client_options(trusted: Collection[str]) -> dict[str, Any]:
    """The arguments for an HTTP client that checks each address, and limits each answer."""
    hooks = {"request": [partial(_check, trusted)], "response": [_limit]}
    return {"event_hooks": hooks, "verify": _tls(), "timeout": TIMEOUT, "headers": {"Accept-Encoding": "identity"}}


@asynccontextmanager
async def reaching(url: str) -> AsyncIterator[None]:
    """Limit the time of one request, and raise `OAuthFailure` if it gets no answer."""
    try:
        async with asyncio.timeout(TIMEOUT):
            yield
    except httpx2.InvalidURL:
        raise OAuthFailure("an address in the metadata is not valid") from None
    except (httpx2.RequestError, TimeoutError) as error:
        raise OAuthFailure(f"{origin(url)} did not answer ({type(error).__name__})", passing=True) from None
