"""How long one agent's or tenant's work takes while another's model calls hang on the same worker."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig.deployment import bare_deployment, until
from rig.heat import Unfinished
from rig.servers import Servers
from stewardry.client.client import Client
from stewardry.testing.model import Request, ScriptedModel, Turn, call

_HANGING, _OTHER = "hanging", "other"
_SCRIPTS: dict[str, list[Turn]] = {
    "Order.": [call("order_book", book="Emma"), "Done."],
    "Read.": [call("read_page", book="Emma", page=1), "Done."],
}
_PATIENCE = 60.0
_SETTLE = 3.0


@dataclass(frozen=True, kw_only=True)
class Timings:
    at_the_model: int
    """How many of the hanging agent's calls had been sent. Its other tasks wait for a slot."""
    approved_write: list[float]
    """Seconds from an approval until its task has completed."""
    new_task: list[float]
    """Seconds from the start of a task of two steps until it has completed."""


async def _play(request: Request) -> Turn:
    if request.goal not in _SCRIPTS:
        await asyncio.Event().wait()
    return _SCRIPTS[request.goal][request.turn]


def _write_agents(folder: Path, model_url: str) -> None:
    for name in (_HANGING, _OTHER):
        model = {"name": "played", "base_url": model_url, "price": {"input": 0.4, "output": 1.6}}
        agent = {"name": name, "instructions": "Do as asked.", "model": model, "tools": [{"python": "rig.tools"}]}
        (folder / f"{name}.yaml").write_text(json.dumps(agent))


async def _timed(client: Client, set_off: Callable[[], Awaitable[str]]) -> float:
    began = time.monotonic()
    try:
        async with asyncio.timeout(_PATIENCE):
            await client.result(await set_off())
    except TimeoutError:
        raise Unfinished(f"A task of the other agent did not finish within {_PATIENCE:.0f} s.") from None
    return time.monotonic() - began


async def _approve(client: Client, task: str, item: str) -> str:
    await client.approve(task, item, by="benchmark")
    return task


async def _time_both(client: Client, approvals: Sequence[tuple[str, str]], at_the_model: int) -> Timings:
    writes, new = [], []
    for approval in approvals:
        writes.append(await _timed(client, partial(_approve, client, *approval)))
        new.append(await _timed(client, partial(client.start, _OTHER, "Read.")))
    return Timings(at_the_model=at_the_model, approved_write=writes, new_task=new)


async def measure(servers: Servers, sizes: Sequence[int], rounds: int, *, tenants: bool = False) -> dict[int, Timings]:
    """By the number of hanging tasks, from none. With `tenants`, those are another tenant's tasks of the same agent."""
    async with ScriptedModel(_play) as model, bare_deployment(servers) as deployment:
        _write_agents(deployment.folder, model.url)
        await deployment.add_worker()
        client, timings = deployment.client.for_tenant(_OTHER if tenants else None), dict[int, Timings]()
        agent, tenant = (_OTHER, _HANGING) if tenants else (_HANGING, None)

        async def awaiting_approval() -> tuple[str, str]:
            task = await client.wait(await client.start(_OTHER, "Order."))
            return task.id, task.pending[0].id

        def hanging() -> int:
            return sum(request.goal not in _SCRIPTS for request in model.requests)

        await _time_both(client, [await awaiting_approval() for _ in range(3)], 0)  # To warm the worker up.
        approvals = {size: [await awaiting_approval() for _ in range(rounds)] for size in (0, *sizes)}
        for size in (0, *sizes):
            for _ in range(size - max(timings, default=0)):
                await deployment.client.start(agent, "Hang.", tenant=tenant)
            await until(lambda size=size: hanging() >= min(size, deployment.settings.max_activities), "calls to hang")
            await asyncio.sleep(_SETTLE)
            timings[size] = await _time_both(client, approvals[size], hanging())
    return timings
