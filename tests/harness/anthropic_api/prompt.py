"""A request as the API reads it: one row of blocks, tools first, then the system prompt, then the messages."""

import json
from dataclasses import dataclass
from hashlib import sha256

from harness.anthropic_api.schema import as_blocks


@dataclass(frozen=True, eq=False)
class Block:
    role: str
    """`tools`, `instructions` (the `system` parameter), or its message's role."""
    path: str
    sent: dict
    message: int | None = None
    merged_path: str = ""
    """Its path once system messages, and neighbours of one role, count as part of the message before them."""
    turn_scoped: bool = False
    """Whether its message has `clear_at: next_user_message`."""
    deferred_tool: dict | None = None
    """The deferred tool that it refers to, which enters the prompt here."""

    @property
    def type(self):
        return "tool" if self.role == "tools" else self.sent["type"]

    @property
    def is_thinking(self):
        return self.type in ("thinking", "redacted_thinking")

    @property
    def is_deferred(self):
        return self.sent.get("defer_loading", False)

    @property
    def parts(self):
        """What a tool result holds. Any other block is its own one part."""
        return as_blocks(self.sent.get("content", [])) if self.type == "tool_result" else [self.sent]

    @property
    def content(self):
        """What the model reads of it: the same however it was spelled, and wherever the breakpoints are."""
        content = _bare(self.sent)
        if self.type == "tool_result":
            content["content"] = [_bare(part) for part in self.parts]
        return [self.role, self.turn_scoped, content, _bare(self.deferred_tool or {})]


def _bare(sent):
    kept = sorted(key for key in sent if sent[key] is not None and key not in ("cache_control", "caller"))
    return {key: sent[key] for key in kept}


def extend(digest, value, *, sort_keys):
    """The digest of a prefix with one more value."""
    return sha256((digest + json.dumps(value, sort_keys=sort_keys)).encode()).hexdigest()[:20]


def flatten(request):
    blocks = [Block("tools", f"tools.{n}", tool) for n, tool in enumerate(request.body.get("tools", []))]
    system = as_blocks(request.body.get("system", []))
    blocks += [Block("instructions", f"system.{n}", text) for n, text in enumerate(system)]
    deferred = {name: tool for name, tool in request.tools.items() if tool.get("defer_loading")}
    merged, position, last_role = -1, 0, None
    for index, message in enumerate(request.messages):
        role, turn_scoped = message["role"], message.get("clear_at") == "next_user_message"
        if role not in (last_role, "system"):
            merged, position, last_role = merged + 1, 0, role
        for n, sent in enumerate(as_blocks(message["content"])):
            path, merged_path = f"messages.{index}.content.{n}", f"messages.{merged}.content.{position}"
            tool = deferred.get(sent.get("tool", {}).get("name"))
            blocks.append(Block(role, path, sent, index, merged_path, turn_scoped, tool))
            position += 1
    return blocks


def turns(blocks):
    """The messages' blocks, with neighbouring messages of one role combined."""
    combined = []
    for block in blocks:
        if block.message is None:
            continue
        if not combined or combined[-1][0].role != block.role:
            combined.append([])
        combined[-1].append(block)
    return combined


def open_turn(blocks):
    """The assistant's blocks in the tool loop that is under way: since the last user message without a tool result."""
    found = []
    for turn in turns(blocks):
        if turn[0].role == "assistant":
            found += turn
        elif turn[0].role == "user" and turn[0].type != "tool_result":
            found = []
    return found


def shown(blocks, model):
    """The blocks that reach the model, which are those that are counted and cached."""
    last_user = max(block.message for block in blocks if block.role == "user")
    under_way = set(open_turn(blocks))
    return [
        block
        for block in blocks
        if not block.is_deferred
        and not (block.turn_scoped and block.message < last_user)
        and (not block.is_thinking or model.keeps_earlier_thinking or block in under_way)
    ]
