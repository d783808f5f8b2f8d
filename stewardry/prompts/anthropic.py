"""Writing a request to Anthropic's Messages API.

Claude takes a thinking block back only if nothing before it has changed: the instructions, the tools, any message, and
the thinking blocks between. So each reply is stored with a digest of all that, and its thinking is sent only while the
digest matches. After a compaction or a change of tools the earlier thinking is left out, and what comes later is kept.

For the same reason the tail that a reply answered stays in its place, and a new one is added only when it differs.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence

from pydantic_core import to_json

from stewardry.prompts.conversation import Conversation, Written, with_call_ids
from stewardry.records.messages import Binding, CallPart, FilePart, Part, PromptMessage, ReasoningPart, TextPart
from stewardry.records.values import JsonObject

_THINKING = ("thinking", "redacted_thinking")
_REPLACES = "\n\nThis replaces the runtime's earlier message of its kind."
_WITHDRAWN = "This message is from the runtime, not from the user. Its earlier message of this kind no longer holds."


def write(conversation: Conversation) -> Written:
    """Return the request. The parameter `cache_control` is not sent itself, but marks each breakpoint."""
    head, parameters = conversation.head, dict(conversation.head.parameters)
    cache = parameters.pop("cache_control", None)
    budgeted = (parameters.get("thinking") or {}).get("type") == "enabled"
    system = [_text(text) for text in (head.instructions, conversation.own_instructions) if text]
    turns = _Turns(conversation, [system, parameters.get("tools")], checked=not budgeted)
    for message in with_call_ids(conversation.messages, "[A-Za-z0-9_-]+", head.origin):
        turns.add(message)
    # What all of an agent's tasks share, what compaction keeps, where the last request's cache ended, and this one's.
    breakpoints = [system[0], turns.messages[0]["content"][0], turns.before_reply, turns.messages[-1]["content"][-1]]
    binding = Binding(prefix=turns.prefix, tail=turns.news(conversation.tail))
    turns.add_tail(binding.tail)
    for block in filter(None, breakpoints) if cache else ():
        block["cache_control"] = cache
    if budgeted and not _turn_began_thinking(turns.messages):
        del parameters["thinking"]
    return Written({**parameters, "system": system, "messages": turns.messages}, binding)


class _Turns:
    """A request's messages as they grow, with a digest of the request so far."""

    def __init__(self, conversation: Conversation, start: object, *, checked: bool) -> None:
        """`checked`: whether the model checks what came before its thinking. None with a thinking budget does."""
        self._conversation, self._checked = conversation, checked
        self._hash = hashlib.sha256(to_json(start))
        self._tail: str | None = None
        self.messages: list[JsonObject] = []
        self.before_reply: JsonObject | None = None
        """The last block before the latest reply and its tail."""

    @property
    def prefix(self) -> str:
        return self._hash.hexdigest()[:16]

    def add(self, message: PromptMessage) -> None:
        if message.role != "assistant":
            self._hash.update(to_json([file.id for file in message.files]))
            content = list(self._blocks(message.parts))
            result = message.result and {"type": "tool_result", "tool_use_id": message.result.call_id}
            self._append("user", [result | {"content": content}] if result else content)
            return
        self.before_reply = self.messages[-1]["content"][-1]
        bound = message.binding if message.binding and message.binding.prefix == self.prefix else None
        self.add_tail(bound.tail if bound else None)
        thinks = bound or not self._checked
        self._append("assistant", list(self._blocks([p for p in message.parts if thinks or p.type != "reasoning"])))

    def news(self, tail: str | None) -> str | None:
        """Return what must be added for the model to have this tail, if anything."""
        if self._tail is None:
            return tail
        text = tail + _REPLACES if tail else _WITHDRAWN
        return None if self._tail in (tail, text) else text

    def add_tail(self, text: str | None) -> None:
        if text:
            self._tail = text
            self._append("user", [_text(text)])

    def _append(self, role: str, blocks: list[JsonObject]) -> None:
        blocks = blocks or [_text("(nothing)")]
        self._hash.update(to_json([role, _without_data(blocks)]))
        if not self.messages or self.messages[-1]["role"] != role:
            self.messages.append({"role": role, "content": []})
        self.messages[-1]["content"] += blocks

    def _blocks(self, parts: Sequence[Part]) -> Iterator[JsonObject]:
        for part in parts:
            match part:
                case ReasoningPart():
                    yield dict(part.opaque)
                case CallPart():
                    call = {"type": "tool_use", "id": part.id, "name": part.name, "input": json.loads(part.arguments)}
                    yield call | part.opaque
                case FilePart(attachment=file):
                    data = self._conversation.base64(file)
                    source = {"type": "base64", "media_type": file.model_media_type, "data": data}
                    yield {"type": "image" if file.kind == "image" else "document", "source": source}
                case _ if part.text.strip():  # Claude may write a blank block, but refuses to read one.
                    yield _text(part.text) | (part.opaque if isinstance(part, TextPart) else {})


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _without_data(blocks: list[JsonObject]) -> list[object]:
    """The blocks without the bytes of their files, for which the files' ids stand in a digest."""
    return [
        block | {"content": _without_data(block["content"])} if block["type"] == "tool_result" else block
        for block in blocks
        if "source" not in block
    ]


def _turn_began_thinking(messages: list[JsonObject]) -> bool:
    """Whether the calls since the user last spoke began with thinking, as a thinking budget demands. True if none."""
    first = None
    for message in messages:
        kind = message["content"][0]["type"]
        if message["role"] == "assistant":
            first = first or kind
        elif kind != "tool_result":
            first = None
    return first in (None, *_THINKING)
