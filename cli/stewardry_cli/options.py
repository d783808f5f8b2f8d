"""The arguments and options that several commands take."""

import getpass
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry.records.values import Json, JsonObject, read_json

Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Agent files, folders of them, or package.module:attribute.")
]
TaskId = Annotated[str, typer.Argument(metavar="TASK", help="The task's id.")]
Goal = Annotated[str, typer.Argument(metavar="GOAL", help="What the agent is to do.")]
User = Annotated[str | None, typer.Option(help="Whom the task is for: an id, or a JSON object.")]
Tenant = Annotated[str | None, typer.Option(metavar="NAME", help="Within this tenant.")]
Input = Annotated[str | None, typer.Option("--input", metavar="JSON", help="The task's input, as a JSON object.")]
Instructions = Annotated[str | None, typer.Option(help="Added to the agent's, for this task alone.")]
Attach = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A picture or a PDF. May be repeated.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
By = Annotated[str | None, typer.Option(help="Who is answering. The default is your login name.")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="A role that they hold. May be repeated.")]
OnlyAgent = Annotated[str | None, typer.Option(help="Only this agent's.")]
Since = Annotated[str, typer.Option(help="The tasks that were started in this period.")]
Search = Annotated[str | None, typer.Option(metavar="WORDS", help="Such as an order, a user or an id.")]
From = Annotated[str | None, typer.Option(metavar="WHEN", help="A day in UTC, a time with its zone, or such as 30d.")]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="As --since. A day is included.")]
OnlyTool = Annotated[str | None, typer.Option(help="Only those with a write or an approval for this tool.")]
Approver = Annotated[str | None, typer.Option(help="Only those that this person has voted for. Give their whole name.")]
OtherAgent = Annotated[
    Path | None, typer.Option("--agent-file", "--agent", metavar="FILE", help="In place of the set's agent.")
]
OtherModel = Annotated[str | None, typer.Option("--model", help="In place of the agent's model, at its endpoint.")]
Parallel = Annotated[int, typer.Option(min=1, max=32, help="Tasks at a time.")]
UseServers = Annotated[
    bool, typer.Option("--use-servers", help="Use scratch databases on the configured servers, not throwaway servers.")
]
Limit = Annotated[int, typer.Option(min=1, max=100_000, help="At most this many.")]


def me(by: str | None = None) -> str:
    """The name to answer under: `by`, or else the login name."""
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def parse_json(text: str, what: str) -> Json:
    try:
        return read_json(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}") from None


def parse_object(text: str | None, what: str) -> JsonObject | None:
    if text is None:
        return None
    if not isinstance(value := parse_json(text, what), dict):
        raise InvalidInput(f"{what} should be a JSON object.")
    return value


def json_or_text(text: str | None, what: str) -> Json:
    """JSON if it starts like an object or a list; else the text itself."""
    return parse_json(text, what) if text and text.lstrip().startswith(("{", "[")) else text


def parse_user(text: str | None) -> Json:
    user = json_or_text(text, "--user")
    return {"id": user} if isinstance(user, str) else user


def parse_place(text: str, what: str) -> tuple[int, int]:
    """Parse STEP.CALL, such as 3.0, into a step and a call's position in it."""
    if not (place := re.fullmatch(r"(\d{1,9})(?:\.(\d{1,9}))?", text)):
        raise InvalidInput(f"{what} takes a step and the call's position in it, such as 3.0, not {text}.")
    return int(place[1]), int(place[2] or 0)


def parse_roles(values: list[str] | None) -> list[str]:
    return [role.strip() for text in values or () for role in text.split(",") if role.strip()]
