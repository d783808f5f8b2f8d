"""The `demo` command: the after-sales example, from a ticket to a refund."""

import logging
import os
import sqlite3
import sys
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import typer

from stewardry.errors import StewardryError
from stewardry_cli import runtime
from stewardry_cli.commands.serve import LocalCockpit, Port
from stewardry_cli.render.terminal import log_to_terminal, say

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.settings import Settings

GOAL = "Settle ticket T-1001."


def demo(
    yes: Annotated[bool, typer.Option("--yes", help="Approve the refund without asking.")] = False,
    model: Annotated[str, typer.Option(help="Used if OPENAI_API_KEY or OPENAI_BASE_URL is set.")] = "gpt-5-mini",
    port: Port = None,
) -> None:
    """See it work, with nothing set up: an agent settles a ticket, and asks you before it refunds."""
    log_to_terminal(logging.WARNING)
    cockpit = None if yes else LocalCockpit.on(port)
    with runtime.servers() as settings, TemporaryDirectory(prefix="stewardry-shop-") as folder:
        shop = Path(folder) / "shop.db"
        # The shop lasts only as long as this command, so no other worker may pick the task up.
        settings = settings.model_copy(update={"task_queue": f"stewardry-demo-{uuid4().hex[:8]}"})
        completed = runtime.run(_demo(settings, shop, model, cockpit))
        with closing(sqlite3.connect(shop)) as books:
            refunds = books.execute("select order_id, cents from refunds").fetchall()
    paid = ", ".join(f"{cents / 100:.2f} for order {order}" for order, cents in refunds)
    say(
        f"\nThe shop's own books show {len(refunds)} refund{'s' * (len(refunds) != 1)}{': ' * bool(paid)}{paid}.",
        "bold",
    )
    say("Next: `stewardry list` and `stewardry show TASK` read the record; `stewardry init` starts your own agent.")
    raise typer.Exit(0 if completed else 1)


def _example() -> Path:
    """The folder of the example: inside this package in a wheel, and in `examples/` in a checkout."""
    packaged = Path(__file__).parents[1] / "after-sales"
    return packaged if packaged.exists() else Path(__file__).parents[3] / "examples" / "after-sales"


async def _demo(settings: "Settings", shop: Path, model: str, cockpit: LocalCockpit | None) -> bool:
    """Run the demo's task, and return whether it completed. Without a cockpit, it approves without asking."""
    from stewardry.agent import load_agents
    from stewardry.client.client import Client
    from stewardry.testing import ScriptedModel
    from stewardry_cli.commands.demo_model import after_sales
    from stewardry_cli.render.live import LiveView
    from stewardry_workers.worker import running_worker

    async with AsyncExitStack() as stack:
        environ = os.environ | {"SHOP_DB": str(shop), "AFTER_SALES_MODEL": model}
        if environ.get("OPENAI_API_KEY") or environ.get("OPENAI_BASE_URL"):
            say(f"The model is {model}, as OPENAI_API_KEY or OPENAI_BASE_URL is set.\n", "yellow")
        else:
            stand_in = await stack.enter_async_context(ScriptedModel(after_sales))
            environ |= {"OPENAI_BASE_URL": stand_in.url, "AFTER_SALES_MODEL": "scripted-stand-in"}
            say("No model is configured, so a scripted stand-in plays it, over the same HTTP path.", "yellow")
            say("Temporal, Postgres and the shop are real. Set OPENAI_API_KEY to use a real model.\n", "yellow")
        agents = load_agents([_example()], environ)
        await stack.enter_async_context(running_worker(agents, settings, environ=environ))
        client = await stack.enter_async_context(await Client.connect(settings))
        task_id = await client.start(
            agents[0].name, GOAL, id=f"demo-{uuid4().hex[:6]}", attachments=[_example() / "teapot.jpg"]
        )
        stack.push_async_callback(_cancel_if_open, client, task_id)
        if cockpit:
            token = await stack.enter_async_context(cockpit.running(settings, agents[0].settings.policy.roles))
            say(f"Answer here, or in the cockpit: {cockpit.link(token, f'tasks/{task_id}')}\n", "bold")
        view = LiveView(client, task_id, approve_all=cockpit is None)
        task = await view.follow()
        if cockpit and sys.stdin.isatty():
            await view.linger("\nThe cockpit is still open. Enter ends the demo.")
        return task.state == "completed"


async def _cancel_if_open(client: "Client", task_id: str) -> None:
    if not (await client.get(task_id)).closed:
        say("\nThe refund was not decided, so the demo's task is cancelled. With --yes it approves by itself.")
        with suppress(StewardryError):
            await client.cancel(task_id)
            await client.result(task_id)
