"""The embedded Temporal: its development server, keeping its data in a file."""

import os
import re
from pathlib import Path

from stewardry_workers.embedded.process import ServerProcess, free_port

USUAL_PORT = 7233

# With its defaults the development server spends 100 ms on each activity; with these, about 20 ms.
_TUNING = [
    "--sqlite-pragma=journal_mode=WAL",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=10000",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    "--dynamic-config-value=matching.enableFairness=true",
]


class Temporal:
    def __init__(self, home: Path, programs: Path, *, throwaway: bool) -> None:
        self.process = ServerProcess("temporal", home)
        self._program = programs / "temporal"
        self._throwaway = throwaway
        self._environment = {"PATH": os.defpath, "HOME": str(self.process.folder), "GOGC": "400"}

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.process.port}"

    @property
    def ui(self) -> str | None:
        found = re.search(r"UI: +http://[^:]+:(\d+)", self.process.log.read_text(errors="replace"))
        return f"http://127.0.0.1:{found[1]}" if found else None

    def start(self) -> None:
        self.process.folder.mkdir(mode=0o700, exist_ok=True)
        options = ["--ip=127.0.0.1", "--db-filename=temporal.db", *_TUNING]
        options += (
            ["--headless", "--sqlite-pragma=synchronous=OFF"] if self._throwaway else [f"--ui-port={free_port()}"]
        )
        self.process.start(
            lambda port: [self._program, "server", "start-dev", f"--port={port}", *options],
            0 if self._throwaway else USUAL_PORT,
            env=self._environment,
        )

    def ready(self) -> bool:
        """Whether the log says that the namespace can be used, which is a moment after the port opens."""
        return "Server:" in self.process.log.read_text(errors="replace")

    def stop(self) -> None:
        """Stop the server. A throwaway one is killed, since a clean stop takes seconds and its data will be deleted."""
        self.process.stop(patience=0 if self._throwaway else 30)
