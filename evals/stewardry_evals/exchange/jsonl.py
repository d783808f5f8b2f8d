"""Trajectories as lines of JSON, with their messages in OpenAI's chat format."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError, model_validator

from stewardry.config.field_types import Name
from stewardry.config.files import file_error, read_text
from stewardry.config.validation import problems
from stewardry.errors import InvalidInput
from stewardry.records import events
from stewardry.records.attachments import Attachment
from stewardry.records.calls import Result, Verdict
from stewardry.records.events import Event
from stewardry.records.tasks import CLOSED, Bounded, Origin, State, Task, Terms, Usage, task_key
from stewardry.records.trajectories import RecordedCall, Trajectory
from stewardry.records.values import Json, JsonObject, Record, as_text, clean, digest

MAX_BYTES = 200_000_000
_VERDICTS = {"rejected": "ask", "expired": "ask", "shadow": "shadow", "deny": "deny", "handover": "handover"}


def exported(trajectory: Trajectory) -> JsonObject:
    task, origin, version = trajectory.task, trajectory.task.origin, trajectory.version
    general = version.instructions if version else origin.instructions if origin else None
    instructions = "\n\n".join(filter(None, [general, task.terms.instructions]))
    messages: list[JsonObject] = [{"role": "system", "content": instructions}] if instructions else []
    messages.append({"role": "user", "content": _with_placeholders(task.goal, task.attachments)})
    calls_by_step: dict[int, list[RecordedCall]] = defaultdict(list)
    for call in trajectory.calls:
        calls_by_step[call.step].append(call)
    for event in trajectory.events:
        if isinstance(event, events.MessageReceived | events.Triggered):
            messages.append(
                {"role": "user", "content": _with_placeholders(event.text, getattr(event, "attachments", ()))}
            )
        elif isinstance(event, events.Replied):
            messages.append({"role": "assistant", "content": event.text})
        elif isinstance(event, events.Planned):
            messages += _step(event.text, calls_by_step[event.step])
        elif isinstance(event, events.Called) and task.terms.session:
            messages += _step(None, calls_by_step[event.step])
    optional = {
        "version": task.version,
        "user": task.user,
        **({"tenant": task.tenant} if task.tenant else {}),
        "input": task.terms.input,
        "case": origin and origin.case,
        "reward": origin and origin.reward,
    }
    metadata = {key: value for key, value in optional.items() if value is not None}
    return {"id": task.id, "agent": task.agent, "state": task.state, **metadata, "messages": messages}


def _with_placeholders(text: str, attachments: tuple[Attachment, ...]) -> str:
    return "\n".join([text, *(attachment.placeholder for attachment in attachments)])


def _step(text: str | None, calls: list[RecordedCall]) -> Iterator[JsonObject]:
    calls_by_id = {f"call_{call.step}_{call.position}": call for call in calls}
    tool_calls = [
        {"id": call_id, "type": "function", "function": {"name": call.tool, "arguments": as_text(call.arguments)}}
        for call_id, call in calls_by_id.items()
    ]
    yield {"role": "assistant", "content": text or (None if tool_calls else "")} | (
        {"tool_calls": tool_calls} if tool_calls else {}
    )
    for call_id, call in calls_by_id.items():
        yield {"role": "tool", "tool_call_id": call_id, "content": _content(call.result or Result(status="pending"))}


def _content(result: Result) -> str:
    if result.status == "ok":
        return as_text(result.message if result.data is None and result.message else result.data)
    if result.status == "error" and result.code is None:
        return result.message or ""
    return as_text(result.model_dump(include={"status", "code", "message"}, exclude_none=True))


class _Function(Record):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    arguments: str | JsonObject = ""


class _ToolCall(Record):
    id: str | None = None
    function: _Function


class _Message(Record):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[JsonObject] | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_older_form(cls, message: Json) -> Json:
        """Read a `function_call`, and a result with the role `function`, as the tool call and result that they are."""
        if not isinstance(message, dict):
            return message
        if message.get("role") == "function":
            return message | {"role": "tool"}
        if message.get("function_call") and not message.get("tool_calls"):
            return message | {"tool_calls": [{"function": message["function_call"]}]}
        return message

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(as_text(part.get("text", f"[{part.get('type')}]")) for part in self.content)
        return self.content or ""


class _Line(Record):
    id: Annotated[str, Field(min_length=1, max_length=200)] | int | None = None
    agent: Name | None = None
    case: str | int | None = None
    reward: Annotated[float, Field(allow_inf_nan=False)] | None = None
    user: JsonObject | None = None
    input: Annotated[JsonObject, Bounded] | None = None
    state: State = "completed"
    messages: list[_Message]


def imported(path: Path, agent: str | None = None, prefix: str = "import-") -> list[Trajectory]:
    """Read a file of trajectories. Raises `InvalidInput`, with the number of each line that is wrong."""
    trajectories: dict[str, Trajectory] = {}
    faults = []
    for number, text in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
        try:
            if text.strip():
                trajectory = _trajectory(clean(json.loads(text)), agent, prefix)
                if trajectories.setdefault(trajectory.task.id, trajectory).task.origin != trajectory.task.origin:
                    raise InvalidInput("has the id of an earlier line")
        except ValidationError as error:
            faults.append(f"line {number}: {problems(error)[0]}")
        except InvalidInput as error:
            faults.append(f"line {number} {error}")
        except (ValueError, RecursionError) as error:
            faults.append(
                f"line {number} is not JSON, and each line should be one object: {getattr(error, 'msg', error)}"
            )
        if len(faults) == 10:
            break
    if faults or not trajectories:
        raise file_error(path, faults or ["has no trajectories"])
    return list(trajectories.values())


def _trajectory(document: Json, agent: str | None, prefix: str) -> Trajectory:
    line, source, now = _Line.model_validate(document), digest(document), datetime.now(UTC)
    line_id = source if line.id is None else str(line.id)
    if not (prefix + line_id).isprintable():
        raise InvalidInput("has an id with characters that cannot be printed")
    if (agent := agent or line.agent) is None:
        raise InvalidInput("names no agent; give one with --agent")
    first = next((message for message in line.messages if message.role == "user"), None)
    if first is None:
        raise InvalidInput("has no message from the user")
    task_events = list(_events([message for message in line.messages if message is not first]))
    steps = [event for event in task_events if isinstance(event, events.Planned)]
    origin = Origin(
        kind="import",
        source=source,
        case=re.sub(r"-\d+$", "", line_id) if line.case is None else str(line.case),
        reward=line.reward,
        instructions="\n\n".join(m.text for m in line.messages if m.role in ("system", "developer")) or None,
    )
    task = Task(
        id=prefix + line_id,
        key=task_key(prefix + line_id, "import"),
        agent=agent,
        version=None,
        goal=first.text,
        user=line.user,
        terms=Terms(input=line.input),
        origin=origin,
        state=line.state if line.state in CLOSED else "cancelled",  # Nothing will ever go on with it.
        goal_met=None if line.reward is None else line.reward >= 1,
        step=len(steps),
        output=next((step.reply for step in reversed(steps) if step.reply), None),
        usage=Usage(steps=len(steps), unpriced_requests=len(steps)),
        created_at=now,
        updated_at=now,
    )
    return Trajectory(task=task, version=None, events=task_events)


def _events(messages: list[_Message]) -> Iterator[Event]:
    step = 0
    for index, message in enumerate(messages):
        if message.role == "user":
            yield events.MessageReceived(step=step, id=f"imported-{index}", text=message.text)
        elif message.role == "tool" and (
            index == 0 or not (messages[index - 1].tool_calls or messages[index - 1].role == "tool")
        ):
            raise InvalidInput("has a tool's result that follows no call")
        elif message.role == "assistant":
            step, calls, text = step + 1, message.tool_calls or [], message.text or None
            tools = [call.function.name for call in calls]
            yield events.Planned(
                step=step, model="imported", cost=None, text=text, reply=None if calls else text, tools=tools
            )
            results = list(takewhile(lambda later: later.role == "tool", islice(messages, index + 1, None)))
            for position, call in enumerate(calls):
                yield from _call(step, position, call, results)
            if results:
                raise InvalidInput(
                    f"has a result for {results[0].tool_call_id}, which is no call of the message before it"
                )


def _call(step: int, position: int, call: _ToolCall, results: list[_Message]) -> Iterator[Event]:
    """The events of one call. The message with its result is removed from `results`.

    Call ids may be empty or reused, so the result is looked for only among those that follow the call's own message.
    """
    result_message = next((message for message in results if (message.tool_call_id or None) in (call.id, None)), None)
    result = None
    if result_message:
        results.remove(result_message)
        result = _result(result_message.text)
    raw_arguments = call.function.arguments
    arguments = _parsed(raw_arguments or "{}") if isinstance(raw_arguments, str) else raw_arguments
    action = _VERDICTS.get(result.code or "", "allow") if result and result.status == "not_run" else "allow"
    verdict = Verdict.model_validate({"action": action, "rule": "as recorded", "checks": ["import"]})
    if not isinstance(arguments, dict):
        arguments, verdict = (
            {"unreadable": raw_arguments},
            Verdict(action="deny", rule="its arguments are not a JSON object"),
        )
        result = Result(
            status="error", code="invalid_arguments", fault="model", message=result_message and result_message.text
        )
    tool = call.function.name
    yield events.Called(step=step, position=position, tool=tool, arguments=arguments, verdict=verdict)
    if result and result.status != "pending":
        yield events.Observed(step=step, position=position, tool=tool, result=result)


def _result(text: str) -> Result:
    if text.startswith("Error"):
        return Result(status="error", fault="tool", message=text)
    data = _parsed(text)
    if isinstance(data, dict) and data.keys() <= {"status", "code", "message"} and _is_ours(data):
        fault = "model" if data.get("code") in ("invalid_arguments", "unknown_tool") else "tool"
        return Result.model_validate(data | {"fault": fault if data["status"] == "error" else None})
    return Result(status="ok", data=data)


def _is_ours(data: JsonObject) -> bool:
    """Whether it is how `exported` writes a call that did not succeed."""
    coded = data.get("status") in ("error", "not_run") and all(isinstance(value, str) for value in data.values())
    return data == {"status": "pending"} or (coded and "code" in data)


def _parsed(text: str) -> Json:
    """The text as JSON if it is an object or a list, and else the text itself."""
    try:
        return clean(json.loads(text)) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
