"""The `.env` files that the development commands read: those beside the agents, and the working directory's."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from stewardry.config.files import read_text
from stewardry.errors import InvalidInput
from stewardry_cli.render.terminal import complain

_SERVERS = ("STEWARDRY_DATABASE_URL", "STEWARDRY_HOME", "STEWARDRY_TASK_QUEUE", "TEMPORAL_ADDRESS")


def load(paths: Iterable[Path | None]) -> None:
    """Add their variables to the environment, and say so. One that is set already stays as it is."""
    for file in _files(paths):
        if added := _unset(file):
            os.environ.update(added)
            complain(f"Read {', '.join(added)} from {file}.", "dim")
        if servers := [name for name in _SERVERS if name in added]:
            complain(f"Export {' and '.join(servers)} for commands such as inbox, which do not read it.", "yellow")


def mention(paths: Iterable[Path]) -> None:
    """Say that a command for production has not read a file, if that has a variable which is not set."""
    for file in _files(paths):
        with suppress(InvalidInput):  # It may be someone else's, and unreadable.
            if _unset(file):
                complain(f"{file} is not read here. Export what it sets, or use `stewardry dev`.", "dim")


def _files(paths: Iterable[Path | None]) -> Iterator[Path]:
    folders = [path if path.is_dir() else path.parent for path in paths if path]
    unique = {folder.resolve(): folder / ".env" for folder in (*folders, Path())}
    return (file for file in unique.values() if file.is_file())


def _unset(file: Path) -> dict[str, str]:
    values = dotenv_values(stream=StringIO(read_text(file)))
    return {name: value for name, value in values.items() if value is not None and name not in os.environ}
