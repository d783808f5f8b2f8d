"""The command that undoes a task's writes."""

from typing import Annotated

import typer

from stewardry.records.undo import Reversal
from stewardry.records.values import as_text, cut
from stewardry_cli.options import AsJson, By, Roles, TaskId, me, parse_roles
from stewardry_cli.render.terminal import print_json, print_table, say
from stewardry_cli.runtime import with_client, within_tenant


@within_tenant
def undo(
    task_id: TaskId,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be undone.")] = False,
    by: By = None,
    roles: Roles = None,
    as_json: AsJson = False,
) -> None:
    """Start a task that undoes an ended task's writes, the latest first, and list what cannot be undone."""
    planned = with_client(lambda client: client.undo(task_id, by=me(by), roles=parse_roles(roles), dry_run=dry_run))
    if as_json:
        print_json(planned)
        return
    rows = [
        (str(w.step) + (f" of {w.task}" if w.task else ""), w.tool, cut(as_text(w.arguments), 200), _fate(w))
        for w in planned.writes
    ]
    if rows:
        print_table(["STEP", "WRITE", "ARGUMENTS", "TO BE UNDONE"], rows, whole=2)
    if planned.refusal:
        say(planned.refusal)
    if planned.task:
        say(f"{planned.task} carries this out, and asks where the policy says so. `stewardry show` follows it.")
    else:
        say("Nothing was started." if rows else f"{task_id} has no write that landed.")


def _fate(write: Reversal) -> str:
    if not write.compensation:
        return f"no: {write.obstacle}"
    takes = f", which {'asks for' if write.asks else 'takes'} {write.takes}" if write.takes else ""
    takes += f" since {write.because}" if write.because else ", and may ask by then" if write.may_ask else ""
    if write.warning:
        return f"by {write.compensation}, but {write.warning}"
    return f"by {write.compensation}{takes}: {cut(as_text(write.compensation_arguments), 200)}"
