"""A task and its events, as people read them."""

from rich.table import Table
from rich.text import Text

from stewardry.items import Outage
from stewardry.records import events
from stewardry.records.calls import Result
from stewardry.records.costs import format_cost
from stewardry.records.events import Event
from stewardry.records.tasks import Task
from stewardry.records.values import as_text, cut
from stewardry_cli.render.items import SHOWN, described, joined, local_time, summary, voter
from stewardry_cli.render.terminal import out, plain, say


def print_event(event: Event, depth: int = 0) -> None:
    """Print one event as a row. `depth` indents the events of a sub-task."""
    label, style, text = _describe(event)
    line = plain(text)
    files = event.result.attachments if isinstance(event, events.Observed) else getattr(event, "attachments", ())
    if figures := _figures(event):
        line.append(f"  ({figures})" if text else f"({figures})", style="dim")
    for file in files:
        line.append(plain(f"\nattachment {described(file)}", "dim"))
    # The text has a column of its own, so that a line break in it cannot pass for another event.
    row = Table.grid(padding=(0, 1))
    for width in (8, 4 + 4 * depth, 9, None):
        row.add_column(width=width, overflow="fold")
    time = f"{event.at.astimezone():%H:%M:%S}" if event.at else ""
    row.add_row(plain(time, "dim"), plain("  │ " * depth + str(event.step or ""), "dim"), plain(label, style), line)
    for rendered in out.render_lines(row, pad=False):
        text_line = Text.assemble(*((segment.text, segment.style or "") for segment in rendered))
        text_line.rstrip()
        out.print(text_line)


def _describe(event: Event) -> tuple[str, str, str]:
    """An event's label, the label's style, and its text."""
    match event:
        case events.StateChanged():
            return "state", "bold", joined(event.state, event.reason)
        case events.Planned():
            text = event.text if event.text != event.thought else None
            thought = event.thought and f"thinks: {cut(event.thought, 1000)}"
            return "model", "magenta", "\n".join(filter(None, [thought, text]))
        case events.ModelFailed():
            return "model", "red", f"{event.model} failed: {event.error}"
        case events.Called():
            verdict = "" if event.verdict.action == "allow" else f"\n{event.verdict.action}: {event.verdict.rule}"
            return "call", "cyan", f"{event.tool} {cut(as_text(event.arguments), SHOWN)}{verdict}"
        case events.Charged():
            return "model", "red", f"{event.model}: {event.why}"
        case events.Judged():
            return "verdict", "cyan", f"{event.tool} {event.verdict.action}: {event.verdict.rule}"
        case events.Prechecked():
            return "precheck", "green" if event.held else "red", f"{event.check} before {event.tool}: {event.detail}"
        case events.Lifted():
            name = event.name if event.key is None else f"{event.name}[{event.key}]"
            value = f"is not known: {event.error}" if event.error else f"= {cut(as_text(event.value), SHOWN)}"
            return "fact", "dim", f"{name} {value}"
        case events.Tainted():
            return "taint", "yellow", f"{event.tool} brought untrusted text, so writes and sends ask unless intended"
        case events.Filtered():
            return "filter", "yellow", f"{event.action}: {event.rule}"
        case events.StateUpdated():
            changes = event.model_dump(mode="json", exclude_defaults=True, exclude={"seq", "at", "step", "version"})
            return "notes", "blue", cut(as_text(changes), 1000)
        case events.Compacted():
            gone = f"; steps 1 to {event.archived} are archived" if event.archived else ""
            return "context", "dim", f"shrunk to about {event.prompt_tokens:,} tokens{gone}"
        case events.Consulted():
            return "aside", "magenta", f"{event.id}, by {event.model}: {cut(event.text, SHOWN)}"
        case events.Reflected():
            phrases = {"goal": ("the goal is not met", "the goal is met"), "progress": ("no progress", "progress")}
            return "review", "green" if event.met else "red", joined(phrases[event.on][event.met], event.why)
        case events.Recalled() | events.Remembered():
            lines = [f"{memory.kind} from {memory.source}: {cut(memory.text, 200)}" for memory in event.memories]
            error = [f"by words alone. {event.error}"] if isinstance(event, events.Recalled) and event.error else []
            return "recalls" if event.type == "recalled" else "learns", "blue", "\n".join(error + lines) or "nothing"
        case events.Embedded():
            return "embeds", "dim", f"{event.texts} text{'s' * (event.texts != 1)}, by {event.model}"
        case events.Alert():
            return "alert", "bold red", event.text
        case events.Marked():
            text = f"{event.tool} was {'right' if event.right else 'wrong'}, says {event.by}"
            return "mark", "bold", joined(text, event.note)
        case events.Voted(vote=vote):
            text = joined(f"{event.id} {'confirmed' if vote.confirms else 'approved'} by {voter(vote)}", vote.note)
            return "vote", "bold", f"{text}\nawaits {event.awaits}"
        case events.Chased():
            return event.type, "yellow", f"{event.id} awaits {event.awaits}"
        case events.Granted():
            return "grant", "bold", joined(f"{event.tool} until {local_time(event.until)}, by {event.by}", event.note)
        case events.WriteClaimed():
            again = {"first": "", "key": " again under its key"}.get(event.basis, f" again, on a {event.basis}'s word")
            return "write", "yellow", f"sending {event.tool}{again}, key {event.idempotency_key}"
        case events.WriteSettled():
            return "write", "yellow", joined(f"{event.tool} {event.outcome}", event.detail)
        case events.WriteChecked():
            answer = {True: "it landed", False: "it did not land", None: f"no answer: {event.detail}"}[event.landed]
            return "check", "yellow", f"{event.check} about {event.tool}: {answer}"
        case events.ToolFailed():
            return "result", "red", f"{event.tool} failed: {event.error}"
        case events.Observed():
            sealed = f" (sealed from the model: {', '.join(event.sealed)})" if event.sealed else ""
            text = f"{event.tool} {_result(event.result)}{sealed}"
            return "result", "green" if event.result.status == "ok" else "red", text
        case events.Asked(item=Outage() as outage):
            return "waits", "yellow", f"{outage.subject} is tried again until it answers"
        case events.Asked():
            return "asks", "yellow", f"{event.item.kind} {event.item.id}: {summary(event.item)}"
        case events.Decided(decision=decision):
            edit = "" if decision.arguments is None else f", edited to {as_text(decision.arguments)}"
            votes = decision.ballot.votes if decision.ballot else ()
            text = f"approved by {', '.join(map(voter, votes))}" if votes else str(decision)
            return "decision", "bold", joined(f"{event.id} {text}{edit}", decision.note)
        case events.MessageReceived():
            return "message", "blue", (f"{event.by}: " if event.by else "") + cut(event.text, 4000)
        case events.Replied():
            return "reply", "blue", f"{event.by}, to the user: {event.text}"
        case events.Triggered():
            return "event", "blue", f"{event.trigger} {event.id}: {cut(event.text, SHOWN)}"
        case events.Rated():
            return "rating", "bold", joined(f"{'good' if event.good else 'bad'}, says {event.by}", event.correction)
        case events.Requested():
            return "request", "bold", joined(event.action + (f" by {event.by}" if event.by else ""), event.note)
        case events.SignalRefused():
            return "refused", "red", f"{event.signal}: {event.reason}"
        case events.Upgraded():
            return "version", "bold", f"upgraded from {event.before} to {event.version}"
        case events.Unreadable():
            return "other", "dim", cut(as_text(event.body), SHOWN)


