"""Pending items, as people read them."""

import shlex
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.panel import Panel
from rich.table import Table

from stewardry.items import (
    Approval,
    Callback,
    ConsentRequest,
    Edit,
    Handover,
    Item,
    Outage,
    Question,
    Sleep,
    Subtask,
    UnknownOutcome,
)
from stewardry.records.attachments import Attachment
from stewardry.records.ballots import Vote
from stewardry.records.task_writes import TaskWrite
from stewardry.records.tasks import InboxEntry
from stewardry.records.values import as_text, cut
from stewardry_cli.render.terminal import out, plain, say

SHOWN = 400


def voter(vote: Vote) -> str:
    return vote.by + (f" ({', '.join(vote.roles)})" if vote.roles else "")


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def joined(text: str, detail: str | None) -> str:
    return f"{text}: {detail}" if detail else text


def described(file: Attachment) -> str:
    pages = file.pages and f"{file.pages} page{'s' * (file.pages != 1)}"
    about = [file.name, file.media_type, pages or "", f"{file.size:,} bytes", "not seen by the model" * file.unseen]
    return joined(file.id, ", ".join(filter(None, about)))


def summary(item: Item) -> str:
    match item:
        case Approval() | UnknownOutcome():
            return f"{item.tool} {cut(as_text(item.arguments), SHOWN)}"
        case Question():
            return cut(item.text, SHOWN)
        case Handover():
            return cut(item.reason, SHOWN)
        case Callback():
            return f"{item.tool} is at work" if item.poll else joined(f"{item.tool} will call back", item.note)
        case Subtask():
            return f"{item.agent} works on it as {item.task}"
        case Sleep():
            return joined(f"until {local_time(item.expires_at)}", item.note)
        case Outage():
            return cut(f"{item.subject} is failing: {item.error}", SHOWN)
        case ConsentRequest():
            return str(item)


def print_entry(entry: InboxEntry, approved: Sequence[TaskWrite], tenant: str | None = None) -> None:
    """`tenant` is the one that the inbox was read within."""
    print_item(entry.task, entry.item, entry.attachments, approved)
    if entry.others and isinstance(entry.item, Handover):
        risk = " If it still fails, their models are told to go on without it." * (entry.item.cause == "tool")
        say(f"{entry.others} more of this agent's tasks wait for {entry.item.outage}. This has all try now.{risk}")
        whose = f"--agent {entry.agent}" + f" --tenant {tenant}" * bool(tenant)
        say(f"  stewardry resume --all {whose} --outage {shlex.quote(entry.item.outage or '')}", "dim")


def print_item(
    task_id: str,
    item: Item,
    attachments: Sequence[Attachment] = (),
    approved: Sequence[TaskWrite] = (),
    *,
    with_commands: bool = True,
) -> None:
    """Print all that a person needs in order to answer an item. Arguments are never cut here.

    `approved` are the task's writes that are approved and have not been sent.
    """
    card = Table.grid(padding=(0, 2))
    card.add_column(style="bold", no_wrap=True)
    card.add_column(overflow="fold")
    for name, value in _fields(item):
        if value:
            card.add_row(plain(name), plain(value))
    for write in approved if isinstance(item, Handover | Question) else ():
        call = f"{write.tool} {as_text(write.arguments)}, approved by {write.approved_by}"
        card.add_row("Not yet sent", plain(f"{call}. It is sent once the task goes on."))
    for attachment in attachments:
        card.add_row("Attachment", plain(described(attachment)))
    if earlier := item.message_count - len(item.messages):
        card.add_row("Messages", f"{earlier} more before these, which `stewardry show` lists")
    for remark in item.messages:
        card.add_row("Message", plain(str(remark)))
    title = plain(f"{item.kind.replace('_', ' ').capitalize()} {item.id} in {task_id}")
    out.print(Panel(card, title=title, title_align="left", border_style="yellow", expand=False))
    if with_commands:
        for command, rest in _commands(item):
            if not (approved and command == "finish"):
                say(f"  stewardry {command} {shlex.quote(task_id)} {rest}".rstrip(), "dim")


