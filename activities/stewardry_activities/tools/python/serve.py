"""The program that a `ToolProcess` runs. Its standard input is a socket to the worker."""

import asyncio
import faulthandler
import math
import os
import socket
import sys
import time

from stewardry.tools import MissingCredential
from stewardry_activities.retries import LISTEN_FOR_LATE_OUTCOME
from stewardry_activities.tools.python.credentials import UnavailableCredential
from stewardry_activities.tools.python.importing import Code
from stewardry_activities.tools.python.process import ASKS, LONGEST_LINE, CredentialAnswer, Request
from stewardry_activities.tools.python.setups import Setups
from stewardry_activities.tools.python.source import PythonSource
from stewardry_activities.tools.runner import ToolRunner

_BEAT_EVERY = 0.25
_ORPHANED_AFTER = LISTEN_FOR_LATE_OUTCOME + 60
"""Seconds of freezing, past a call's timeout, by which a living worker would have killed it."""


class _Credentials:
    """Asks the worker for the credentials of one call. Once that has ended, the worker may be at another tenant's."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._turn, self._ended = asyncio.Lock(), False

    async def read(self, name: str) -> str:
        answer = await asyncio.shield(self._ask(name))  # Its answer must be taken off the socket in any case.
        if answer.passing:
            raise UnavailableCredential(answer.error)
        if answer.value is None:
            raise MissingCredential(answer.error)
        return answer.value

    async def _ask(self, name: str) -> CredentialAnswer:
        async with self._turn:
            if self._ended:
                return CredentialAnswer(error="The call that this context is for has ended.")
            self._writer.write(ASKS + name.encode() + b"\n")
            return CredentialAnswer.model_validate_json(await self._reader.readline())

    async def end(self) -> None:
        async with self._turn:
            self._ended = True


async def serve(code: Code) -> None:
    """Answer calls until the worker closes the socket, or dies."""
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=os.dup(0)), limit=LONGEST_LINE)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    source = PythonSource(code.imported(), setups := Setups())
    await source.start()
    listed = {tool.name: tool for tool in await source.list_tools()}
    writer.write(b"{}\n")
    while line := await reader.readline():
        request = Request.model_validate_json(line)
        runner, send_by = ToolRunner(request.tool, source, listed[request.name]), request.send_by or math.inf
        credentials = _Credentials(reader, writer)
        source.read_credential = credentials.read
        sending = asyncio.create_task(runner.send(request.arguments, request.context, send_by, resend=request.resend))
        while not sending.done():
            # A frozen process would never notice that its worker has gone. This timer needs no GIL.
            faulthandler.dump_traceback_later(request.tool.timeout.total_seconds() + _ORPHANED_AFTER, exit=True)
            await asyncio.wait([sending], timeout=_BEAT_EVERY)
            writer.write(f"{time.monotonic()}\n".encode())
            await writer.drain()
        faulthandler.cancel_dump_traceback_later()
        await credentials.end()
        writer.write(sending.result().model_dump_json().encode() + b"\n")
        await writer.drain()
    await setups.close()


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    asyncio.run(serve(Code.model_validate_json(sys.argv[1])))
