"""Commands that run a worker."""

import asyncio
import logging
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import typer

from stewardry.errors import InvalidInput
from stewardry_cli import dotenv_files, runtime, settle_in
from stewardry_cli.options import Attach, Goal, Input, Instructions, Paths, Tenant, User, parse_object, parse_user
from stewardry_cli.render.terminal import log_to_terminal, say

if TYPE_CHECKING:
    from stewardry.settings import Settings

LEFT_WAITING = 3
"""The exit status when a task is left waiting for an answer."""
_log = logging.getLogger("stewardry.worker")


def worker(
    paths: Paths,
    migrate: Annotated[bool, typer.Option(help="Bring the database up to date first.")] = True,
    drain: Annotated[float, typer.Option(min=0, help="Seconds that work under way gets, on SIGTERM.")] = 30.0,
    queue: Annotated[list[str] | None, typer.Option(help="Poll only this task queue. May be repeated.")] = None,
    vault: Annotated[
        str | None, typer.Option(metavar="MODULE:ATTRIBUTE", help="Your own store of credentials. Or STEWARDRY_VAULT.")
    ] = None,
) -> None:
    """Run tasks for some agents, until stopped."""
    from stewardry.agent import load_agents
    from stewardry_workers.telemetry.traces import exporting
    from stewardry_workers.worker import queues_to_poll, running_worker

    log_to_terminal(logging.INFO)
    dotenv_files.mention(paths)
    agents = load_agents(paths)

    async def serve(settings: "Settings") -> None:
        async with running_worker(agents, settings, migrate=migrate, drain=drain, queues=queue or ()):
            names, polled = (agent.name for agent in agents), queues_to_poll(agents, settings, queue or ())
            settle_in()
            _log.info("Serving %s on %s", ", ".join(names), ", ".join(f"the queue {name}" for name in polled))
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                _log.info("Stopping, once the work under way has ended")
                raise  # If it was Temporal's worker that failed, leaving it turns this into that error.

    with suppress(KeyboardInterrupt), exporting(), runtime.servers() as settings:
        runtime.run(serve(settings.model_copy(update={"vault": vault or settings.vault})))


def migrate() -> None:
    """Bring the database up to date. Safe to run at any time, and several times at once."""
    with runtime.servers() as settings:
        applied = runtime.run(runtime.apply_migrations(settings.database_url or ""))
    say(f"Applied {', '.join(applied)}." if applied else "The database is up to date.")


def run(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="An agent file, a folder with one, or module:attribute.")
    ],
    goal: Goal,
    user: User = None,
    tenant: Tenant = None,
    task_input: Input = None,
    instructions: Instructions = None,
    attach: Attach = None,
) -> None:
    """Run one task here, watch it, and answer it. Exits 0 if it completes, 1 if not, 3 if it is left waiting."""
    from stewardry.agent import agent_paths, load_agents
    from stewardry.client.client import Client
    from stewardry_activities.runtime.agents import ensure_credentials
    from stewardry_cli.render.live import LiveView
    from stewardry_workers.telemetry.traces import exporting
    from stewardry_workers.worker import running_worker

    log_to_terminal(logging.WARNING)
    dotenv_files.load([path])
    agents, for_user, given = load_agents([path]), parse_user(user), parse_object(task_input, "--input")
    if (count := len(agent_paths([path]))) > 1:
        raise InvalidInput(f"{path} holds {count} agents; name the file of the one to run.")
    for agent in agents:
        ensure_credentials(agent)

    async def work(settings: "Settings") -> int:
        async with running_worker(agents, settings), await Client.connect(settings) as client:
            task_id = await client.start(
                agents[0],
                goal,
                user=for_user,
                tenant=tenant,
                input=given,
                instructions=instructions,
                attachments=attach,
            )
            task = None
            with suppress(asyncio.CancelledError):
                task = await LiveView(client, task_id).follow()
            if task and task.closed:
                return 0 if task.state == "completed" else 1
            say(f"\n{task_id} is not lost. `stewardry worker {shlex.quote(str(path))}` carries it on,")
            say("and `stewardry inbox` shows what it waits for. Stopping, once any call under way has ended.")
            return LEFT_WAITING

    with exporting(), runtime.servers() as settings:
        own = settings.model_copy(
            update={"metrics_port": None, "preferred_queue": f"{settings.task_queue}-run-{uuid4().hex[:8]}"}
        )
        raise typer.Exit(runtime.run(work(own)))
