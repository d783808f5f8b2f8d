"""Events and pending items, as people read them."""

import shlex
from collections.abc import Iterable
from datetime import datetime

from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from stewardry import events
from stewardry.calls import Result
from stewardry.events import Event
from stewardry.items import Approval, Callback, Handover, Item, Question, UnknownOutcome
from stewardry.tasks import Task
from stewardry.values import as_text, cut
from stewardry.votes import Vote
from stewardry_cli.terminal import out, plain, say
from stewardry_policies import voting

_SHOWN = 400


def print_event(event: Event) -> None:
    label, style, text = _describe(event)
    line = plain(text)
    if figures := _figures(event):
        line.append(f"  ({figures})" if text else f"({figures})", style="dim")
    # The text has a column of its own, so that a line break in it cannot pass for another event.
    row = Table.grid(padding=(0, 1))
    for width in (8, 3, 9, None):
        row.add_column(width=width, overflow="fold")
    time = f"{event.at.astimezone():%H:%M:%S}" if event.at else ""
    row.add_row(plain(time, "dim"), plain(str(event.step or ""), "dim"), plain(label, style), line)
    for rendered in out.render_lines(row, pad=False):
        text_line = Text.assemble(*((segment.text, segment.style or "") for segment in rendered))
        text_line.rstrip()
        out.print(text_line)


def _describe(event: Event) -> tuple[str, str, str]:
    match event:
        case events.StateChanged():
            return "state", "bold", _joined(event.state, event.reason)
        case events.Planned():
            said = event.text if event.text != event.thought else None
            thought = event.thought and f"thinks: {cut(event.thought, 1000)}"
            return "model", "magenta", "\n".join(filter(None, [thought, said]))
        case events.ModelFailed():
            return "model", "red", f"{event.model} failed: {event.error}"
        case events.Called():
            verdict = "" if event.verdict.action == "allow" else f"\n{event.verdict.action}: {event.verdict.rule}"
            return "call", "cyan", f"{event.tool} {cut(as_text(event.arguments), _SHOWN)}{verdict}"
        case events.Charged():
            return "model", "red", f"{event.model}: {event.why}"
        case events.Judged():
            return "verdict", "cyan", f"{event.tool} {event.verdict.action}: {event.verdict.rule}"
        case events.Prechecked():
            return "precheck", "green" if event.held else "red", f"{event.check} before {event.tool}: {event.detail}"
        case events.Lifted():
            name = event.name if event.key is None else f"{event.name}[{event.key}]"
            value = f"is not known: {event.error}" if event.error else f"= {cut(as_text(event.value), _SHOWN)}"
            return "fact", "dim", f"{name} {value}"
        case events.Tainted():
            return "taint", "yellow", f"{event.tool} is untrusted, so from here on writes and sends ask a person"
        case events.Filtered():
            return "filter", "yellow", f"{event.action}: {event.rule}"
        case events.Alert():
            return "alert", "bold red", event.text
        case events.Marked():
            said = f"{event.tool} was {'right' if event.right else 'wrong'}, says {event.by}"
            return "mark", "bold", _joined(said, event.note)
        case events.Voted(vote=vote):
            said = _joined(f"{event.id} {'confirmed' if vote.confirms else 'approved'} by {_voter(vote)}", vote.note)
            return "vote", "bold", f"{said}\nawaits {event.awaits}"
        case events.Chased():
            return event.type, "yellow", f"{event.id} awaits {event.awaits}"
        case events.Granted():
            return "grant", "bold", _joined(f"{event.tool} until {_time(event.until)}, by {event.by}", event.note)
        case events.WriteClaimed():
            again = {"first": "", "key": " again under its key"}.get(event.basis, f" again, on a {event.basis}'s word")
            return "write", "yellow", f"sending {event.tool}{again}, key {event.idempotency_key}"
        case events.WriteSettled():
            return "write", "yellow", _joined(f"{event.tool} {event.outcome}", event.detail)
        case events.WriteChecked():
            answer = {True: "it landed", False: "it did not land", None: f"no answer: {event.detail}"}[event.landed]
            return "check", "yellow", f"{event.check} about {event.tool}: {answer}"
        case events.ToolFailed():
            return "result", "red", f"{event.tool} failed: {event.error}"
        case events.Observed():
            return "result", "green" if event.result.status == "ok" else "red", f"{event.tool} {_result(event.result)}"
        case events.Asked():
            return "asks", "yellow", f"{event.item.kind} {event.item.id}: {summary(event.item)}"
        case events.Decided(decision=decision):
            edit = "" if decision.arguments is None else f", edited to {as_text(decision.arguments)}"
            votes = decision.ballot.votes if decision.ballot else ()
            said = f"approved by {', '.join(map(_voter, votes))}" if votes else str(decision)
            return "decision", "bold", _joined(f"{event.id} {said}{edit}", decision.note)
        case events.MessageReceived():
            return "message", "blue", f"{event.by}: {event.text}" if event.by else event.text
        case events.Requested():
            return "request", "bold", _joined(event.action + (f" by {event.by}" if event.by else ""), event.note)
        case events.SignalRefused():
            return "refused", "red", f"{event.signal}: {event.reason}"
        case events.Unreadable():
            return "other", "dim", cut(as_text(event.body), _SHOWN)


