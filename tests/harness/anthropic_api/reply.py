"""Turns what a test played into the message that the API would return."""

import json
from itertools import groupby
from uuid import uuid4

from harness.anthropic_api.prompt import Block, open_turn
from harness.anthropic_api.script import ClaudeReply, Thinking
from harness.anthropic_api.thinking import BINDING_BETA
from harness.anthropic_api.tokens import count_tokens


def as_reply(played, request, blocks):
    if isinstance(played, ClaudeReply):
        return played
    once_a_turn = request.thinking["type"] == "enabled" and "interleaved-thinking-2025-05-14" not in request.betas
    thinking = [] if once_a_turn and open_turn(blocks) else [Thinking()]
    return ClaudeReply(thinking + (played if isinstance(played, list) else [played]))


def build_message(request, reply, chain, input_usage):
    content = _content(request, reply, chain)
    blocks = [Block("assistant", "", block) for block in content]
    tokens = {block: count_tokens(block, request.model) for block in blocks}
    usage = input_usage | {
        "output_tokens": max(1, sum(tokens.values())),
        "output_tokens_details": {"thinking_tokens": sum(tokens[block] for block in blocks if block.is_thinking)},
    }
    if request.platform == "anthropic":
        usage |= {"service_tier": "standard", "inference_geo": request.body.get("inference_geo") or "global"}
    if request.body.get("speed"):
        usage["speed"] = request.body["speed"]
    stop_reason = reply.stop_reason or ("tool_use" if any(block.type == "tool_use" for block in blocks) else "end_turn")
    message = {
        "id": f"msg_{uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": request.model_name,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "stop_details": {"type": "refusal", "category": None} if stop_reason == "refusal" else None,
        "usage": usage | reply.usage,
    }
    if BINDING_BETA in request.betas:
        message["input_transformations"] = [
            {"type": "thinking_dropped", "path": block.path, "reason": reason}
            for block, reason in chain.dropped.items()
        ]
    return message


def _content(request, reply, chain):
    content = []
    for is_thinking, run in groupby(reply.blocks, lambda played: isinstance(played, Thinking)):
        if not is_thinking:
            for played in run:
                content.append({"type": "text", "text": played} if isinstance(played, str) else _tool_use(played))
                chain.add(Block("assistant", "", content[-1]))
        elif request.thinking["type"] != "disabled":
            content += chain.sign(list(run))
    return content


def _tool_use(call):
    """Arguments in a string are JSON that was cut off: a stream sends them as they are, and a message has none."""
    return {
        "type": "tool_use",
        "id": call.id or f"toolu_{uuid4().hex[:24]}",
        "name": call.name,
        "input": {} if isinstance(call.arguments, str) else call.arguments,
        "caller": {"type": "direct"},
    }


def argument_texts(reply):
    """The JSON that a stream sends for each call. For a call with no arguments it sends nothing."""
    calls = [played.arguments for played in reply.blocks if not isinstance(played, str | Thinking)]
    return [sent if isinstance(sent, str) else json.dumps(sent, ensure_ascii=False) if sent else "" for sent in calls]
