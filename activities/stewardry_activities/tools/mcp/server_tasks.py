"""Requests about a task that a server has made of a call: by the 2026 extension, or as 2025 had it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any
from uuid import uuid4

from mcp import Client, Method, types
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, ConfigDict

from stewardry.records.continuations import Continuation, ToolQuestion
from stewardry.records.values import Json, JsonObject, clean, cut, digest
from stewardry_activities.tools.mcp import large_messages, questions, results
from stewardry_activities.tools.source import Invocation, Lost, Reported

EXTENSION = "io.modelcontextprotocol/tasks"
REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
"""Servers refuse a request with these, but the official SDKs also use them once a tool has run."""
_POLL_LIMITS = (0.2, 3600.0)


class _Fields(BaseModel):
    model_config = ConfigDict(extra="allow")


async def request(client: Client, verb: str, task: str, **more: Any) -> JsonObject:
    method = Method(f"tasks/{verb}", _Fields, _Fields, name_param="taskId")
    return (await client.request(method, _Fields.model_validate({"taskId": task, **more}))).model_extra or {}


def id_of(task: Json) -> str:
    name = task.get("taskId") if isinstance(task, dict) else None
    if not (name and isinstance(name, str)):
        raise Lost("the server made a task of the call, and did not name it", passing=False)
    return str(clean(name))


def created(task: JsonObject, *, held: bool) -> Continuation:
    """`held`: the server is this worker's own process, so another worker's may not know the task."""
    return Continuation(id=uuid4().hex, task=id_of(task), held=held, poll=_interval(task))


def _interval(task: JsonObject) -> float:
    asked = task.get("pollIntervalMs")
    return sorted([*_POLL_LIMITS, asked / 1000])[1] if isinstance(asked, int | float) else 1.0


async def poll(client: Client, invocation: Invocation, known: Continuation) -> Json:
    """Give a task of 2026 any answers, and return its value or else how it stands."""
    name, delivered = known.task or "", known.delivered
    refusal = None
    if responses := questions.responses(known):
        answers = {
            key: each.model_dump(mode="json", by_alias=True, exclude_none=True) for key, each in responses.items()
        }
        try:
            await request(client, "update", name, inputResponses=answers)
        except MCPError as error:
            if error.code not in REFUSALS:  # After a refusal, the task's status says what has become of it.
                raise
            refusal = cut(clean(str(error)), 500)
        delivered += tuple(known.answers)
    task = await request(client, "get", name)
    match task.get("status"):
        case "working" | "input_required":
            asked = questions.questions_in(task.get("inputRequests"), name, but=delivered)
            asked += tuple(_asked_again(known, task.get("inputRequests") or {}, asked, refusal))
            return known.model_copy(update={"questions": asked, "delivered": delivered, "poll": _interval(task)})
        case "completed":
            return results.outcome(types.CallToolResult.model_validate(task.get("result")), invocation)
        case None if large_messages.is_ticket(task):
            return results.outcome(types.CallToolResult.model_validate(task), invocation)
    error_object = task["error"] if isinstance(task.get("error"), dict) else {}
    why = cut(clean(str(error_object.get("message") or task.get("statusMessage") or "it gives no reason")), 2000)
    message = f"the server's task {'was cancelled' if task.get('status') == 'cancelled' else 'failed'}: {why}"
    # A task that has ended early may have done any part of its work.
    raise Lost(message, passing=False) if invocation.writes else Reported(message)


def _asked_again(
    known: Continuation, still_open: Collection[str], fresh: Sequence[ToolQuestion], refusal: str | None
) -> Iterator[ToolQuestion]:
    """The questions whose answers the server has refused, now or earlier. Each has an id of its own, and says why."""
    for question in known.questions:
        if question.key not in still_open or any(question.key == other.key for other in fresh):
            continue
        if question.id not in known.answers:
            yield question
        elif refusal:
            message = f"{cut(question.message, 4000)}\nThe answer was refused: {refusal}"
            yield question.model_copy(update={"id": digest(question.id), "message": message})


async def result(client: Client, invocation: Invocation, task: str) -> Json:
    """Wait for a task of 2025. The server asks its questions while this request is open."""
    return results.outcome(types.CallToolResult.model_validate(await request(client, "result", task)), invocation)
