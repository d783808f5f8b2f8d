"""The peak memory of real processes under the largest things that others can send. Exits 1 if one is over its bound.

`results`: a fresh `stewardry worker` for each case takes large results, and the step after them. `streams`: a
requester opens streams on a `stewardry serve`, and reads none. `check`: `stewardry check` on files that expand.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil
from rig import documents, large_tools
from rig.heat import Unfinished, own_environment
from rig.servers import running_servers
from rig.tables import table

from stewardry.client.client import Client
from stewardry.settings import Addresses, Settings
from stewardry.testing import ScriptedModel, call
from stewardry_cli.runtime import apply_migrations
from stewardry_workers.embedded.throwaway import isolated

MOST_MB = 600
SOURCES = ["python", "mcp", "mcp-stdio", "openapi"]
CASES = {"1x64-rows": (1, 64, "rows"), "16x16-text": (16, 16, "text"), "16x16-rows": (16, 16, "rows")}
"""Calls in one reply, millions of characters in each result, and its shape."""
_STEWARDRY = str(Path(sys.executable).with_name("stewardry"))
_HERE = str(Path(__file__).resolve().parent)


def _peak_mb(pid: int) -> int:
    """The most resident memory that a process has had, as Linux counts it."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 // 10**6


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@asynccontextmanager
async def _process(command: list[str], environment: dict[str, str], port: int = 0) -> AsyncIterator[int]:
    """Run a command, and yield its id once it listens on `port`, or else says that it serves."""
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        variables = own_environment() | {"PYTHONPATH": _HERE} | environment
        process = await asyncio.create_subprocess_exec(*command, env=variables, stdout=output, stderr=output)
        try:
            while not (_listens(port) if port else "Serving" in log.read_text()):
                if process.returncode is not None:
                    raise Unfinished(f"{command} did not start:\n{log.read_text()}")
                await asyncio.sleep(0.1)
            yield process.pid
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in (*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)):
                    member.kill()
            await process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _environment(settings: Settings) -> dict[str, str]:
    return {
        "TEMPORAL_ADDRESS": settings.temporal_address or "",
        "STEWARDRY_DATABASE_URL": settings.database_url or "",
        "STEWARDRY_TASK_QUEUE": settings.task_queue,
    }


def _agent(folder: Path, model: ScriptedModel, **keys: object) -> str:
    priced = {"name": "played", "base_url": model.url, "price": {"input": 0, "output": 0}}
    (path := folder / "agent.yaml").write_text(
        json.dumps({"name": "sizes", "instructions": "Go.", "model": priced} | keys)
    )
    return str(path)


async def _result_row(settings: Settings, source: str, case: str) -> list[str]:
    calls, millions, shape = CASES[case]
    settings, port = settings.model_copy(update={"task_queue": uuid4().hex}), _free_port()
    reply = [call("export", size=millions * 10**6 - 10, shape=shape, part=part) for part in range(calls)]
    server = [sys.executable, "-m", "rig.large_tools", source, str(port)]
    remote = {
        "mcp": {"mcp": {"url": f"http://127.0.0.1:{port}/mcp"}},
        "mcp-stdio": {"mcp": {"command": server, "env": {"PYTHONPATH": _HERE}}},
        "openapi": {"openapi": {"spec": "api.json", "url": f"http://127.0.0.1:{port}"}},
    }.get(source)
    python = {"python": "rig.large_tools"}  # It brings the watch on the event loop.
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        (folder / "api.json").write_text(large_tools.openapi_document())
        model = await stack.enter_async_context(ScriptedModel([reply, "Done."]))
        if source in ("mcp", "openapi"):
            await stack.enter_async_context(_process(server, {}, port))
        tools = [remote, python | {"prefix": "unused_"}] if remote else [python]
        agent = _agent(folder, model, tools=tools, policy={"tools": {"export": {"risk": "read", "timeout": "5m"}}})
        environment = _environment(settings) | {large_tools.PAUSE_FILE: str(pause := folder / "pause")}
        worker = await stack.enter_async_context(_process([_STEWARDRY, "worker", agent], environment))
        client = await stack.enter_async_context(await Client.connect(settings))
        pause.unlink(missing_ok=True)
        idle, began = _peak_mb(worker), time.monotonic()
        task = await client.wait(await client.start("sizes", "Export them."))
        contents = [message["content"] for message in model.requests[-1].messages if message["role"] == "tool"]
        if task.state != "completed" or sum('"status":"ok"' in content for content in contents) != calls:
            raise Unfinished(f"{source}, {case}: the task is {task.state}: {task.reason} {contents[:1]!s:.500}")
        figures = [_peak_mb(worker), idle, f"{float(pause.read_text()):.2f}", f"{time.monotonic() - began:.0f}"]
        return [f"{source}, {case}", *map(str, figures)]


