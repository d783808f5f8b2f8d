"""What a message in a chat app says. It has buttons only if it shows all that the cockpit's card would."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC
from uuid import UUID

from stewardry.items import Approval, Decision
from stewardry.records.ballots import Vote
from stewardry.records.chat_apps import ChatMessage, Subject
from stewardry.records.task_writes import CallOutcome
from stewardry.records.tasks import CLOSED
from stewardry.records.values import CUT_MARK, Json, Record, as_text, cut
from stewardry.settings import Settings

_GOAL_SHOWN = 200
TOO_LONG = "This call is too long to show here in full, so read and answer it in the cockpit."
_CALLS: dict[CallOutcome, tuple[str, str]] = {
    "waiting": ("Approved", "It has not run yet."),
    "done": ("Approved and done", "The call went through."),
    "failed": ("Approved, but it failed", "The call was sent, and was refused or did not land. It changed nothing."),
    "error": ("Approved, but it got an error", "The tool gave an error. Check whether it changed anything."),
    "unknown": ("Approved, outcome not known", "Whether the call went through is not known yet."),
    "not_sent": ("Approved, but never sent", "The call was never sent: its task ended first, or a check stopped it."),
    "asked_again": ("Approved, and asked again", "The call came to need another approval, with a message of its own."),
}
"""A heading and a sentence for each thing that can become of an approved call."""
_BLANK = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef"
"""Characters that Python takes for printable, though they show nothing."""
_SUSPECT = re.compile(
    # Emoji and some scripts cannot be written without one joiner or selector between their characters.
    rf"(?<=[^\x00-\x7f\u200c{_BLANK}\u200d])(?:\ufe0f?[\u200c\u200d](?=[^\x00-\x7f])|\ufe0f)"
    rf"|(?P<blank>[{_BLANK}])|(?P<other>[^\t\n -~\xa0\u3000])"
)
_LOOKALIKE = re.compile("[A-Za-z][\u0370-\u052f]|[\u0370-\u052f][A-Za-z]")
"""A Latin letter beside a Greek or Cyrillic one, as in a name that is made to pass for another."""


class Card(Record):
    id: UUID
    heading: str
    summary: str
    """One sentence, for a phone's notification. Like `heading`, it quotes no user, model or tool."""
    fields: tuple[tuple[str, str], ...] = ()
    """Labels, each with a text that anyone may have written."""
    link: str
    seen: int | None = None
    """Set if it has buttons: the `message_count` that a click gives back."""
    why_no_buttons: str | None = None

    def link_only(self) -> "Card":
        """The same, for when its fields do not fit. No part of them is shown, since a part could mislead."""
        waits = self.seen is not None or self.why_no_buttons
        return self.model_copy(update={"fields": (), "seen": None, "why_no_buttons": TOO_LONG if waits else None})


def draw(message: ChatMessage, subject: Subject, settings: Settings, capacity: int) -> Card | None:
    """Return what a message should show now. None if its approval has been pruned."""
    link, approval = settings.link(subject.task, message.item), subject.approval
    if message.text is not None:
        return Card(id=message.id, heading="", summary=message.text, link=link)
    if approval is None:
        return None
    outcome = how_closed(subject)
    unseen = None if outcome else _unseen(subject, approval)
    fields = [(label, spell_out(text)) for label, text in _fields(subject, approval) if text]
    card = Card(
        id=message.id,
        heading=_heading(subject),
        summary=f"{subject.agent} {'wanted' if outcome else 'wants'} to call {approval.tool}.",
        fields=tuple(fields),
        link=link,
        seen=None if outcome or unseen else approval.message_count,
        why_no_buttons=unseen,
    )
    if sum(len(label) + len(text) for label, text in fields) <= capacity:
        return card
    kept = tuple(field for field in fields if field[0] in ("Outcome", "Result"))
    return card.link_only().model_copy(update={"fields": kept})


