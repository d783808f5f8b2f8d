"""Putting a tool's questions to the task's user, one at a time, until each has an answer that fits."""

from collections.abc import Mapping
from itertools import count

from stewardry.errors import InvalidInput
from stewardry.items import Decision, Question, item_id
from stewardry.records.calls import Call, Result, idempotency_key
from stewardry.records.continuations import Continuation, ToolAnswer, ToolQuestion
from stewardry.records.values import as_text, cut
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools import forms


def answered(
    ctx: TaskContext, call: Call, continuation: Continuation, decisions: Mapping[str, Decision]
) -> tuple[Continuation, Question | None]:
    """Return the continuation with the answers so far, and the next question that has none."""
    answers: dict[str, ToolAnswer] = {}
    asked, given, pending = list(continuation.asked), dict(continuation.given), None
    for question in continuation.questions:
        answer = continuation.reusable.get(question.digest) or _answer(ctx, call, question, decisions)
        if isinstance(answer, Question):
            pending = answer
            break
        answers[question.id] = given[question.digest] = answer
        asked.append(cut(question.message, 300))
    news = {"answers": answers, "given": given, "asked": tuple(dict.fromkeys(asked))}
    return continuation.model_copy(update=news), pending


def _answer(
    ctx: TaskContext, call: Call, question: ToolQuestion, decisions: Mapping[str, Decision]
) -> ToolAnswer | Question:
    objection = ""
    for asked_before in count():
        name = item_id(ctx.key, "question", call.step, call.position, question.id, asked_before)
        if name not in decisions:
            break
        try:
            return forms.answer_from(question, decisions[name].note or "")
        except InvalidInput as error:
            objection = f"That answer was not passed on, since {cut(str(error), 1000)}.\n"
    text = objection + forms.text_of(call.tool, question)
    return Question(id=name, step=call.step, text=text, call=idempotency_key(ctx.key, call.step, call.position))


def with_what_was_asked(result: Result, continuation: Continuation) -> Result:
    """The model reads the user's answers as messages, so it is told what they were answers to."""
    if not continuation.asked:
        return result
    told = f"The tool itself asked the user {as_text(list(continuation.asked))}. Their replies follow as messages."
    return result.model_copy(update={"message": f"{result.message or ''} {told}".strip()})
