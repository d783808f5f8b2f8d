"""A server process that outlives the command which started it, and that any other command can find and stop."""

import random
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from stewardry.errors import Unavailable
from stewardry.records.values import Record

_START_SECONDS = 90
_PORTS = range(12_000, 32_000)
"""The ports to pick from.

They are below those that the system gives to outgoing connections, one of which could take the port in a restart.
"""


class _Started(Record):
    pid: int
    port: int


class ServerProcess:
    """One server's process, with its log and the file that records its pid and port.

    It runs in `folder`, which is how it is told from another process that has since been given its pid.
    """

    def __init__(self, name: str, home: Path) -> None:
        self.name = name
        self.folder = home / name
        self.log = home / f"{name}.log"
        self._record = home / f"{name}.json"

    def _started(self) -> _Started | None:
        return _Started.model_validate_json(self._record.read_bytes()) if self._record.exists() else None

    @property
    def port(self) -> int:
        """The port that it has, or last had; 0 if it has never run."""
        started = self._started()
        return started.port if started else 0

    def running(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            if (started := self._started()) and Path((process := psutil.Process(started.pid)).cwd()) == self.folder:
                return process
        return None

    def start(self, command: Callable[[int], Sequence[str | Path]], usual_port: int, **options: Any) -> None:
        """Start the server, with the command that `command` returns for a port.

        It keeps the last port if it can, so that workers which are still running find the server again.
        """
        for _ in range(20):  # A server that was killed holds its port for a moment after it is otherwise gone.
            if not self.port or _is_free(self.port):
                break
            time.sleep(0.05)
        port = free_port(usual_port, self.port)
        with self.log.open("wb") as log:
            child = subprocess.Popen(
                command(port),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the command, which stops the server once it has finished.
                **options,
            )
        write_privately(self._record, _Started(pid=child.pid, port=port).model_dump_json())
        threading.Thread(target=child.wait, daemon=True).start()

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if not self.running() or time.monotonic() > deadline:
                tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-8:])
                raise Unavailable(f"The embedded {self.name} server did not start. The end of {self.log}:\n{tail}")
            time.sleep(0.05)

    def lost_its_port(self) -> bool:
        """Whether the server is down and something else has its port.

        Another home's server, starting at the same moment, may have found the same port free.
        """
        return not self.running() and not _is_free(self.port)

    def stop(self, patience: float = 30) -> None:
        """Stop the server, and kill it if that takes more than `patience` seconds.

        SIGINT is a clean stop for both servers. After SIGTERM, Postgres would wait for its clients.
        """
        deadline = time.monotonic() + patience
        with suppress(psutil.NoSuchProcess):
            if process := self.running():
                process.send_signal(signal.SIGINT)
            while process := self.running():
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.02)


def write_privately(path: Path, text: str) -> None:
    """Write a file atomically, readable by this user alone."""
    draft = path.with_name(f"{path.name}.draft")
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(path)


def free_port(*preferred: int) -> int:
    return next(filter(_is_free, filter(None, [*preferred, *random.sample(_PORTS, 100)])))


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
