"""The embedded Postgres."""

import os
import pwd
import secrets
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from stewardry.errors import Unavailable
from stewardry_workers.embedded.process import ServerProcess, write_privately

_USER = "stewardry"
_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}


class Postgres:
    def __init__(self, home: Path, programs: Path, *, throwaway: bool) -> None:
        self._throwaway = throwaway
        self.process = ServerProcess("postgres", home)
        self._programs = programs
        self._password = home / "postgres.password"
        # Postgres refuses to run as root.
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    @property
    def url(self) -> str:
        return f"postgresql://{_USER}:{self._password.read_text().strip()}@127.0.0.1:{self.process.port}/postgres"

    def start(self) -> None:
        if not self.process.folder.exists():
            self._create()
        data = self._reachable(self.process.folder)
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200"]
        settings += ["fsync=off"] * self._throwaway
        command = [f"{self._programs}/postgres", "-D", data, *(f"--{setting}" for setting in settings)]
        self.process.start(lambda port: [*command, "-p", str(port)], 0, **self._as_owner())

    def ready(self) -> bool:
        command = [
            f"{self._programs}/pg_isready",
            "-q",
            "-h127.0.0.1",
            f"-p{self.process.port}",
            f"-U{_USER}",
            "-dpostgres",
        ]
        return subprocess.run(command, env=_ENVIRONMENT, check=False).returncode == 0

    def _create(self) -> None:
        """Create the data folder.

        It is made beside its place and then moved, so that an interrupted first start leaves nothing half made.
        """
        draft = self.process.folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        (data := draft / "data").mkdir(mode=0o700)
        password = secrets.token_urlsafe(24)
        write_privately(self._password, password)
        (draft / "password").write_text(password)
        if self._owner:
            for path in (draft, data, draft / "password"):
                os.chown(path, self._owner.pw_uid, self._owner.pw_gid)
        options = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        options += ["--no-sync"] * self._throwaway
        command = [f"{self._programs}/initdb", "-D", self._reachable(data), "-U", _USER, "--pwfile=../password"]
        try:
            initdb = subprocess.run([*command, *options], cwd=data, capture_output=True, text=True, **self._as_owner())
        except PermissionError:
            raise Unavailable(
                f"Postgres runs as the user nobody, who cannot reach {self._programs}. "
                "Set STEWARDRY_CACHE to a folder that all users can read."
            ) from None
        if initdb.returncode:
            raise Unavailable(f"The embedded Postgres could not be created in {draft}:\n{initdb.stderr.strip()}")
        data.rename(self.process.folder)
        shutil.rmtree(draft)

    def _reachable(self, working_folder: Path) -> str:
        """Return a path by which Postgres can reach its working folder.

        `nobody` may not pass through root's home, but a process can always reach its own working folder.
        """
        return "/proc/self/cwd" if self._owner and sys.platform == "linux" else str(working_folder)

    def _as_owner(self) -> dict[str, Any]:
        user = {"user": self._owner.pw_uid, "group": self._owner.pw_gid, "extra_groups": []} if self._owner else {}
        return {"env": _ENVIRONMENT, **user}
