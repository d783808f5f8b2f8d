"""The Python tool that kills whatever process runs it. The workers are given a copy of this file."""

import ctypes
import resource
from pathlib import Path

from stewardry import tool


@tool(risk="read")
def segfault() -> None:
    """Read from address zero."""
    with Path(__file__).with_suffix(".runs").open("a") as runs:
        runs.write("run\n")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)
