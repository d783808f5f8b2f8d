"""The `connect` command."""

import logging
import os
from contextlib import suppress
from typing import Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry_cli import runtime
from stewardry_cli.render.terminal import log_to_terminal

_TOKEN = "STEWARDRY_TOKEN"
_EXAMPLE = "http://127.0.0.1:8700/mcp/shop"


def connect(
    url: Annotated[str, typer.Argument(metavar="URL", help=f"A gateway, such as {_EXAMPLE}.")],
    session: Annotated[str | None, typer.Option(help="A name for this conversation, which is then a task.")] = None,
) -> None:
    """Serve a gateway on standard input and output, for MCP clients that speak only that. It sends STEWARDRY_TOKEN."""
    from stewardry.settings import web_address
    from stewardry_cli.stdio_bridge import bridge

    try:
        url = web_address(url)
    except ValueError as error:
        raise InvalidInput(f"URL {error}, as in {_EXAMPLE}") from None
    if "/mcp/" not in url:
        raise InvalidInput(f"URL should end in /mcp/ and the gateway's name, as in {_EXAMPLE}")
    if not (token := os.environ.get(_TOKEN, "").strip()):
        raise InvalidInput(f"Set {_TOKEN}. `stewardry token create NAME --role requester` makes a token.")
    headers = {"Authorization": f"Bearer {token}"} | ({"Stewardry-Session": session} if session else {})
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise InvalidInput(f"{_TOKEN} and --session go into headers, and so should be printable ASCII.")
    log_to_terminal(logging.WARNING)
    with suppress(KeyboardInterrupt):
        runtime.run(bridge(url, headers))
