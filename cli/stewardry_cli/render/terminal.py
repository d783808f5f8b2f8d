"""Printing. Text from users, models and tools is shown as text: it cannot style, move or reorder what is on screen."""

import asyncio
import io
import json
import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stewardry.records.values import visible

out = Console(markup=False, highlight=False, emoji=False)
_errors = Console(stderr=True, markup=False, highlight=False, emoji=False)

if not out.is_terminal:
    out.width = 200  # A pipe has no width to fit.


def buffer_output() -> None:
    """Give `sys.stdout` a buffer under PYTHONUNBUFFERED, where Python drops the rest of a write that is cut short.

    Closing uvloop's io_uring, as a command does just before it prints, cuts short a write that waits on a full pipe.
    """
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.FileIO):
        buffer = io.BufferedWriter(io.FileIO(raw.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffer, sys.stdout.encoding, sys.stdout.errors, line_buffering=True)


def escaped(text: str) -> str:
    return visible(text.replace("\r\n", "\n"))


def plain(text: str, style: str = "") -> Text:
    return Text(escaped(text), style=style)


def one_line(text: str) -> str:
    line = " ".join(text[:200].split())
    return line if len(line) <= 60 else f"{line[:59]}…"


def say(text: str = "", style: str = "") -> None:
    out.print(plain(text, style), soft_wrap=True)


def complain(text: str, style: str = "red") -> None:
    _errors.print(plain(text, style), soft_wrap=True)


def print_json(value: object) -> None:
    print(escaped(json.dumps(to_jsonable_python(value), ensure_ascii=False, indent=2)))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, whole: int = 1) -> None:
    """Print a table. The first `whole` columns are never wrapped, so that ids can be copied."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        table.add_column(heading, no_wrap=index < whole, overflow="fold")
    for row in rows:
        table.add_row(*(plain(cell) for cell in row))
    out.print(table)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, only on a terminal. Call what it yields with the total, each time that one is done."""
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=_errors, transient=True, disable=not _errors.is_terminal) as progress:
        bar = progress.add_task(title, total=None)
        yield lambda total: progress.update(bar, total=total, advance=1)


def next_line() -> Future[bytes]:
    """Start reading a line from stdin.

    It is read unbuffered and on a daemon thread, so that a prompt that nobody answers does not keep the process alive.
    """
    line: Future[bytes] = Future()

    line.set_running_or_notify_cancel()

    def read() -> None:
        try:
            with open(0, "rb", buffering=0, closefd=False) as stdin:
                line.set_result(stdin.readline())
        except OSError:
            line.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return line


async def ask(prompt: str) -> str:
    out.print(plain(f"{prompt} ", "bold"), end="")
    return (await asyncio.wrap_future(next_line())).decode(errors="replace").strip()


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escaped(super().format(record)).replace("\n", "\n    ")


def log_to_terminal(level: int) -> None:
    from stewardry.settings import Settings

    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    if Settings.load().log_format == "json":
        from stewardry_workers.telemetry.logs import JsonFormatter

        handler.setFormatter(JsonFormatter())
        logging.captureWarnings(True)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("stewardry").setLevel(level)
