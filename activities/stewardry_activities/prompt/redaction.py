"""Filtering and masking what the model reads; and restoring and filtering what it says, sealed text included."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from stewardry.errors import InvalidInput
from stewardry.records.attachments import Attachment
from stewardry.records.calls import MAX_ARGUMENTS
from stewardry.records.events import Filtered
from stewardry.records.messages import FilePart
from stewardry.records.sealed_text import SealedText, filled_in, handles_in
from stewardry.records.values import Json, as_text, in_strings
from stewardry.store import knowledge, sealed_texts
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import filters, masking

Value = TypeVar("Value")


class Blocked(InvalidInput):
    """An output filter keeps something that the model said from the user."""

    def __init__(self, rule: str, text: str, *, for_person: bool) -> None:
        super().__init__(f"That cannot be shown to the user: {rule}. Say it another way, or escalate.")
        self.handover = f"A filter hands the task over: {rule}. The model wrote: {text}" if for_person else None


def checked_unquoted(check: Callable[[Json], Value], unsealed: Json, with_handles: Json) -> Value:
    """Run a check on a value that holds sealed text. Raises `InvalidInput` in words that quote none of that."""
    try:
        return check(unsealed)
    except Blocked:
        raise
    except InvalidInput:
        pass
    check(with_handles)
    raise InvalidInput("it is not valid once the sealed text is in it")


class Redactor:
    """Applies a task's filters and masks for one step, and collects the events and handovers that follow."""

    def __init__(self, ctx: TaskContext) -> None:
        self._ctx, self._masking = ctx, ctx.masking
        self.room = ctx.version.context.tokens
        """Characters of one result: in English, a third of the ceiling."""
        self.meanings: dict[str, str] = {}
        """Of the placeholders that this step has made or used."""
        self._sealed: dict[str, SealedText] = {}
        self._room_for_sealed = MAX_ARGUMENTS
        self.events: list[Filtered] = []
        self.handovers: list[str] = []
        """Why a person must look before the model reads on."""

    def filtered(self, where: Literal["input", "results"], value: Json) -> Json:
        """Return a value after the filters on input or on results.

        It takes the whole of a value, since a match may lie across any cut.
        """
        filtered, hits = self._filtered(where, value)
        if blocks := [hit.rule for hit in hits if hit.filter.then == "block"]:
            return f"[blocked: {blocks[0]}]"
        for hit in (hit for hit in hits if hit.filter.then == "handover"):
            self.handovers.append(
                f"A filter hands the task over: {hit.rule}. It matched in: {as_text(filtered)[:2000]}"
            )
        return filtered

    def files(self, where: Literal["input", "results"], attachments: Sequence[Attachment]) -> list[FilePart]:
        """Return attachments as parts of a message. Their names are text like any other."""
        names = (file.name and self.masked(self.filtered(where, file.name)) for file in attachments)
        renamed = (
            file.reference.model_copy(update={"name": name}) for file, name in zip(attachments, names, strict=True)
        )
        return [FilePart(attachment=file) for file in renamed]

    def masked(self, value: Json) -> Json:
        """Return a value with secrets and personal data replaced by placeholders."""
        return in_strings(value, self._masked)

    def _masked(self, text: str) -> str:
        text = self._ctx.deployed.secrets.out_of(text)
        if not self._masking.kinds:
            return text
        text, meanings = masking.mask(text, self._masking, str(self._ctx.key))
        self.meanings |= meanings
        return text

    def safe_cut(self, text: str, at: int) -> int:
        return masking.safe_cut(text, at, self._masking)

    async def look_up(self, text: str) -> None:
        """Learn what the placeholders and the handles in something that a model said stand for."""
        if unseen := set(self.handles_in(text)) - self._sealed.keys():
            self._sealed |= await self._ctx.database.read(sealed_texts.some, self._ctx.root, unseen)
        if unknown := set(masking.PLACEHOLDER.findall(text)) - self.meanings.keys():
            self.meanings |= await self._ctx.database.read(knowledge.placeholders, self._ctx.key, unknown)

    def restored(self, value: Json) -> Json:
        """Return a value with its placeholders filled in. Raises `InvalidInput` for one that the model made up."""
        restored = in_strings(value, lambda text: masking.restore(text, self.meanings))
        if self._masking.kinds and (made_up := masking.PLACEHOLDER.search(as_text(restored))):
            raise InvalidInput(f"{made_up[0]} is not a placeholder that you were given; copy one exactly")
        return restored

    def handles_in(self, value: Json) -> list[str]:
        """Where nothing is sealed, what looks like a handle is only text."""
        return handles_in(value) if self._ctx.may_have_handles else []

    def unsealed(self, value: Json, *, as_arguments: bool = False) -> Json:
        """Return a value with the text for its handles. No model may be shown it, or an error that quotes it.

        Raises `InvalidInput` for a handle that the model made up, and for too much text. A step's arguments share that
        limit, since they may all pass through Temporal at once.
        """
        if not (handles := self.handles_in(value)):
            return value
        if made_up := [handle for handle in handles if handle not in self._sealed]:
            raise InvalidInput(f"{made_up[0]} is not a handle that you were given; copy one exactly")
        sizes = {handle: len(as_text(self._sealed[handle].value).encode()) for handle in set(handles)}
        if (size := sum(map(sizes.__getitem__, handles))) > (self._room_for_sealed if as_arguments else MAX_ARGUMENTS):
            raise InvalidInput(f"one reply can pass on only {MAX_ARGUMENTS:,} bytes of sealed text, and this is more")
        if as_arguments:
            self._room_for_sealed -= size
        return filled_in(value, self._sealed)

    def outgoing(self, value: Json, *, to_model: bool = False) -> Json:
        """What the user may read of something that the model said. Raises `InvalidInput`, which may be `Blocked`.

        Another model gets handles as they are.
        """
        restored = self.restored(value)
        filtered, hits = self._filtered("output", restored if to_model else self.unsealed(restored))
        if stops := sorted((hit for hit in hits if hit.filter.then != "redact"), key=lambda hit: hit.filter.then):
            raise Blocked(stops[-1].rule, as_text(filtered)[:2000], for_person=stops[-1].filter.then == "handover")
        return filtered

    def _filtered(self, where: str, value: Json) -> tuple[Json, Sequence[filters.Hit]]:
        filtered, hits = filters.apply(getattr(self._ctx.version.policy.filters, where), where, value)
        events = (Filtered(step=self._ctx.task.step + 1, action=hit.filter.then, rule=hit.rule) for hit in hits)
        self.events += [event for event in events if event not in self.events]
        return filtered, hits
