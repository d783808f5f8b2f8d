"""Steps, and the transcript that their prompts refer to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from uuid import UUID

import asyncpg

from stewardry.items import Decision
from stewardry.prompts import format_1
from stewardry.prompts.request import PromptContent, write
from stewardry.records.attachments import Attachment
from stewardry.records.calls import Call
from stewardry.records.checkpoints import Checkpoint, Known
from stewardry.records.events import Event
from stewardry.records.messages import PromptMessage
from stewardry.records.steps import Allowance, PromptHead, Step
from stewardry.records.values import JsonObject
from stewardry.records.working_state import FOLLOWS, WorkingState
from stewardry.store import attachments, events, messages, tasks
from stewardry.store.session import Lookup, Session


@dataclass(frozen=True, kw_only=True)
class LatestStep:
    """Where a task stands: all that the next plan is made from."""

    task: tasks.TaskRow
    step: Step | None
    calls: list[Call]
    parked: list[Call]
    """Those of an earlier step that the model last saw waiting for approval. Some may have their result by now."""
    decisions: dict[str, Decision]
    """On the items of this step, and of the parked calls'."""
    unread: dict[str, str]
    """What people have said that no prompt has had yet, by id, oldest first."""
    transcript: list[PromptMessage]
    """Only the part that the latest prompt had, and the reply."""
    lead: str | None
    state: WorkingState
    repeats: tuple[str, int] = ("", 0)
    """A tool, and how often one of these calls to it has given the same result."""
    last_seq: int = 0
    """The number of the task's latest event."""
    interrupted: bool = False
    """Whether the workflow has taken a request, such as a pause, or has opened an item."""
    large: Sequence[str] = ()
    """The ids of the calls whose results are so large that their data has been left out."""
    attached: Mapping[str, Sequence[Attachment]] = field(default_factory=dict)
    """The attachments of what is unread, by its id."""

    @property
    def waiting(self) -> list[Call]:
        """The calls that the next step would leave parked."""
        return [call for call in (*self.parked, *self.calls) if call.result is None]

    @property
    def has_news(self) -> bool:
        """Whether the model has something to read, though its latest reply ended its turn."""
        return bool(self.unread) or (bool(self.parked) and not self.waiting)

    def followed_by(self, new: "NewStep") -> "LatestStep":
        """Where the task stands once `new` is stored, but for any message that has come since this was read."""
        task = self.task.model_copy(update={"step": new.step.number})
        kept = new.step.prompt.ranges if new.step.prompt else []
        earlier = [*self.transcript, *new.messages[:-1]]
        transcript = [message for message in earlier if any(first <= message.number <= last for first, last in kept)]
        transcript += new.messages[-1:]
        return replace(
            self,
            large=(),
            task=task,
            step=new.step,
            calls=new.calls,
            unread={},
            transcript=transcript,
            parked=self.waiting,
        )


@dataclass(frozen=True, kw_only=True)
class NewStep:
    step: Step
    head: PromptHead | None
    """None if it is known to be stored."""
    messages: Sequence[PromptMessage]
    """What the transcript grows by: the end of the prompt, and the reply."""
    calls: list[Call]
    reply: str | None
    events: Sequence[Event]
    texts: Mapping[str, str] = field(default_factory=dict)
    reservation: UUID | None = None
    """The money that was set aside for the reply. What the events say it cost takes its place."""


async def latest(
    sql: Session, task: UUID, known: Known | None = None, since: int | None = None, held: LatestStep | None = None
) -> LatestStep:
    """Where a task stands. Raises `RolledBack` if the journal lacks what is `known`.

    `since` is the number of the event after which to look for an interruption. If the task is still at the step that
    the caller has `held`, that one's transcript is not read again.
    """
    held_step = held.task.step if held else None
    found = await sql.row_by_keywords(
        "steps.latest", task=task, followed=FOLLOWS, since=since, held_step=held_step, **events.whole_arguments(known)
    )
    row = tasks.found_whole(found, task, known)
    same = held.transcript if held and row["task"]["step"] == held_step else None
    return LatestStep(
        task=tasks.TaskRow(**row["task"]),
        step=row["last"] and Step(**row["last"]),
        calls=[Call(**body, result=result) for body, result in row["calls"]],
        parked=[Call(**body, result=result) for body, result in row["parked"]],
        decisions={item: Decision(**decision) for item, decision in row["decisions"].items()},
        unread=row["unread"],
        attached={said: [Attachment(**file) for file in files] for said, files in row["attached"].items()},
        transcript=same or list(map(messages.from_row, row["transcript"])),
        lead=row["lead"],
        state=_working(row),
        repeats=(row["repeats"][0], row["repeats"][1]) if row["repeats"] else ("", 0),
        last_seq=row["last_seq"],
        interrupted=row["interrupted"],
        large=[body["id"] for body, result in (*row["calls"], *row["parked"]) if result and "large" in result],
    )


def working(task: UUID) -> Lookup[WorkingState]:
    return Lookup("steps.working", task, FOLLOWS, read=lambda rows: _working(rows[0]))


def _working(row: asyncpg.Record | JsonObject) -> WorkingState:
    happened = (events.read(body, {"seq": seq}) for seq, body in row["happened"])
    return WorkingState(**row["working"] or {}).after(happened)


async def allowance(sql: Session, task: UUID, step: int) -> Allowance:
    return Allowance(**await sql.value("steps.allowance", task, step))


async def file_tokens(sql: Session, task: UUID, step: int) -> int:
    """The room that a step's prompt had for files."""
    return await sql.value("steps.file_tokens", task, step) or 0


async def save(sql: Session, before: LatestStep, new: NewStep, known: Known | None = None) -> Checkpoint | None:
    """Store a step and settle its reservation, in one statement.

    None if another attempt has stored this step first, or the journal lacks what is `known`.
    """
    return await events.append_by(
        sql,
        "steps.save",
        before.task.key,
        new.events,
        number=new.step.number,
        reply=new.reply,
        working=before.state,
        step=new.step,
        head_id=new.step.prompt and new.step.prompt.head,
        head=new.head,
        inputs=list(before.unread),
        messages=list(map(messages.to_row, new.messages)),
        text_ids=list(new.texts),
        texts=list(new.texts.values()),
        digests=[call.digest for call in new.calls],
        calls=[call.model_dump_json(exclude={"result", "accepted"}) for call in new.calls],
        results=[call.result and call.result.model_dump_json() for call in new.calls],
        # A built-in's result is always the same and says nothing of progress, so it never counts as a repeat.
        result_digests=[
            call.result.digest if call.result and call.result.status != "ok" else None for call in new.calls
        ],
        reservation=new.reservation,
        **events.whole_arguments(known),
    )


async def request(sql: Session, task: UUID, number: int) -> JsonObject | None:
    """The body that was sent to the model for a step."""
    row = await sql.row("steps.step", task, number)
    if row is None or (prompt := Step(**row["body"]).prompt) is None:
        return None
    head = PromptHead(**row["head"])
    rows = [said for first, last in prompt.ranges for said in await sql.rows("steps.messages", task, first, last)]
    if head.format == 1:
        stored = [format_1.Row(**said) for said in rows]
        return format_1.request(head, prompt, stored, row["lead"], row["tail"], row["instructions"])
    content = PromptContent(
        head=head,
        transcript=[messages.from_row(dict(said)) for said in rows],
        **{name: row[name] for name in ("lead", "tail", "instructions")},
        **{name: getattr(prompt, name) for name in ("short_before", "cuts", "files", "unseen", "reasoning_from")},
    )
    return write(content, await attachments.for_model(sql, task, [file for _, file in prompt.files])).body
