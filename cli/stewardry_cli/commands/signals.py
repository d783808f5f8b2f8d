"""Commands that answer a task."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput, Refused
from stewardry.items import Approval, Handover, Item
from stewardry_cli.options import Attach, By, Roles, TaskId, json_or_text, me, parse_json, parse_place, parse_roles
from stewardry_cli.render.items import print_item, summary
from stewardry_cli.render.terminal import ask, say
from stewardry_cli.runtime import with_client, within_tenant

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.temporal.commands import Delivery

ItemId = Annotated[str | None, typer.Argument(metavar="[ITEM]", help="Its id. Not needed if only one is pending.")]
Note = Annotated[str | None, typer.Option(help="Kept in the trajectory.")]
NoteForModel = Annotated[str | None, typer.Option(help="The model reads it.")]
Answers = Annotated[
    str | None, typer.Option("--item", help="The id of what you are answering. Refused if someone else has answered.")
]
Seen = Annotated[
    int | None, typer.Option(help="How many messages the item had when you read it. Refused if more have come.")
]
_QUEUED = "No worker answered. The answer is kept, and the task takes or refuses it when one runs."


def _send(done: str, answer: Callable[["Client"], Awaitable["Delivery"]]) -> None:
    say(done if with_client(answer) == "taken" else _QUEUED)


async def _chosen(
    client: "Client", task_id: str, kind: str, item: str | None, seen: int | None = None
) -> tuple[str, int | None]:
    """The id of the item to answer, and how many of its messages the person has seen.

    If no item is named, it is the only pending one of this kind, which is shown first.
    """
    if item:
        return item, seen
    task = await client.get(task_id)
    pending = [item for item in task.pending if item.kind == kind]
    if not pending:
        subtask_ids = [entry.task for entry in await client.inbox(task=task_id) if entry.item.kind == kind]
        remedy = f" Its sub-task {subtask_ids[0]} has one." if subtask_ids else ""
        raise Refused(f"{task_id} has no pending {kind.replace('_', ' ')}; it is {task.state}.{remedy}")
    if len(pending) > 1:
        choices = "".join(f"\n  {item.id}  {summary(item)}" for item in pending)
        raise InvalidInput(f"{task_id} has {len(pending)} of these pending. Name one after the task's id:{choices}")
    approved = (await client.browse.approved_writes([task.id]))[task.id]
    print_item(task_id, pending[0], await client.attachments.latest(task), approved, with_commands=False)
    # What is pending now need not be what the person read a moment ago.
    if sys.stdin.isatty() and (await ask("Is this the one? [yes/no]")).lower() not in ("y", "yes"):
        raise Refused("Nothing was sent.")
    return pending[0].id, pending[0].message_count if seen is None else seen


@within_tenant
def approve(
    task_id: TaskId,
    item: ItemId = None,
    arguments: Annotated[str | None, typer.Option(help="A JSON object that replaces all the arguments.")] = None,
    note: Note = None,
    seen: Seen = None,
    by: By = None,
    roles: Roles = None,
) -> None:
    """Approve a call, as it is or edited; or confirm it, as the task's user."""
    edit = None if arguments is None else parse_json(arguments, "--arguments")
    if arguments is not None and not isinstance(edit, dict):
        raise InvalidInput("--arguments should be a JSON object.")

    async def answer(client: "Client") -> str:
        item_id, seen_count = await _chosen(client, task_id, "approval", item, seen)
        before = next((pending for pending in (await client.get(task_id)).pending if pending.id == item_id), None)
        sent = client.approve(
            task_id, item_id, by=me(by), roles=parse_roles(roles), note=note, arguments=edit, seen=seen_count
        )
        if await sent != "taken":
            return _QUEUED
        for after in (await client.get(task_id)).pending:
            if _same_call(before, after) and isinstance(after, Approval):
                outcome = "Your answer is counted" if after.id == item_id else f"The call has the new id {after.id}"
                return f"{outcome}. It awaits {after.awaits or 'one approval'}."
        return "Approved." if edit is None else "Approved as edited."

    say(with_client(answer))


def _same_call(one: Item | None, other: Item) -> bool:
    both = isinstance(one, Approval) and isinstance(other, Approval)
    return both and all(getattr(one, part) == getattr(other, part) for part in ("step", "position"))


@within_tenant
def reject(task_id: TaskId, item: ItemId = None, note: NoteForModel = None, by: By = None, roles: Roles = None) -> None:
    """Reject a call."""

    async def answer(client: "Client") -> "Delivery":
        item_id, _ = await _chosen(client, task_id, "approval", item)
        return await client.reject(task_id, item_id, by=me(by), roles=parse_roles(roles), note=note)

    _send("Rejected.", answer)