def _result(result: Result) -> str:
    data = None if result.data is None else cut(as_text(result.data), SHOWN)
    return joined(
        result.code or ("cached" if result.cached else result.status), " ".join(filter(None, [result.message, data]))
    )


def _figures(event: Event) -> str:
    figures = [f"attempt {event.attempt}"] if event.attempt > 1 else []
    if event.input_tokens or event.output_tokens:
        about = "about " * (isinstance(event, events.Planned | events.Embedded) and event.estimated)
        figures.append(f"{about}{event.input_tokens:,} + {event.output_tokens:,} tokens")
        figures.append("price unknown" if event.cost is None else f"cost {format_cost(event.cost)}")
    if event.latency_ms:
        figures.append(f"{event.latency_ms:,} ms")
    return ", ".join(figures)


def print_traceback(text: str, depth: int = 0) -> None:
    """Print it under its event, indented so that no line of it can pass for another event."""
    for line in text.splitlines():
        say(" " * (24 + 4 * depth) + line, "dim")


def print_heading(task: Task) -> None:
    say(f"{task.id}  {task.agent}" + (f" (version {task.version})" if task.version else ""), "bold")
    say(
        f"Started {task.created_at.astimezone():%Y-%m-%d %H:%M %Z}"
        + (f" for {as_text(task.user)}" if task.user else "")
        + (f" in the tenant {task.tenant}" if task.tenant else "")
        + (f" by {task.started_by}" if task.started_by else "")
    )
    if details := [
        f"{name}: {value}"
        for name, value in [("Sub-task of", task.parent), ("Phase", task.phase), ("Tainted by", task.taint)]
        if value
    ]:
        say(". ".join(details))
    for name, given in [("Input", task.terms.input), ("Instructions", task.terms.instructions)]:
        if given is not None:
            say(f"{name}: {cut(as_text([given])[1:-1], 2000)}")
    if task.pruned:
        say("It has been pruned. `stewardry ledger` still has its writes.", "yellow")
    if origin := task.origin:
        what = f"A fork of {origin.source} at step {origin.at}" if origin.kind == "fork" else "An import"
        say(f"{what}. None of its writes was sent from here.", "yellow")
    say("Goal: " + task.goal.replace("\n", "\n      "))
    for file in task.attachments:
        say(f"Attachment {described(file)}")
    say()


def print_footing(task: Task) -> None:
    usage = task.usage
    say()
    met = {None: "", True: " (goal met)", False: " (goal not met)"}[task.goal_met]
    say(joined(task.state + met, task.reason), "bold")
    if request := task.requested:
        by = f" by {request.by}" if request.by else ""
        say(joined(f"{request.action} requested{by}", request.note), "yellow")
    for undo in task.undos:
        by = f", started by {undo.by}," if undo.by else ""
        say(f"{undo.task}{by} is {undo.state}. Writes that it has undone: {undo.undone}.", "yellow")
    if task.output is not None:
        say(as_text(task.output))
    cost = f", cost {format_cost(usage.cost, usage.unpriced_requests)}" if usage.steps or usage.cost != 0 else ""
    say(
        f"{usage.steps} step{'s' * (usage.steps != 1)}, {usage.input_tokens:,} + {usage.output_tokens:,} tokens{cost}",
        "dim",
    )