async def _stream_row(settings: Settings, streams: int) -> list[str]:
    port = _free_port()
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        model = await stack.enter_async_context(ScriptedModel(lambda request: "Noted."))
        agent = _agent(folder, model, requesters=True, conversation=True)
        await stack.enter_async_context(_process([_STEWARDRY, "worker", agent], _environment(settings)))
        serve = [_STEWARDRY, "serve", "--port", str(port)]
        cockpit = await stack.enter_async_context(_process(serve, _environment(settings), port))
        client = await stack.enter_async_context(await Client.connect(settings))
        token = await client.tokens.create("u1", ["requester"])
        await client.wait(task := await client.start("sizes", "Hello.", user={"id": "u1"}))
        for _ in range(120):
            await client.message(task, "word " * 19_800, by="u1")
        request = f"GET /api/v1/tasks/{task}/replies HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n\r\n"
        idle, callers = _peak_mb(cockpit), []
        for _ in range(streams):
            callers.append(stack.enter_context(socket.create_connection(("127.0.0.1", port))))
            callers[-1].sendall(request.encode())
        await asyncio.sleep(15)
        admitted = sum(caller.recv(12).endswith(b"200") for caller in callers)
        return [f"{streams} unread streams of 12 MB", str(_peak_mb(cockpit)), str(idle), str(admitted)]


def _check_row(path: Path) -> list[str]:
    silent = subprocess.DEVNULL
    with subprocess.Popen([_STEWARDRY, "check", path], env=own_environment(), stdout=silent, stderr=silent) as process:
        _, status, used = os.wait4(process.pid, 0)
    outcome = {0: "valid", 2: "refused"}.get(os.waitstatus_to_exitcode(status), "failed")
    return [path.stem, str(used.ru_maxrss * 1024 // 10**6), f"{used.ru_utime + used.ru_stime:.1f}", outcome]


def _check_rows() -> list[list[str]]:
    with TemporaryDirectory() as name:
        small = (documents.plain, documents.doubling_merges, documents.nested_aliases)
        paths = [write(Path(name)) for write in small]
        return [
            _check_row(path) for path in paths + [documents.linked_schemas(Path(name), n) for n in (400, 800, 1600)]
        ]


async def _measure(addresses: Addresses, options: argparse.Namespace) -> list[list[str]]:
    settings, rows = await isolated(addresses), []
    await apply_migrations(settings.database_url or "")
    if "results" in options.parts:
        # Sixteen Python functions that each build 16 million characters of rows take over a gigabyte by themselves.
        pairs = [(source, case) for source in options.sources for case in options.cases]
        rows += [await _result_row(settings, *pair) for pair in pairs if pair != ("python", "16x16-rows")]
        print(table(["results", "worker's peak MB", "at rest", "longest pause s", "task s"], rows), end="\n\n")
    if "streams" in options.parts:
        rows.append(await _stream_row(settings, 100))
        print(table(["streams", "cockpit's peak MB", "at rest", "admitted"], rows[-1:]), end="\n\n")
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in (("parts", ["results", "streams", "check"]), ("sources", SOURCES), ("cases", list(CASES))):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    options, rows = parser.parse_args(), []
    if "check" in options.parts:  # First, since a child's peak starts from what this process has when it forks.
        rows = _check_rows()
        print(table(["check", "peak MB", "CPU s", "outcome"], rows), end="\n\n")
    if options.parts != ["check"]:
        with running_servers() as servers:
            try:
                rows += asyncio.run(_measure(servers.addresses, options))
            except Unfinished as error:
                print(error, file=sys.stderr)
                return 2
    return int(any(int(row[1]) > MOST_MB or row[-1] == "failed" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
