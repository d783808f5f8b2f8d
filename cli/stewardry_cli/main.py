"""The commands, in the order that `--help` lists them. They import the runtime only when they run, to start quickly."""

from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from stewardry.errors import InvalidInput, StewardryError
from stewardry_cli.commands import (
    admin,
    audit,
    check,
    connect,
    consent,
    controls,
    credential,
    demo,
    dev,
    eval,
    export,
    fork,
    init,
    memory,
    report,
    serve,
    signals,
    slack,
    tasks,
    undo,
    worker,
)
from stewardry_cli.render.terminal import buffer_output, complain

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Build an agent": [demo.demo, init.init, check.check, init.schema, worker.run, dev.dev],
    "Run in production": [
        worker.worker,
        serve.serve,
        connect.connect,
        worker.migrate,
        admin.doctor,
        admin.watchdog,
        admin.upgrade,
        admin.prune,
        admin.erase,
    ],
    "Start and read tasks": [tasks.start, tasks.list_, tasks.inbox, tasks.show],
    "Answer a task": [
        signals.approve,
        signals.reject,
        signals.resolve,
        signals.message,
        signals.pause,
        signals.resume,
        signals.finish,
        signals.complete,
        signals.cancel,
        signals.grant,
    ],
    "Oversee agents": [
        controls.halt,
        undo.undo,
        controls.budget,
        controls.proposals,
        signals.mark,
        report.report,
    ],
    "Measure and improve": [fork.fork, fork.diff, export.export, export.import_, export.ledger],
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
    serve.create,
    serve.list_,
    serve.revoke,
)
_add_group(
    "slack",
    "Set up the Slack app, and link its members to people.",
    "Run in production",
    slack.manifest,
    slack.link,
    slack.unlink,
    slack.list_,
)
_add_group(
    "credential",
    "Set, list and delete the keys that tools and models use for a tenant or a user.",
    "Run in production",
    credential.set_,
    credential.list_,
    credential.delete,
    credential.reencrypt,
)
_add_group(
    "audit",
    "Read, verify and export the log of who allowed and did what.",
    "Oversee agents",
    audit.list_,
    audit.verify,
    audit.export,
    audit.checkpoint,
    audit.keys,
    audit.accept,
)
_add_group(
    "consent",
    "List and revoke users' consents for tasks to act in their accounts.",
    "Run in production",
    consent.list_,
    consent.revoke,
)
_add_group(
    "memory",
    "Load, list, search and forget what agents remember.",
    "Oversee agents",
    memory.add,
    memory.list_,
    memory.search,
    memory.forget,
)
_add_group(
    "eval",
    "Run an evaluation set with `eval FILE`, and make cases of real tasks.",
    "Measure and improve",
    eval.run,
    eval.add,
    eval.harvest,
    fork.shadow,
)
