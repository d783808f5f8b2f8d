"""A model that says what it is told to, over the same HTTP path as a real one."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from aiohttp import web

from stewardry.records.values import Json, JsonObject, as_text, clean


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: JsonObject | str
    """A string is sent as it is, so it may be broken on purpose."""
    id: str | None = None


def call(tool: str, /, **arguments: object) -> ToolCall:
    return ToolCall(tool, clean(arguments))


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    calls: Sequence[ToolCall] = ()
    finish_reason: str | None = None


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str = "a scripted error"
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HttpResponse:
    """A response exactly as a provider sent it, such as a recorded stream."""

    body: str
    content_type: str = "application/json"
    status: int = 200


@dataclass(frozen=True)
class Request:
    """What the model was sent."""

    body: JsonObject
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def messages(self) -> list[JsonObject]:
        return list(self.body["messages"])

    @property
    def turn(self) -> int:
        """How many replies the task has had before this one."""
        if "Stewardry-Step" in self.headers:  # The prompt may no longer have them all.
            return int(self.headers["Stewardry-Step"]) - (self.purpose == "step")
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def purpose(self) -> str:
        """`step`, or one of `summary`, `goal`, `progress`, `lesson` and `facts`."""
        return self.headers.get("Stewardry-Purpose", "step")

    @property
    def goal(self) -> str:
        """The goal's text, without its attachments."""
        content = next(message["content"] for message in self.messages if message["role"] == "user")
        return str(content[0]["text"] if isinstance(content, list) else content.partition("\n\n[Attachment file_")[0])

    @property
    def results(self) -> list[JsonObject]:
        """The result of each call so far, as the model reads it. One that was cut to fit is `{"cut": text}`."""
        texts = [message["content"] for message in self.messages if message["role"] == "tool"]
        return [json.loads(text) if text.endswith("}") else {"cut": text} for text in texts]

    @property
    def tools(self) -> dict[str, JsonObject]:
        return {tool["function"]["name"]: tool["function"] for tool in self.body.get("tools", [])}


Turn: TypeAlias = str | ToolCall | list[ToolCall] | Reply | HttpError | HttpResponse | JsonObject
"""Text, one call, several, both, an error, a whole response, or its JSON body."""
Playing: TypeAlias = Callable[[Request], Turn | Awaitable[Turn]]


class ScriptedModel:
    """Plays a list of turns, or a function of the request. A turn in a list may be such a function too.

    A task gets the turn that follows from how many replies it has had. So every task gets the whole script, and a
    request that is retried gets the same answer. `asides` answer the requests that are not steps, by their purpose.
    """

    def __init__(self, script: Sequence[Turn | Playing] | Playing, **asides: Turn | Playing) -> None:
        self.script = script
        self.asides = asides
        self.requests: list[Request] = []
        self.pace = 0.0
        """Seconds between two words, for an agent whose model has `stream: true`."""
        self.url = ""
        """The `base_url` to give an agent, while the model is running."""
        self._runner: web.AppRunner | None = None

    async def __aenter__(self) -> Self:
        application = web.Application(client_max_size=2**28)
        application.router.add_post("/v1/{api:chat/completions|responses}", self._respond)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _respond(self, http: web.Request) -> web.StreamResponse:
        request = Request(await http.json(), http.headers)
        self.requests.append(request)
        try:
            turn = await self._turn(request)
        except Exception as error:
            turn = HttpError(400, f"the script raised {error!r}")
        if isinstance(turn, HttpResponse):
            return web.Response(
                body=turn.body.encode(), status=turn.status, headers={"Content-Type": turn.content_type}
            )
        if isinstance(turn, HttpError):
            body = {"error": {"message": turn.message, "code": turn.code}}
            return web.json_response(body, status=turn.status, headers=turn.headers)
        if isinstance(turn, dict):
            return web.json_response(turn)
        completion = _completion(request, _as_reply(turn))
        return await self._stream(http, completion) if request.body.get("stream") else web.json_response(completion)

    async def _stream(self, http: web.Request, completion: JsonObject) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for chunk in _chunks(completion):
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
            await asyncio.sleep(self.pace)
        await response.write(b"data: [DONE]\n\n")
        return response

    async def _turn(self, request: Request) -> Turn:
        if request.purpose != "step":
            turn = self.asides.get(request.purpose, HttpError(400, f"the script has no {request.purpose}"))
        elif callable(self.script):
            turn = self.script
        elif request.turn < len(self.script):
            turn = self.script[request.turn]
        else:
            turn = HttpError(400, f"the script has {len(self.script)} turns, and the agent asked for another")
        played = turn(request) if callable(turn) else turn
        return await played if inspect.isawaitable(played) else played


def _as_reply(turn: str | ToolCall | list[ToolCall] | Reply) -> Reply:
    if isinstance(turn, Reply):
        return turn
    return Reply(turn) if isinstance(turn, str) else Reply(calls=turn if isinstance(turn, list) else [turn])


def _completion(request: Request, reply: Reply) -> JsonObject:
    message: dict[str, Json] = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{request.turn}_{position}" if made.id is None else made.id,
                "type": "function",
                "function": {"name": made.name, "arguments": as_text(made.arguments)},
            }
            for position, made in enumerate(reply.calls)
        ]
    finish_reason = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    return {
        "object": "chat.completion",
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": len(as_text(request.body)) // 4, "completion_tokens": len(as_text(message)) // 4},
    }


def _chunks(completion: JsonObject) -> list[JsonObject]:
    choice = completion["choices"][0]
    deltas: list[JsonObject] = [
        {"content": word} for word in re.findall(r"\S+\s*|\s+", choice["message"]["content"] or "")
    ]
    deltas += [{"tool_calls": [made | {"index": n}]} for n, made in enumerate(choice["message"].get("tool_calls", []))]
    head = {"object": "chat.completion.chunk", "model": completion["model"]}
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    words = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return [*words, head | {"choices": [last], "usage": completion["usage"]}]
