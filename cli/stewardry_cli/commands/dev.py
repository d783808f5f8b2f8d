"""The `dev` command."""

import asyncio
import logging
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stewardry.config.references import is_reference
from stewardry.errors import InvalidInput
from stewardry_cli import dotenv_files, runtime
from stewardry_cli.commands.serve import LocalCockpit, Port
from stewardry_cli.options import Paths
from stewardry_cli.render.terminal import log_to_terminal, say

if TYPE_CHECKING:
    from stewardry.settings import Settings


def dev(paths: Paths, port: Port = None) -> None:
    """Run the cockpit and a worker, and restart the worker whenever an agent or its tools change."""
    from stewardry.agent import agent_paths

    if missing := [path for path in agent_paths(paths) if not (path.exists() or is_reference(path))]:
        raise InvalidInput(f"{missing[0]}: there is no such file or folder")
    dotenv_files.load(paths)
    log_to_terminal(logging.WARNING)
    cockpit = LocalCockpit.on(port)
    # Python's cache tells two versions of a file apart only by their size and the second in which they were saved.
    worker = _Worker(paths, {"STEWARDRY_PUBLIC_URL": cockpit.address, **os.environ, "PYTHONDONTWRITEBYTECODE": "1"})

    async def work(settings: "Settings") -> None:
        async with cockpit.running(settings, _roles(paths)) as token:
            say(f"The cockpit, signed in: {cockpit.link(token)}", "bold")
            await _restart_on_change(worker, paths)

    with suppress(KeyboardInterrupt), runtime.servers() as settings:
        if settings.temporal_address:
            say(f"Temporal listens on {settings.temporal_address}. Data is kept in {settings.home}.")
        say('From another terminal: stewardry start AGENT "GOAL", stewardry inbox, stewardry show TASK')
        worker.start()
        try:
            runtime.run(work(settings))
        finally:
            worker.stop()


def _roles(paths: Sequence[Path]) -> set[str]:
    """The roles that the agents' approvals name. It is empty if a file is invalid, which the worker will report."""
    from stewardry.agent import load_agents

    with suppress(InvalidInput):
        return {role for agent in load_agents(paths) for role in agent.settings.policy.roles}
    return set()


class _Worker:
    def __init__(self, paths: Sequence[Path], environ: Mapping[str, str]) -> None:
        self._command, self._environ = (
            [sys.executable, "-m", "stewardry_cli", "worker", "--", *map(str, paths)],
            environ,
        )

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, env=self._environ)

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait()
        finally:
            self._process.kill()  # On a second Ctrl-C. A write that this cuts off is recovered like any other.


async def _restart_on_change(worker: _Worker, paths: Sequence[Path]) -> None:
    from watchfiles import DefaultFilter, awatch

    folders = {path.resolve() if path.is_dir() else path.resolve().parent for path in paths}
    usual = DefaultFilter()
    async for changes in awatch(*folders, watch_filter=lambda change, path: usual(change, path) and _is_source(path)):
        say(f"{', '.join(sorted({Path(path).name for _, path in changes}))} changed; restarting the worker.")
        await asyncio.to_thread(worker.stop)
        worker.start()


def _is_source(path: str) -> bool:
    """Whether a change to this file restarts the worker. Data that tools keep beside the agent does not."""
    return path.endswith((".py", ".yaml", ".yml", ".md"))
