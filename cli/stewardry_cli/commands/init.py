"""Commands for writing agents."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from stewardry.config.agent import json_schema
from stewardry.errors import InvalidInput
from stewardry_cli.render.terminal import print_json, say

_STARTER = Path(__file__).parents[1] / "starter"


def init(folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to write it.")] = Path()) -> None:
    """Write a working agent with two tools, to start from."""
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name).strip(".-")[:100] or "assistant"
    files = {
        "agent.yaml": (_STARTER / "agent.yaml")
        .read_text("utf-8")
        .replace("NAME", json.dumps(name, ensure_ascii=False)),
        "tools.py": (_STARTER / "tools.py").read_text("utf-8"),
        "agent.schema.json": json.dumps(json_schema(), indent=2) + "\n",
    }
    if taken := [file for file in files if (folder / file).exists()]:
        raise InvalidInput(f"{folder / taken[0]} is already there, so nothing was written. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")
    except OSError as error:
        raise InvalidInput(f"{error.filename} cannot be written: {error.strerror}") from None
    path = shlex.quote(str(folder / "agent.yaml"))
    say(f"Wrote {', '.join(files)} in {folder.resolve()}. Next:\n")
    say(f"  stewardry check {path}")
    say("  export OPENAI_API_KEY=...    # or OPENAI_BASE_URL, for another provider")
    say(f'  stewardry run {path} "Order 7 came broken"')


def schema(
    of_sets: Annotated[bool, typer.Option("--eval", help="That of evaluation sets instead.")] = False,
) -> None:
    """Print the JSON Schema of agent files, for an editor."""
    from stewardry_evals.sets import loader

    print_json(loader.json_schema() if of_sets else json_schema())