def _fields(item: Item) -> Iterable[tuple[str, str | None]]:
    match item:
        case Approval():
            yield from [("Tool", item.tool), ("Arguments", as_text(item.arguments))]
            yield "Defaults", as_text(item.defaults) if item.defaults else None
            yield "Came from", "\n".join(" ".join(str(origin).split()) for origin in item.origins)
            yield "Reason", item.reason
            yield from _edit_fields(item.edit) if item.edit else ()
            yield from [("Impact", item.impact), ("User", ", ".join(item.ballot.user)), ("Asked as", item.rule)]
            yield from [("Votes", ", ".join(map(voter, item.ballot.votes))), ("Awaits", item.awaits)]
            overdue = ["escalated"] * bool(item.ballot.escalated) + [f"reminders: {item.reminders}"] * bool(
                item.reminders
            )
            yield from [
                ("Overdue", ", ".join(overdue)),
                ("Expires", local_time(item.expires_at) if item.expires_at else None),
            ]
        case UnknownOutcome():
            yield from [("Tool", item.tool), ("Arguments", as_text(item.arguments))]
            yield from [("Key", item.idempotency_key), ("Reason", item.reason)]
        case Question():
            yield "Question", item.text
        case Callback():
            yield from [("Tool", item.tool), ("Note", item.note)]
        case Subtask():
            yield from [("Agent", item.agent), ("Task", item.task), ("Until", local_time(item.expires_at))]
        case Sleep():
            yield from [("Until", local_time(item.expires_at)), ("Note", item.note)]
        case Outage():
            yield from [("Waits for", item.subject), ("Error", item.error), ("Since", local_time(item.since))]
            yield "Asks people", local_time(item.asks_at)
        case ConsentRequest():
            yield from [("User", item.user), ("Service", item.service), ("Scopes", " ".join(item.scopes))]
            yield from [("Their link", item.link), ("Expires", local_time(item.expires_at))]
        case Handover():
            yield "Reason", item.reason


def _edit_fields(edit: Edit) -> Iterable[tuple[str, str | None]]:
    yield "Edited by", joined(edit.by, edit.note)
    yield "Edited from", f"{as_text(edit.before)}; the reason above is the agent's, for its own arguments"
    yield "Void votes", ", ".join(map(voter, edit.voided))


def _commands(item: Item) -> list[tuple[str, str]]:
    if isinstance(item, Subtask | Sleep | Outage | ConsentRequest) or (
        isinstance(item, Handover) and (item.hold or item.stalled)
    ):
        return []
    ballot = item.ballot if isinstance(item, Approval | UnknownOutcome) else None
    roles = {role for demand in (ballot.needs.demands if ballot else ()) for role in demand.roles}
    identity = f" --role {shlex.quote(min(roles)) if len(roles) == 1 else 'ROLE'}" if roles else ""
    if ballot and ballot.awaits_user:
        identity = f" --by {shlex.quote(ballot.user[0])}"
    item_option, seen_option = f"--item {item.id}", f"--seen {item.message_count}"
    resolves = [("resolve", f"{item.id} {seen_option} --landed")]
    if not (isinstance(item, UnknownOutcome) and item.discrepancy):
        resolves += [("resolve", f"{item.id}{identity} {seen_option} {how}") for how in ("--not-landed", "--failed")]
    return {
        "approval": [("approve", f"{item.id}{identity} {seen_option}"), ("reject", f"{item.id}{identity} --note WHY")],
        "unknown_outcome": resolves,
        "question": [("message", f"TEXT {item_option}"), ("finish", item_option)],
        "callback": [("complete", f"{item.id} --result JSON"), ("complete", f"{item.id} --error WHY")],
        "handover": [("resume", f"{item_option} {seen_option}"), ("finish", f"{item_option} {seen_option}")],
    }[item.kind]
