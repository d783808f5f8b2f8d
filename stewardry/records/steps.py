"""A step: one request to the model, and what came of it."""

from typing import Literal

from pydantic import Field

from stewardry.config.models import Api, FileKind
from stewardry.records.values import Json, JsonObject, Record, is_falsy, is_none

Quirk = Literal[
    "alternating_roles",
    "nine_character_ids",
    "thought_signatures",
    "reasoning_content",
    "no_reasoning_with_tools",
    "no_encrypted_reasoning",
]
"""A rule that only some models have. `stewardry_activities.models.quirks` says which."""


class Allowance(Record):
    """Where each limit counts from. A resume moves the limits that tripped."""

    steps_after: int = 0
    repeats_after: int = 0
    active_after_ms: int = 0
    errors_after: int = 0
    tokens_after: int = 0
    cost_after: float = 0.0
    above: dict[str, float] = Field(default_factory=dict)
    """The same two for the limits of the tasks above a sub-task, by the task's key and the limit's name."""


class Ending(Record):
    """What a reply asks for once its calls have run."""

    kind: Literal["answer", "question", "escalation", "correction"]
    content: Json
    """The output, the question, the reason to escalate, or what the model is told to put right."""
    streak: int = 0
    """For a correction: how many replies in a row have needed one."""
    handover: str | None = None
    """For a correction: why a person must look before the model is told."""


class PromptHead(Record):
    """All of a request but the transcript. It is stored once, however many steps use it."""

    origin: str
    api: Api = "chat"
    instructions: str
    parameters: JsonObject
    format: int = 1
    """Which writer in `stewardry.prompts` makes its requests."""
    quirks: tuple[Quirk, ...] = ()
    file_kinds: tuple[FileKind, ...] = ()
    """The kinds of attachment that the model can be shown."""


class Cuts(Record):
    """Characters of each result that a prompt has room for."""

    older: int
    newest: int


class Prompt(Record):
    """The exact request of a step, as references."""

    head: str
    ranges: list[tuple[int, int]]
    """The first and last numbers of each run of messages."""
    cuts: Cuts | None = None
    short_before: int = 0
    """Messages with a lower number are in their short form."""
    archived: int = 0
    """How many of the first steps have left the prompt."""
    lead: str | None = None
    tail: str | None = None
    """The ids of two texts: what follows the goal and stands for the archived steps, and what goes last."""
    instructions: str | None = Field(default=None, exclude_if=is_none)
    """The id of the task's own, which follow those of the head."""
    files: list[tuple[int, str]] = Field(default_factory=list, exclude_if=is_falsy)
    """The attachments that are shown, each as its message's number and its id. The others are only named."""
    unseen: list[str] = Field(default_factory=list, exclude_if=is_falsy)
    """The ids of those that this model has refused, or that are too large for its prompt."""
    reasoning_from: int = Field(default=0, exclude_if=is_falsy)
    """Messages with a lower number are sent without their reasoning."""


class Refused(Record):
    """What one model has refused to be sent in one task, and is not sent again."""

    file_kinds: tuple[FileKind, ...] = ()
    files: tuple[str, ...] = ()
    """By id."""
    file_tokens: int | None = None
    """Any more than this of files together."""
    reasoning_before: int = 0
    """The reasoning in messages with a lower number."""


class Step(Record):
    number: int
    prompt: Prompt | None
    """None in an undo, which asks no model."""
    text: str | None
    ending: Ending | None
    allowance: Allowance
    ceilings: dict[str, int] = Field(default_factory=dict)
    """By origin: the tokens that later prompts keep within, once that model has refused one as too long."""
    refused: dict[str, Refused] = Field(default_factory=dict, exclude_if=is_falsy)
    """By origin."""
    file_tokens: int | None = Field(default=None, exclude_if=is_none)
    """The room that its prompt had for files. None until the task has had a picture or a PDF."""
    noted: list[str] = Field(default_factory=list)
    """What is said only once in a task, and has been by this step."""
    parked: list[tuple[int, int]] = Field(default_factory=list)
    """The step and position of each earlier call that had no result yet, and whose result the model is still owed."""