def _voter(vote: Vote) -> str:
    return vote.by + (f" ({', '.join(vote.roles)})" if vote.roles else "")


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def _joined(text: str, detail: str | None) -> str:
    return f"{text}: {detail}" if detail else text


def _result(result: Result) -> str:
    data = None if result.data is None else cut(as_text(result.data), _SHOWN)
    return _joined(
        result.code or ("cached" if result.cached else result.status), " ".join(filter(None, [result.message, data]))
    )


def _figures(event: Event) -> str:
    figures = [f"attempt {event.attempt}"] if event.attempt > 1 else []
    if isinstance(event, events.Planned | events.Charged):
        about = "about " * (isinstance(event, events.Planned) and event.estimated)
        figures.append(f"{about}{event.input_tokens:,} + {event.output_tokens:,} tokens")
        figures.append("price unknown" if event.cost is None else f"cost {event.cost:.4f}")
    if event.latency_ms:
        figures.append(f"{event.latency_ms:,} ms")
    return ", ".join(figures)


def summary(item: Item) -> str:
    match item:
        case Approval() | UnknownOutcome():
            return f"{item.tool} {cut(as_text(item.arguments), _SHOWN)}"
        case Question():
            return cut(item.text, _SHOWN)
        case Handover():
            return cut(item.reason, _SHOWN)
        case Callback():
            return _joined(f"{item.tool} will call back", item.note)


def print_item(task_id: str, item: Item, *, with_commands: bool = True) -> None:
    """All that a person needs in order to answer. Arguments are never cut here."""
    card = Table.grid(padding=(0, 2))
    card.add_column(style="bold", no_wrap=True)
    card.add_column(overflow="fold")
    for name, value in _fields(item):
        if value:
            card.add_row(plain(name), plain(value))
    for remark in item.messages:
        card.add_row("Message", plain(f"{remark.by}: {remark.text}" if remark.by else remark.text))
    title = plain(f"{item.kind.replace('_', ' ').capitalize()} {item.id} in {task_id}")
    out.print(Panel(card, title=title, title_align="left", border_style="yellow", expand=False))
    if with_commands:
        for command, rest in _commands(item):
            say(f"  stewardry {command} {shlex.quote(task_id)} {rest}".rstrip(), "dim")


def _fields(item: Item) -> Iterable[tuple[str, str | None]]:
    match item:
        case Approval():
            yield from [("Tool", item.tool), ("Arguments", as_text(item.arguments)), ("Reason", item.reason)]
            yield from [("Impact", item.impact), ("User", ", ".join(item.ballot.user)), ("Asked as", item.rule)]
            yield from [("Votes", ", ".join(map(_voter, item.ballot.votes))), ("Awaits", item.awaits)]
            chased = ["escalated"] * bool(item.ballot.escalated) + [f"reminders: {item.reminders}"] * bool(
                item.reminders
            )
            yield from [
                ("Overdue", ", ".join(chased)),
                ("Expires", _time(item.expires_at) if item.expires_at else None),
            ]
        case UnknownOutcome():
            yield from [("Tool", item.tool), ("Arguments", as_text(item.arguments))]
            yield from [("Key", item.idempotency_key), ("Reason", item.reason)]
        case Question():
            yield "Question", item.text
        case Callback():
            yield from [("Tool", item.tool), ("Note", item.note)]
        case Handover():
            yield "Reason", item.reason


def _commands(item: Item) -> list[tuple[str, str]]:
    if isinstance(item, Handover) and item.hold:
        return []
    ballot = item.ballot if isinstance(item, Approval | UnknownOutcome) else None
    roles = {role for demand in (ballot.needs.demands if ballot else ()) for role in demand.roles}
    who = f" --role {shlex.quote(min(roles)) if len(roles) == 1 else 'ROLE'}" if roles else ""
    if ballot and voting.awaits_user(ballot):
        who = f" --by {shlex.quote(ballot.user[0])}"
    return {
        "approval": [("approve", item.id + who), ("reject", f"{item.id}{who} --note WHY")],
        "unknown_outcome": [("resolve", f"{item.id} --landed"), ("resolve", f"{item.id}{who} --not-landed")],
        "question": [("message", "TEXT"), ("finish", "")],
        "callback": [("complete", f"{item.id} --result JSON"), ("complete", f"{item.id} --error WHY")],
        "handover": [("resume", ""), ("finish", "")],
    }[item.kind]


def print_heading(task: Task) -> None:
    say(f"{task.id}  {task.agent}" + (f" (version {task.version})" if task.version else ""), "bold")
    say(
        f"Started {task.created_at.astimezone():%Y-%m-%d %H:%M %Z}"
        + (f" for {as_text(task.user)}" if task.user else "")
    )
    if standing := [f"{name}: {value}" for name, value in [("Phase", task.phase), ("Tainted by", task.taint)] if value]:
        say(". ".join(standing))
    say("Goal: " + task.goal.replace("\n", "\n      "))
    say()


def print_footing(task: Task) -> None:
    usage = task.usage
    say()
    say(_joined(task.state, task.reason), "bold")
    if task.output is not None:
        say(as_text(task.output))
    cost = f", cost {usage.cost:.4f}" if usage.cost else ""
    say(
        f"{usage.steps} step{'s' * (usage.steps != 1)}, {usage.input_tokens:,} + {usage.output_tokens:,} tokens{cost}",
        "dim",
    )
