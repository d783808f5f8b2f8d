"""Sharing the embedded servers: the first command to need them starts them, and the last one to end stops them."""

import fcntl
from contextlib import ExitStack

from stewardry.errors import Unavailable
from stewardry.settings import Addresses, Settings
from stewardry_workers.embedded.install import locked, programs
from stewardry_workers.embedded.postgres import Postgres
from stewardry_workers.embedded.process import write_privately
from stewardry_workers.embedded.temporal import Temporal


class EmbeddedServers:
    """A context in which the embedded Temporal and Postgres are running.

    Each command that uses them holds a shared lock. One that is killed cannot stop them, so the next command adopts
    them.
    """

    def __init__(self, settings: Settings, *, throwaway: bool = False) -> None:
        """`throwaway` servers leave Temporal's usual port alone, and do not wait for the disk."""
        self._settings = settings
        self._home = settings.home.expanduser().resolve()
        try:
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.programs = programs(settings.cache.expanduser())
            self._users = (self._home / "users.lock").open("a")
        except OSError as error:
            raise Unavailable(
                f"The embedded servers cannot use {error.filename}: {error.strerror}. "
                "STEWARDRY_HOME and STEWARDRY_CACHE choose their folders."
            ) from None
        self.postgres = Postgres(self._home, self.programs, throwaway=throwaway)
        self.temporal = Temporal(self._home, self.programs, throwaway=throwaway)

    def __enter__(self) -> Addresses:
        with ExitStack() as on_failure:
            on_failure.callback(self.__exit__)
            addresses = self.start()
            on_failure.pop_all()
        return addresses

    def start(self) -> Addresses:
        """Start whichever server is not running."""
        with locked(self._home / "control.lock"):
            fcntl.flock(self._users, fcntl.LOCK_SH)
            servers = (self.temporal, self.postgres)
            for server in servers:
                if not server.process.running():
                    server.start()
            for server in servers:
                try:
                    server.process.wait_until(server.ready)
                except Unavailable:
                    if not server.process.lost_its_port():
                        raise
                    server.start()
                    server.process.wait_until(server.ready)
            addresses = Addresses(
                temporal_address=self.temporal.address, database_url=self.postgres.url, temporal_ui=self.temporal.ui
            )
            write_privately(self._settings.addresses_file, addresses.model_dump_json())
        return addresses

    def __exit__(self, *exception: object) -> None:
        with locked(self._home / "control.lock"), self._users:
            try:
                fcntl.flock(self._users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            self._settings.addresses_file.unlink(missing_ok=True)
            self.temporal.stop()
            self.postgres.process.stop()
