"""A server's questions and their answers, between the protocol's form and the one that is stored."""

import json
from collections.abc import Collection
from uuid import uuid4

from mcp import types
from mcp.shared.exceptions import MCPError
from pydantic import TypeAdapter

from stewardry.records.continuations import Continuation, ToolAnswer, ToolQuestion
from stewardry.records.values import Json, JsonObject, as_text, clean, cut, digest
from stewardry_activities.tools.source import Invocation, Reported

_MOST_QUESTIONS = 20
_LARGEST_FORM = 100_000
_PARAMS: TypeAdapter[types.ElicitRequestParams] = TypeAdapter(types.ElicitRequestParams)


def question_of(params: types.ElicitRequestParams, key: str, scope: str) -> ToolQuestion:
    """`key` names it within a `scope`. Raises `ValueError` for one that is too large to show."""
    is_form = isinstance(params, types.ElicitRequestFormParams)
    asked = clean(params.requested_schema if isinstance(params, types.ElicitRequestFormParams) else params.url)
    if len(as_text(asked)) > (_LARGEST_FORM if is_form else 8000):
        raise ValueError("its question is too large to show")
    return ToolQuestion(
        id=digest(scope, clean(key)),
        key=clean(key),
        message=cut(clean(params.message), 4000),
        form=asked if is_form else None,
        url=None if is_form else asked,
    )


def questions_in(requests: Json, scope: str, *, but: Collection[str] = ()) -> tuple[ToolQuestion, ...]:
    """Read a result's `inputRequests`. Raises `ValueError` unless each is a question for the user."""
    if not isinstance(requests := requests or {}, dict) or len(requests) > _MOST_QUESTIONS:
        raise ValueError(f"its inputRequests are not a mapping of at most {_MOST_QUESTIONS} questions")
    found = []
    for key, request in requests.items():
        if (method := request.get("method") if isinstance(request, dict) else None) != "elicitation/create":
            raise ValueError(f"it needs {cut(clean(str(method)), 100)}, which Stewardry does not offer")
        found.append(question_of(_PARAMS.validate_python(request.get("params")), key, scope))
    return tuple(question for question in found if question.id not in but)


def input_required(result: JsonObject) -> Continuation:
    """The continuation of a call that is to be sent again with answers. Raises `Reported` if it cannot be."""
    name, state = uuid4().hex, result.get("requestState")
    try:
        asked = questions_in(result.get("inputRequests"), name)
    except ValueError as error:
        raise Reported(f"The tool cannot go on, since {error}.") from None
    if not asked and not isinstance(state, str):
        raise Reported("The tool cannot go on, since it needs input and does not say which.")
    return Continuation(id=name, questions=asked, state=json.dumps(state) if isinstance(state, str) else None)


def may_start_again(invocation: Invocation, error: MCPError) -> bool:
    """Whether a call that was sent with a server's state has been refused in a way that allows starting it afresh.

    Servers let their state expire, the Python SDK's after ten minutes, and then answer as to any invalid request.
    """
    known, harmless = invocation.continuation, invocation.errors_final or not invocation.writes
    return bool(known and known.state and not known.losses and harmless and error.code == types.INVALID_PARAMS)


def state_of(continuation: Continuation | None) -> str | None:
    state: str | None = json.loads(continuation.state) if continuation and continuation.state else None
    return state


def response(answer: ToolAnswer) -> types.ElicitResult:
    """It is never "cancel", after which servers go on as they see fit."""
    return types.ElicitResult(action="accept" if answer.accepted else "decline", content=answer.content)


def responses(continuation: Continuation | None) -> types.InputResponses | None:
    if continuation is None:
        return None
    answers = continuation.answers
    return {each.key: response(answers[each.id]) for each in continuation.questions if each.id in answers} or None
