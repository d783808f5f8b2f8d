"""The peers' Python environment, which is kept apart from Stewardry's."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_PINNED = Path(__file__).parents[1] / "peers" / "requirements.txt"


@contextmanager
def peers_python(keep: Path | None) -> Iterator[Path]:
    """An interpreter of this one's version, with the pinned peers. It is thrown away, unless it is in `keep`."""
    with TemporaryDirectory(prefix="stewardry-peers-") as throwaway:
        folder = (keep or Path(throwaway)).resolve()
        uv, python = os.environ.get("UV", "uv"), folder / "bin" / "python"
        print(f"Installing the peers in {folder}.", file=sys.stderr)
        if not python.exists():
            subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
        install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, "--requirements", _PINNED]
        subprocess.run(install, check=True)
        yield python


def pinned(package: str) -> str:
    versions = dict(line.split()[0].split("==") for line in _PINNED.read_text().splitlines())
    return f"{package} {versions[package]}"
