"""Reading and writing people's files, with errors that name the file."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent

from stewardry.config import yaml_limits
from stewardry.errors import AgentFileError
from stewardry.records.values import MAX_DEPTH, Json, clean

MAX_BYTES = 1_000_000
"""The size of an agent file, of its instructions, and of an evaluation set."""


def file_error(path: Path | str, problems: Iterable[str]) -> AgentFileError:
    return AgentFileError("\n".join(f"{path}: {problem}" for problem in problems))


def read_text(path: Path, limit: int = MAX_BYTES, prefix: str = "") -> str:
    try:
        if path.stat().st_size > limit:
            raise AgentFileError(f"{prefix}{path}: is larger than the limit of {limit:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise AgentFileError(f"{prefix}{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise AgentFileError(f"{prefix}{path}: is not UTF-8 (byte {error.start}); save it as UTF-8") from None


def parse_yaml(path: Path, text: str) -> Json:
    try:
        _refuse_tags(path, text)
        return clean(yaml_limits.load(text, yaml_limits.Allowance()))
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        problem = problem.split(" with value")[0] + (
            '; put a pattern in quotes, as in "*"' if "alias" in problem else ""
        )
        raise file_error(path, [f"line {mark.line + 1} is not valid YAML: {problem}"]) from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise file_error(path, [f"cannot be read as YAML: {str(error).splitlines()[0]}"]) from None


def _refuse_tags(path: Path, text: str) -> None:
    """Refuse a value that starts with `!`. YAML would drop the `!` of `when: ! args.ok`, and so invert the rule."""
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(text) if "!" in text else ():
        if (depth := depth + isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)) > 200:
            raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")  # The parser slows with each level.
        if (getattr(event, "tag", None) or "").startswith("!"):
            raise file_error(
                path, [f"line {event.start_mark.line + 1} has a value that starts with !; put it in quotes"]
            )


def write_text(path: Path, text: str) -> None:
    """Write a file atomically: it gets all of the text, or stays as it was."""
    with writing(path) as file:
        file.write(text)


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    """As `write_text`, for text that comes in pieces."""
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
            with path.open("w", encoding="utf-8", newline="") as file:
                yield file
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            with draft.open("w", encoding="utf-8", newline="") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise file_error(path, [f"cannot be written: {error.strerror}"]) from None


def ensure_writable(path: Path, but_not: Iterable[Path] = ()) -> None:
    """Raise `AgentFileError` if `path` cannot be written, or is one of `but_not`.

    Call it before long work, whose results would otherwise be lost.
    """
    nearest = next(candidate for candidate in (path, *path.resolve().parents) if candidate.exists())
    if path.resolve() in map(Path.resolve, but_not):
        raise file_error(path, ["is one of the inputs, and would be overwritten"])
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise file_error(path, ["cannot be written; name a file in a folder that you may write to"])
