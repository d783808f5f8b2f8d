"""How a step ends when its reply makes no calls."""

from collections.abc import Sequence

from pydantic import BaseModel

from stewardry.errors import InvalidInput
from stewardry.records import coercion
from stewardry.records.calls import Evidence
from stewardry.records.sealed_text import HANDLE
from stewardry.records.steps import Ending
from stewardry.records.values import Json, as_text, cut
from stewardry.records.versions import AgentVersion
from stewardry_activities.models import leaked_calls
from stewardry_activities.models.reasoning import without_reasoning
from stewardry_activities.models.replies import ModelReply
from stewardry_activities.prompt.redaction import Blocked, Redactor, checked_unquoted
from stewardry_activities.runtime import task_schemas
from stewardry_policies.gate import grounding

MAX_OUTPUT = 200_000
"""Characters of an answer. It passes through Temporal, which takes 2 MB in one payload."""


def ending_of(
    reply: ModelReply,
    version: AgentVersion,
    redactor: Redactor,
    evidence: Sequence[Evidence],
    streak: int,
    output_class: type[BaseModel] | None = None,
    *,
    to_model: bool = False,
) -> Ending:
    """Return a reply's ending: an answer, a question, or a correction if the reply cannot be used.

    `streak` is how many replies in a row have needed correcting before this one. A sub-task answers `to_model`.
    """
    try:
        _ensure_usable(reply, version)
        ending = _accepted(reply.answer, version, redactor, output_class, to_model)
        if version.policy.grounded_answer is not None:
            # Sealed text is a quotation, and a correction must not list its figures.
            quotes = redactor.handles_in(reply.answer)
            _ensure_grounded(HANDLE.sub("", redactor.restored(reply.answer)) if quotes else ending.content, evidence)
    except InvalidInput as fault:
        return correction(fault, streak)
    return ending


def correction(fault: InvalidInput, streak: int) -> Ending:
    handover = fault.handover if isinstance(fault, Blocked) else None
    return Ending(kind="correction", content=str(fault), streak=streak + 1, handover=handover)


def _ensure_grounded(answer: Json, evidence: Sequence[Evidence]) -> None:
    if figures := grounding.ungrounded_figures(answer, evidence):
        raise InvalidInput(
            f"Your answer has figures that no tool has given: {cut(', '.join(figures), 300)}. "
            "Look them up, or leave them out."
        )


def _has_leaked_call(reply: ModelReply, version: AgentVersion) -> bool:
    """Whether a reply's text holds a tool call.

    An `output` that has a field for arguments asks for JSON that looks like a call.
    """
    asked_for = leaked_calls.ARGUMENTS_KEY.search(as_text(version.output or {}))
    return leaked_calls.find(reply.answer, () if asked_for else [*reply.offered, *version.tools]) is not None


def _ensure_usable(reply: ModelReply, version: AgentVersion) -> None:
    text = reply.answer
    if reply.finish_reason == "length":
        remedy = "Say it more briefly." if text.strip() else "Reasoning took all of it: reason less before you reply."
        raise InvalidInput(f"Your reply was cut off at the output limit, model.max_output_tokens. {remedy}")
    if reply.finish_reason == "content_filter":
        raise InvalidInput("Your reply was stopped by the provider's content filter. Say it another way, or escalate.")
    if reply.finish_reason == "refusal":
        refusal = cut(without_reasoning(reply.text or ""), 300)
        raise InvalidInput(f"Your reply was a refusal ({refusal}). Do what you can of the task, or escalate.")
    if _has_leaked_call(reply, version):
        raise InvalidInput(
            "Your reply has a tool call written as text, and text is never run. If the call is still needed, make it "
            "as a real tool call. If you meant to quote it, put it in backticks."
        )
    if reply.finish_reason == "tool_calls":
        raise InvalidInput("Your reply announced a tool call, but none arrived. Make the call, or give your answer.")
    if not text.strip():
        raise InvalidInput("Your reply was empty. Call a tool, or give your answer.")


def _accepted(
    text: str, version: AgentVersion, redactor: Redactor, output_class: type[BaseModel] | None, to_model: bool
) -> Ending:
    if (schema := version.output) is None:
        content = cut(redactor.outgoing(text, to_model=to_model), MAX_OUTPUT)
        return Ending(kind="question" if version.conversation else "answer", content=content)

    def fitted(answer: Json) -> Json:
        task_schemas.validate(schema, answer := coercion.coerce(answer, schema), output_class)
        return answer

    try:
        written = coercion.parse(text, MAX_OUTPUT)
        answer = redactor.outgoing(written, to_model=to_model)
        answer = checked_unquoted(fitted, answer, written) if redactor.handles_in(written) else fitted(answer)
    except Blocked:
        raise
    except InvalidInput as error:
        raise InvalidInput(
            f"Your answer does not fit its JSON Schema: {error}. Send only the corrected JSON."
        ) from None
    return Ending(kind="answer", content=answer)