def how_closed(subject: Subject) -> str | None:
    """Say how an approval was closed. None if it is open."""
    if decision := subject.decision:
        if decision.outcome == "edited":
            return f"Edited by {decision.by}. The edited call has a message of its own."
        changed = " with other arguments" * (decision.arguments is not None)
        return f"{decision.outcome.capitalize()}{f' by {decision.by}' if decision.by else ''}{changed}."
    if subject.open:
        return None
    return f"The task has ended: it is {subject.state}." if subject.state in CLOSED else "It is no longer waiting."


def spell_out(text: str) -> str:
    """The text, with its code in place of each character that would not be seen, or would reorder what is."""

    def shown(found: re.Match[str]) -> str:
        hidden = found["blank"] or (found["other"] and not found["other"].isprintable())
        return f"[U+{ord(found[0]):04X}]" if hidden else found[0]

    return _SUSPECT.sub(shown, text.replace("\r\n", "\n"))


def _heading(subject: Subject) -> str:
    if subject.call:
        return _CALLS[subject.call][0]
    if subject.decision:
        return subject.decision.outcome.capitalize()
    return "Approval needed" if subject.open else "No longer waiting"


def _unseen(subject: Subject, approval: Approval) -> str | None:
    """Say why an approver has to go to the cockpit, though the call itself may fit."""
    if subject.attachments:
        return "This task has attachments, so look at them and answer in the cockpit."
    if approval.message_count > len(approval.messages) or any(CUT_MARK in each.text for each in approval.messages):
        return "Not all of its messages are shown in full, so read them and answer in the cockpit."
    return None


def _fields(subject: Subject, approval: Approval) -> Iterator[tuple[str, str | None]]:
    decision, edit, user = subject.decision, approval.edit, subject.user or {}
    changed = decision is not None and decision.arguments is not None
    yield from _outcome(subject, decision)
    yield "Tenant", subject.tenant
    yield "Task", subject.task
    yield "For", next((as_text(user[key]) for key in ("name", "email", "id") if user.get(key) is not None), None)
    yield "Goal", cut(subject.goal, _GOAL_SHOWN)
    yield "Arguments before that" if changed else "Arguments", _pretty(approval.arguments)
    yield "Not given, so the tool uses its defaults", _pretty(approval.defaults) if approval.defaults else None
    yield "Where each value came from", "\n".join(" ".join(str(origin).split()) for origin in approval.origins)
    if _LOOKALIKE.search(as_text(approval.arguments).replace("\\n", " ")):
        yield "Warning", "The arguments mix alphabets within a word."
    if edit:
        yield "Edited by", _with_note(edit.by, edit.note)
        yield "Arguments before the edit", _pretty(edit.before)
        yield "Votes that no longer count", ", ".join(map(_voter, edit.voided))
    yield "Impact before that" if changed else "Impact", approval.impact
    yield "Agent's reason, before the edit" if edit or changed else "Agent's reason", approval.reason
    yield "Asked because", approval.rule
    yield from _votes((decision.ballot if decision and decision.ballot else approval.ballot).votes)
    if subject.open:
        yield "Awaits", approval.awaits
        yield "Overdue", "It has been escalated." if approval.ballot.escalated else None
        yield "Expires", f"{approval.expires_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if approval.expires_at else None
        yield "Attachments", str(len(subject.attachments)) if subject.attachments else None
    yield from (("Message since", str(remark)) for remark in approval.messages)


def _outcome(subject: Subject, decision: Decision | None) -> Iterator[tuple[str, str | None]]:
    yield "Outcome", how_closed(subject)
    yield "Result", _CALLS[subject.call][1] if subject.call else None
    if decision:
        yield "Note", None if decision.ballot else decision.note  # The ballot has it with its vote.
        yield "Edited to", None if decision.arguments is None else _pretty(decision.arguments)


def _votes(votes: Iterable[Vote]) -> Iterator[tuple[str, str]]:
    for vote in votes:
        yield "Confirmed by" if vote.confirms else "Approved by", _with_note(_voter(vote), vote.note)


def _voter(vote: Vote) -> str:
    return f"{vote.by} ({', '.join(vote.roles)})" if vote.roles else vote.by


def _with_note(who: str, note: str | None) -> str:
    return f"{who}: {note}" if note else who


def _pretty(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
