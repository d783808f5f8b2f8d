"""What a gateway adds to a read. Exits 1 if that is over twice a queued call's time, or grows with its session.

The MCP SDK's client reads through `stewardry serve`, and from a plain server with the same tool, which takes
microseconds. A task's own queued call is timed from the event of its step to that of its result, on the same worker.
The three take turns, so that they meet the same noise.
"""

import argparse
import asyncio
import json
import socket
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import pairwise
from statistics import median

import httpx2
from mcp import Client as McpClient
from mcp.client.streamable_http import streamable_http_client
from rig.agents import COMPACT_READER
from rig.arguments import positive
from rig.deployment import Deployment, deployed, end, until
from rig.heat import Unfinished, own_environment
from rig.model import running_model
from rig.servers import Servers, running_servers
from rig.tables import table
from rig.work import Workload, heading

MOST_AGAINST_QUEUED, MOST_GROWTH = 2.0, 1.25
_TURN = 50
"""Calls of one kind before it is the other's turn."""
_EARLY = 20


@asynccontextmanager
async def _session(url: str, token: str, name: str) -> AsyncIterator[McpClient]:
    headers = {"Authorization": f"Bearer {token}", "Stewardry-Session": name}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        McpClient(streamable_http_client(url, http_client=http)) as client,
    ):
        yield client


async def _timed_read(client: McpClient, page: int) -> float:
    began = time.perf_counter()
    result = await client.call_tool("read_page", {"book": "atlas", "page": page})
    took = time.perf_counter() - began
    if heading("atlas", page) not in str(result.content):
        raise Unfinished(f"A read was answered {result.content}")
    return took


async def _plain_server(deployment: Deployment) -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "rig.plain_server", str(port)]
    deployment.stack.push_async_callback(end, await asyncio.create_subprocess_exec(*command, env=own_environment()))

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    await until(listens, "the plain server")
    return f"http://127.0.0.1:{port}/mcp"


async def _queued(deployment: Deployment) -> tuple[list[float], list[float]]:
    """The time of each call of one task, and of each whole step, whose model answers at once."""
    workload = Workload(tasks=1, steps=_TURN + 1, at_once=1)
    task = await deployment.client.start(COMPACT_READER, workload.goal(workload.books[0]))
    await deployment.client.result(task)
    events = await deployment.client.events(task)
    calls, results = ([event.at for event in events if event.type == kind and event.at] for kind in ("call", "result"))
    steps = [(later - earlier).total_seconds() for earlier, later in pairwise(results)]
    return [(result - call).total_seconds() for call, result in zip(calls, results, strict=True)], steps


async def measure(servers: Servers, calls: int) -> dict[str, float]:
    """The median seconds of each kind."""
    times: dict[str, list[float]] = {kind: [] for kind in ("queued", "step", "plain", "gateway", "early", "late")}
    async with running_model() as model, deployed(servers, model) as deployment:
        rule = {"tool": "read_page", "when": "args.page > 10000", "then": "deny"}
        library = {"name": "library", "gateway": True, "tools": [{"python": "rig.tools"}], "policy": {"rules": [rule]}}
        (deployment.folder / "library.yaml").write_text(json.dumps(library))
        await deployment.add_worker()
        url, plain_url = f"{await deployment.add_cockpit()}/mcp/library", await _plain_server(deployment)
        token = await deployment.client.tokens.create("ana", ["operator"])
        async with (
            _session(url, token, "long") as long,
            _session(url, token, "short") as short,
            _session(plain_url, token, "plain") as plain,
        ):
            for first in range(1, calls + 1, _TURN):
                own_calls, steps = await _queued(deployment)
                times["queued"] += own_calls
                times["step"] += steps
                times["plain"] += [await _timed_read(plain, page) for page in range(first, first + _TURN)]
                times["gateway"] += [await _timed_read(long, page) for page in range(first, first + _TURN)]
            for page in range(1, _EARLY + 1):
                times["early"].append(await _timed_read(short, page))
                times["late"].append(await _timed_read(long, page))
    return {kind: median(taken) for kind, taken in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=positive, default=1000, help="in the long session")
    calls = parser.parse_args().calls
    with running_servers() as servers:
        try:
            medians = asyncio.run(measure(servers, calls))
        except Unfinished as error:
            print(error, file=sys.stderr)
            return 2
    names = {
        "queued": "A task's own queued call",
        "step": "A whole step with such a call",
        "plain": "A read from a plain MCP server",
        "gateway": "A read through the gateway",
        "early": f"Among a session's first {_EARLY}",
        "late": f"After its first {calls:,}",
    }
    print(table(["", "median ms"], [[name, f"{medians[kind] * 1000:.1f}"] for kind, name in names.items()]))
    against_queued, growth = (
        (medians["gateway"] - medians["plain"]) / medians["queued"],
        medians["late"] / medians["early"],
    )
    print(f"\nWhat the gateway adds, against a queued call: {against_queued:.2f} (at most {MOST_AGAINST_QUEUED}).")
    print(f"Late against early in a session: {growth:.2f} (at most {MOST_GROWTH}).")
    return int(against_queued > MOST_AGAINST_QUEUED or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
