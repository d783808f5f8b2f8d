"""Taking a tool's large result out of an MCP stream before the SDK reads it.

The SDK parses each message whole, several times over, on the event loop. In place of a large result it is given a
small one, whose text is a ticket for the real one.
"""

import asyncio
import codecs
import re
import secrets
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from stewardry.records.large_values import LARGE
from stewardry_activities.tools.large_results import Spool

MAX_MESSAGE = 48_000_000
"""Bytes of one message that are parsed. Servers send a structured result twice, and escape one of the copies."""
ENCODING = "stewardry_mcp"
"""UTF-8 with large results taken out. The SDK offers no other way between a server's output and its parser."""
_UNCLAIMED = 60
_ID = rb'"id"\s*:\s*(-?\d+|"[^"\\]{0,100}")'
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID_FIRST = re.compile(rb"\s*(?:data:)?\s*\{\s*(?:%s\s*,\s*)?%s" % (_VERSION, _ID))
_ID_LAST = re.compile(rb"%s\s*(?:,\s*%s\s*)?\}\s*$" % (_ID, _VERSION))
_RESULT = re.compile(
    rb'\s*(?:data:)?\s*\{[^{]*"result"\s*:\s*\{(?:(?!"tools").)*?"(?:content|structuredContent)"', re.S
)
_ERROR = re.compile(rb'"isError"\s*:\s*true')


class LargeMessage(Spool):
    def __init__(self) -> None:
        super().__init__(MAX_MESSAGE)
        self.end = b""
        self.may_be_error = False
        """Whether it says `isError` anywhere, which is all that can be known of one that is too large to parse."""

    def add(self, chunk: bytes) -> None:
        super().add(chunk)
        self.may_be_error |= bool(_ERROR.search(recent := self.end + chunk))
        self.end = recent[-200:]


_tickets: dict[str, LargeMessage] = {}


def claim(ticket: str) -> LargeMessage | None:
    return _tickets.pop(ticket, None)


def is_ticket(result: dict[str, Any]) -> bool:
    return any(block.get("text") in _tickets for block in result.get("content", [])[:1])


class _Diverter:
    """Passes messages on, with a ticket for each large result. A message is a line, or else the whole stream."""

    def __init__(self, *, lines: bool) -> None:
        self._lines, self._held, self._passing = lines, bytearray(), False
        self._large: LargeMessage | None = None

    def feed(self, chunk: bytes) -> bytes:
        # A server-sent event's line may end in a carriage return alone, and JSON never has a bare one in a string.
        parts = chunk.splitlines(keepends=True) if self._lines else [chunk]
        return b"".join(self._take(part, ends=self._lines and part.endswith((b"\n", b"\r"))) for part in parts)

    def finish(self) -> bytes:
        return self._take(b"", ends=True)

    def _take(self, part: bytes, *, ends: bool) -> bytes:
        if self._large:
            self._large.add(part)
        else:
            self._held += part
            if len(self._held) > LARGE and not self._passing:
                self._passing = not _RESULT.match(self._held, 0, 4000)
                self._large = None if self._passing else LargeMessage()
                if self._large:
                    self._large.add(bytes(self._held))
        if not (ends or self._passing):
            return b""
        passed = _in_place_of(self._large) if self._large else bytes(self._held)
        self._held, self._large, self._passing = bytearray(), None, self._passing and not ends
        return passed


def _in_place_of(message: LargeMessage) -> bytes:
    start = message.read(4000)
    if not (found := _ID_FIRST.match(start) or _ID_LAST.search(message.end)):
        return message.read()
    _tickets[ticket := secrets.token_hex(16)] = message
    asyncio.get_running_loop().call_later(_UNCLAIMED, claim, ticket)
    result = b'{"content":[{"type":"text","text":"%s"}],"resultType":"complete"}' % ticket.encode()
    before, after = start[: start.index(b"{")], message.end[len(message.end.rstrip()) :]
    return b'%s{"jsonrpc":"2.0","id":%s,"result":%s}%s' % (before, found[1], result, after)


class _DivertedStream(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._real = httpx2.Response(200, headers=response.headers, stream=response.stream, request=response.request)
        self._diverter = _Diverter(lines="event-stream" in response.headers.get("content-type", "").lower())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._real.aiter_bytes():
            yield self._diverter.feed(chunk)
        yield self._diverter.finish()

    async def aclose(self) -> None:
        await self._real.aclose()


async def divert(response: httpx2.Response) -> None:
    """Take large results out of a response that has yet to be read."""
    if response.status_code == 200:
        response.stream = _DivertedStream(response)
        response.headers.pop("content-encoding", None)


class _Decoder(codecs.IncrementalDecoder):
    def __init__(self, errors: str = "strict") -> None:
        super().__init__(errors)
        self._diverter, self._utf8 = _Diverter(lines=True), codecs.getincrementaldecoder("utf-8")(errors)

    def decode(self, input: Any, final: bool = False) -> str:
        return self._utf8.decode(self._diverter.feed(bytes(input)), final)


_UTF8 = codecs.lookup("utf-8")
codecs.register({ENCODING: codecs.CodecInfo(_UTF8.encode, _UTF8.decode, incrementaldecoder=_Decoder)}.get)
