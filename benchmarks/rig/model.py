"""A Chat Completions endpoint that does what the goal says. It searches a request's bytes, and never parses them."""

import asyncio
import json
import re
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import uvloop
from aiohttp import web

from rig.work import ANSWER, MODEL, heading

_READ = re.compile(rb"Read (\d+) pages of ([\w-]+)\.")
_ORDER = re.compile(rb"Order ([\w-]+)\.")


@dataclass(frozen=True, kw_only=True)
class Counts:
    requests: int
    different_steps: int
    request_bytes: int


@dataclass(frozen=True)
class Model:
    url: str

    async def take_counts(self) -> Counts:
        """Since they were last taken."""
        async with aiohttp.request("POST", f"{self.url}/counts", raise_for_status=True) as response:
            return Counts(**await response.json())


@asynccontextmanager
async def running_model(delay: float = 0) -> AsyncIterator[Model]:
    """In a process of its own, on loopback. It takes `delay` seconds over each reply."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        command = [sys.executable, "-m", "rig.model", str(listener.fileno()), str(delay)]
        folder = Path(__file__).parents[1]
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, pass_fds=[listener.fileno()], stdin=subprocess.PIPE
        )
        model = Model(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
    try:
        await model.take_counts()
        yield model
    finally:
        await process.communicate(b"\n")


class _Endpoint:
    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._steps: list[tuple[str, int]] = []
        self._bytes = 0

    async def complete(self, request: web.Request) -> web.Response:
        body = await request.read()
        # A compacted prompt no longer has every result, so Stewardry's own count is used where it is sent.
        step = int(request.headers.get("Stewardry-Step") or body.count(b'"tool_call_id"') + 1)
        if goal := _READ.search(body):
            pages, book = int(goal[1]), goal[2].decode()
            if step > 1 and body.rfind(heading(book, step - 1).encode()) < 0:
                raise web.HTTPBadRequest(text=f"The prompt for step {step} of {book} lacks the page before it.")
            message = _call("read_page", step, book=book, page=step) if step <= pages else {"content": ANSWER}
        elif goal := _ORDER.search(body):
            book = goal[1].decode()
            message = _call("order_book", step, book=book) if step == 1 else {"content": ANSWER}
        else:
            raise web.HTTPBadRequest(text="The prompt has no goal that this model knows.")
        self._steps.append((book, step))
        self._bytes += len(body)
        if self._delay:
            await asyncio.sleep(self._delay)
        ending = "tool_calls" if "tool_calls" in message else "stop"
        tokens = len(body) // 4
        return web.json_response(
            {
                "id": f"chatcmpl-{book}-{step}",
                "object": "chat.completion",
                "created": 1_800_000_000,
                "model": MODEL,
                "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": ending}],
                "usage": {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20},
            }
        )

    async def counts(self, request: web.Request) -> web.Response:
        counts = Counts(requests=len(self._steps), different_steps=len(set(self._steps)), request_bytes=self._bytes)
        self._steps, self._bytes = [], 0
        return web.json_response(vars(counts))


def _call(tool: str, step: int, **arguments: object) -> dict[str, object]:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": f"call_{step}", "type": "function", "function": function}]}


async def _serve(listener: socket.socket, delay: float) -> None:
    """Until its input has a line or ends, so that it never outlives the benchmark."""
    endpoint, application = _Endpoint(delay), web.Application(client_max_size=2**26)
    application.router.add_post("/v1/chat/completions", endpoint.complete)
    application.router.add_post("/v1/counts", endpoint.counts)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=delay + 1)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=1024).start()
    await asyncio.to_thread(sys.stdin.readline)
    await runner.cleanup()


if __name__ == "__main__":
    uvloop.run(_serve(socket.socket(fileno=int(sys.argv[1])), float(sys.argv[2])))
