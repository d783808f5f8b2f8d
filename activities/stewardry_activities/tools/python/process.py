"""Running a Python tool in a process of its own, which can die or freeze without the worker."""

import asyncio
import socket
import sys
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from stewardry.records.calls import Settlement
from stewardry.records.values import Record
from stewardry.records.versions import Tool
from stewardry.tools import ToolContext, ToolError
from stewardry_activities.credentials.seen import RUNNING, OwnValues
from stewardry_activities.tools.mcp.stderr import redacted_stderr
from stewardry_activities.tools.python.importing import Code
from stewardry_activities.tools.source import Lost, Unsent

LONGEST_LINE = 2**28
ASKS = b"?"
"""Begins a line that is the name of a credential, which the process waits for."""
_AT_ONCE = 3
_START_TIMEOUT = 60.0
_KEPT_IDLE = 30.0


class Request(Record):
    """A call, as the process is sent it. The fields are those of `ToolRunner.send`."""

    tool: Tool
    name: str
    arguments: dict[str, object]
    context: ToolContext[None]
    send_by: float | None
    resend: bool


class CredentialAnswer(Record):
    value: str | None = None
    error: str = ""
    passing: bool = False


ReadCredential = Callable[[str], Awaitable[str]]


class ToolProcess:
    """Takes one call at a time. A line from it is an answer, the time at which its event loop has run, or `ASKS`."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.busy = self.died = False
        self.longest_silence = 0.0
        """The seconds for which it stood still in its latest call."""
        self._heard = 0.0
        self._exit = AsyncExitStack()
        self._callers: deque[OwnValues | None] = deque(maxlen=2)
        """Of the latest call, and of the one before, whose output may still be on its way."""

    def _without_credentials(self, line: str) -> str:
        for own in filter(None, self._callers.copy()):
            line = own.out_of_log(line)
        return line

    async def start(self, redacted: Callable[[str], str]) -> None:
        """Start it, and wait until it has imported its tools and run their `@setup`. Raises `Unsent`."""
        ours, theirs = socket.socketpair()
        with theirs:
            self._reader, self._writer = await asyncio.open_connection(sock=ours, limit=LONGEST_LINE)
            self._exit.callback(self._writer.close)
            output = await self._exit.enter_async_context(
                redacted_stderr(lambda line: redacted(self._without_credentials(line)))
            )
            command = [sys.executable, "-u", "-m", f"{__package__}.serve", self.code.model_dump_json(), *sys.path]
            self._process = await asyncio.create_subprocess_exec(
                *command, stdin=theirs.fileno(), stdout=output, stderr=output, start_new_session=True
            )
        self._exit.push_async_callback(self._kill)
        try:
            await asyncio.wait_for(self._answer(), _START_TIMEOUT)
        except (Lost, TimeoutError):
            raise Unsent("the process that is to run it did not start; the worker's log says why") from None

    async def call(self, request: Request, read_credential: ReadCredential) -> Settlement:
        """Have a tool run. Raises `Lost` if the process dies."""
        self.busy, self.longest_silence = True, 0.0
        self._callers.append(RUNNING.get())
        self._writer.write(request.model_dump_json().encode() + b"\n")
        while (line := await self._answer()).startswith(ASKS):
            try:
                answer = CredentialAnswer(value=await read_credential(line[1:].decode().strip()))
            except ToolError as error:
                answer = CredentialAnswer(error=str(error), passing=error.then == "retry")
            self._writer.write(answer.model_dump_json().encode() + b"\n")
        settlement = Settlement.model_validate_json(line)
        self.busy = False
        return settlement

    @property
    def silence(self) -> float:
        """The seconds for which it has stood still in a call that has not ended."""
        return time.monotonic() - self._heard if self.busy else 0.0

    @property
    def usable(self) -> bool:
        return not self.busy and self._process.returncode is None

    async def _answer(self) -> bytes:
        self._heard = time.monotonic()
        # The times are its own, since this process may be the one that stands still.
        while (line := await self._line())[:1].isdigit():
            self.longest_silence, self._heard = max(self.longest_silence, float(line) - self._heard), float(line)
        if not line.endswith(b"\n"):
            self.died = True
            status = await self._process.wait()
            raise Lost(f"the process that ran it died, {f'of signal {-status}' if status < 0 else f'with {status}'}")
        return line

    async def _line(self) -> bytes:
        try:
            return await self._reader.readline()
        except ConnectionError:
            return b""

    async def stop(self, patience: float = 0.0) -> None:
        """End it, after up to `patience` seconds in which it may finish its call and what follows `@setup`'s yield."""
        try:
            if patience:
                self._writer.write_eof()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._process.wait(), patience)
        finally:
            await self._exit.aclose()

    async def _kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()


class ToolProcesses:
    """A worker's few such processes. One that has served a call is kept a while for the next."""

    def __init__(self) -> None:
        self._room = asyncio.Semaphore(_AT_ONCE)
        self._shares: defaultdict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_AT_ONCE - 1))
        self._idle: dict[ToolProcess, asyncio.TimerHandle] = {}
        self._stopping: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def one(
        self, code: Code, tool: str, redacted: Callable[[str], str], grace: float
    ) -> AsyncIterator[ToolProcess]:
        """Lend a process that is ready for a call. A call that it is left with may go on for `grace` seconds.

        No one tool gets all of them, so that one which freezes holds up no other.
        """
        async with self._shares[code, tool], self._room:
            process = next((idle for idle in self._idle if idle.code == code and idle.usable), None)
            if process:
                self._idle.pop(process).cancel()
            else:
                process = await self._start(code, redacted)
            try:
                yield process
            finally:
                if process.usable:
                    self._idle[process] = asyncio.get_running_loop().call_later(_KEPT_IDLE, self._retire, process)
                else:
                    self._retire(process, 0.0 if process.died else grace)

    async def _start(self, code: Code, redacted: Callable[[str], str]) -> ToolProcess:
        for other in list(self._idle)[:1]:  # So that the idle ones never add to the number.
            self._retire(other)
        process = ToolProcess(code)
        try:
            await process.start(redacted)
        except BaseException:
            self._retire(process, 0.0)
            raise
        return process

    def _retire(self, process: ToolProcess, patience: float = 2.0) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        stopping = asyncio.create_task(process.stop(patience))
        self._stopping.add(stopping)
        stopping.add_done_callback(self._stopping.discard)

    async def close(self) -> None:
        for process in list(self._idle):
            self._retire(process)
        if self._stopping:
            for overdue in (await asyncio.wait(self._stopping, timeout=2.5))[1]:
                overdue.cancel()
            await asyncio.gather(*self._stopping, return_exceptions=True)