@within_tenant
def resolve(
    task_id: TaskId,
    item: ItemId = None,
    landed: Annotated[
        bool | None, typer.Option("--landed/--not-landed", help="If not, an open task sends it again.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="It did not land, and is not to be sent again.")] = False,
    result: Annotated[str | None, typer.Option(help="What the write returned, as text or JSON.")] = None,
    seen: Seen = None,
    by: By = None,
    roles: Roles = None,
) -> None:
    """Say whether a write with an unknown outcome landed."""
    if (landed is None and not failed) or (landed and failed):
        raise InvalidInput("Say --landed, --not-landed to have the write sent again, or --failed to give it up.")
    returned = json_or_text(result, "--result")

    async def answer(client: "Client") -> "Delivery":
        item_id, seen_count = await _chosen(client, task_id, "unknown_outcome", item, seen)
        return await client.resolve(
            task_id,
            item_id,
            by=me(by),
            roles=parse_roles(roles),
            landed=bool(landed),
            result=returned,
            resend=not failed,
            seen=seen_count,
        )

    _send("Resolved.", answer)


@within_tenant
def message(
    task_id: TaskId,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    attach: Attach = None,
    item: Answers = None,
    by: By = None,
) -> None:
    """Answer a question, or tell the agent something."""
    _send("Sent.", lambda client: client.message(task_id, text, by=me(by), item=item, attachments=attach))


@within_tenant
def pause(task_id: TaskId, note: Note = None, by: By = None) -> None:
    """Stop a task after the step under way."""
    _send("The task pauses after the step under way.", lambda client: client.pause(task_id, by=me(by), note=note))


@within_tenant
def resume(
    task_id: Annotated[str | None, typer.Argument(metavar="[TASK]", help="The task's id.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every task that is handed over.")] = False,
    agent: Annotated[str | None, typer.Option(help="With --all: only this agent's.")] = None,
    because: Annotated[str, typer.Option(help="With --all: only where the reason has these words.")] = "",
    outage: Annotated[str | None, typer.Option(help="With --all: only those that wait for this.")] = None,
    note: NoteForModel = None,
    item: Answers = None,
    seen: Seen = None,
    by: By = None,
) -> None:
    """Let a paused task go on, or many, with a fresh allowance of any limit that it reached."""
    if every == (task_id is not None) or (not every and (agent or because or outage)):
        raise InvalidInput("Name one task, or give --all, which --agent, --because and --outage narrow.")
    if every and (item or seen is not None):
        raise InvalidInput("--item and --seen are about one task, so name that in place of --all.")
    if task_id is not None:
        say(with_client(lambda client: _resume(client, task_id, me(by), note, item, seen)))
        return
    resumed = with_client(
        lambda client: client.resume_all(agent=agent, because=because, outage=outage, by=me(by), note=note)
    )
    say("\n".join([*resumed, f"{len(resumed)} resumed."]))


async def _resume(client: "Client", task_id: str, by: str, note: str | None, item: str | None, seen: int | None) -> str:
    holds = [
        "pause above it" if pending.hold == "parent" else pending.cause
        for pending in (await client.get(task_id)).pending
        if isinstance(pending, Handover) and pending.hold
    ]
    if await client.resume(task_id, by=by, note=note, id=item, seen=seen) != "taken":
        return _QUEUED
    return f"Resumed, but it pauses again if the {holds[0]} still holds it." if holds else "Resumed."


@within_tenant
def grant(
    task_id: TaskId,
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="One that is withheld, or outside the task's phase.")],
    expires: Annotated[str, typer.Option("--for", help="How long.")] = "1h",
    note: Note = None,
    by: By = None,
    roles: Roles = None,
) -> None:
    """Give one task a withheld tool for a while."""
    done = f"Granted for {expires}, in place of any earlier grant."
    _send(
        done,
        lambda client: client.grant(task_id, tool, by=me(by), roles=parse_roles(roles), expires=expires, note=note),
    )


@within_tenant
def finish(
    task_id: TaskId,
    output: Annotated[str | None, typer.Option(help="Text or JSON. The default is the latest reply.")] = None,
    item: Answers = None,
    seen: Seen = None,
    by: By = None,
) -> None:
    """Complete a task now."""
    parsed_output = json_or_text(output, "--output")
    _send("Finished.", lambda client: client.finish(task_id, by=me(by), output=parsed_output, item=item, seen=seen))


@within_tenant
def complete(
    task_id: TaskId,
    item: ItemId = None,
    result: Annotated[str | None, typer.Option(help="What the call returned, as text or JSON.")] = None,
    error: Annotated[str | None, typer.Option(help="Why it failed, having changed nothing.")] = None,
    by: By = None,
    roles: Roles = None,
) -> None:
    """Give a pending call its result, as its tool's callback would."""
    returned = json_or_text(result, "--result")

    async def answer(client: "Client") -> "Delivery":
        item_id, _ = await _chosen(client, task_id, "callback", item)
        return await client.complete(
            task_id, item_id, result=returned, error=error, by=me(by), roles=parse_roles(roles)
        )

    _send("Completed.", answer)


@within_tenant
def cancel(task_id: TaskId, by: By = None) -> None:
    """Cancel a task."""
    with_client(lambda client: client.cancel(task_id, by=me(by)))
    say("A worker will cancel the task, once any write under way has settled.")


@within_tenant
def mark(
    task_id: TaskId,
    call: Annotated[str, typer.Argument(metavar="STEP.CALL", help="As `stewardry proposals` lists it.")],
    right: Annotated[bool | None, typer.Option("--right/--wrong", help="Whether you would have made it.")] = None,
    note: Note = None,
    replaces: Annotated[
        int | None, typer.Option(help="The number of someone else's mark, as its refusal gave it.")
    ] = None,
    by: By = None,
) -> None:
    """Say whether a call that was made in shadow was the right one."""
    if right is None:
        raise InvalidInput("Say --right or --wrong.")
    step, position = parse_place(call, "mark")
    with_client(
        lambda client: client.mark(task_id, step, position, right=right, by=me(by), note=note, replaces=replaces)
    )
    say("Marked.")
