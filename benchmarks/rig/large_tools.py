"""A tool with a large result, as a Python function, an MCP server and an HTTP API. Run as a module, it serves those."""

import json
import os
import sys
import threading
import time
from asyncio import get_running_loop
from functools import cache
from pathlib import Path
from typing import Any

from stewardry import setup, tool

_ROW = 84
"""Characters of JSON."""
PAUSE_FILE = "SIZES_PAUSE_FILE"
"""The variable that names the file to which a worker writes its event loop's longest pause."""


def made(size: int, shape: str) -> Any:
    if shape == "text":
        return "word " * (size // 5)
    return [
        {"id": 1_000_000 + n, "name": f"Customer {n:07}", "city": "Lisbon", "total": 100.25 + n % 800}
        for n in range(size // _ROW)
    ]


@tool(risk="read", timeout="5m")
def export(size: int, shape: str, part: int) -> Any:
    """Export one part of the customers."""
    return made(size, shape)


@setup
async def watch_the_loop() -> None:
    """Ask the worker's event loop for a turn every 10 ms, and keep the longest wait."""
    loop, answered = get_running_loop(), threading.Event()

    def watch() -> None:
        longest, path = 0.0, Path(os.environ[PAUSE_FILE])
        while True:
            began = time.monotonic()
            time.sleep(0.01)  # It is timed too, since a call that keeps the interpreter's lock stops this thread also.
            answered.clear()
            loop.call_soon_threadsafe(answered.set)
            answered.wait()
            took, fresh = time.monotonic() - began - 0.01, not path.exists()
            if fresh or took > longest:
                path.write_text(str(longest := took))

    threading.Thread(target=watch, daemon=True).start()


def openapi_document() -> str:
    kinds = {"size": "integer", "shape": "string", "part": "integer"}
    parameters = [{"name": name, "in": "query", "schema": {"type": kind}} for name, kind in kinds.items()]
    return json.dumps(
        {"openapi": "3.1.0", "paths": {"/": {"get": {"operationId": "export", "parameters": parameters}}}}
    )


def _serve(kind: str, port: int) -> None:
    @cache
    def text(size: int, shape: str) -> str:
        return json.dumps(made(size, shape))

    if kind == "openapi":
        from aiohttp import web

        async def answer(request: web.Request) -> web.Response:
            return web.json_response(text=text(int(request.query["size"]), request.query["shape"]))

        application = web.Application()
        application.router.add_get("/", answer)
        web.run_app(application, host="127.0.0.1", port=port, print=None)
        return
    from mcp.server import MCPServer
    from mcp.types import CallToolResult, TextContent

    server = MCPServer("sizes", log_level="ERROR")

    @server.tool(name="export")
    def both_forms(size: int, shape: str, part: int) -> CallToolResult:
        """Export one part of the customers, as structured content and again as text."""
        copy = text(size, shape)
        return CallToolResult(content=[TextContent(text=copy)], structured_content={"result": json.loads(copy)})

    if kind == "mcp-stdio":
        server.run()
    else:
        server.run("streamable-http", host="127.0.0.1", port=port)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
