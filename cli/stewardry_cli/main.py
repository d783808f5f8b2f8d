"""The commands, in the order that `--help` lists them. They import the runtime only when they run, to start quickly."""

from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from stewardry.errors import InvalidInput, StewardryError
from stewardry_cli import (
    answering,
    authoring,
    checking,
    cockpit,
    demo,
    developing,
    evaluating,
    exporting,
    forking,
    maintaining,
    overseeing,
    reading,
    remembering,
    scoring,
    serving,
    undoing,
)
from stewardry_cli.terminal import buffer_output, complain

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Build an agent": [demo.demo, authoring.init, checking.check, authoring.schema, serving.run, developing.dev],
    "Run in production": [
        serving.worker,
        cockpit.serve,
        serving.migrate,
        maintaining.doctor,
        maintaining.watchdog,
        maintaining.upgrade,
        maintaining.prune,
        maintaining.erase,
    ],
    "Start and read tasks": [reading.start, reading.list_, reading.inbox, reading.show],
    "Answer a task": [
        answering.approve,
        answering.reject,
        answering.resolve,
        answering.message,
        answering.pause,
        answering.resume,
        answering.finish,
        answering.complete,
        answering.cancel,
        answering.grant,
    ],
    "Oversee agents": [
        overseeing.halt,
        undoing.undo,
        overseeing.budget,
        overseeing.proposals,
        answering.mark,
        scoring.report,
    ],
    "Measure and improve": [forking.fork, forking.diff, exporting.export, exporting.import_, exporting.ledger],
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("stewardry"))
        raise typer.Exit


@app.callback()
def _stewardry(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run AI agents that take real actions, durably, on Temporal and Postgres."""
    buffer_output()


def _without_tracebacks(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except StewardryError as error:
            complain(str(error))
            raise typer.Exit(2 if isinstance(error, InvalidInput) else 1) from None

    return run


for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(_without_tracebacks(_command))


class _RunsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = not args or args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if named else ["run", *args])


def _add_group(name: str, about: str, panel: str, *commands: Callable[..., None]) -> None:
    group = typer.Typer(no_args_is_help=True, help=about, cls=_RunsByDefault if name == "eval" else None)
    app.add_typer(group, name=name, rich_help_panel=panel)
    for command in commands:
        group.command(command.__name__.rstrip("_"))(_without_tracebacks(command))


_add_group(
    "token",
    "Make, list and revoke the cockpit's tokens.",
    "Run in production",
    cockpit.create,
    cockpit.list_,
    cockpit.revoke,
)
_add_group(
    "memory",
    "Load, list, search and forget what agents remember.",
    "Oversee agents",
    remembering.add,
    remembering.list_,
    remembering.search,
    remembering.forget,
)
_add_group(
    "eval",
    "Run an evaluation set with `eval FILE`, and make cases of real tasks.",
    "Measure and improve",
    evaluating.run,
    evaluating.add,
    evaluating.harvest,
    forking.shadow,
)
