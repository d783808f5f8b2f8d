"""Preserved thinking: checks the thinking that a request sends back, and signs that of the reply.

A block is bound to the tools, the system prompt and all content before it, other than thinking. Unless it is the first
that is sent, it must also follow the thinking block that it was produced after. Stricter than the documents: the order
of the tools counts.
"""

from itertools import groupby
from uuid import uuid4

from harness.anthropic_api.errors import Refusal, require
from harness.anthropic_api.models import Model
from harness.anthropic_api.prompt import extend, open_turn
from harness.anthropic_api.script import RedactedThinking
from harness.anthropic_api.signatures import Signature, digest, read_signature

BINDING_BETA = "thinking-binding-controls-2026-08-01"
MODIFIED = (
    "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified. These blocks must "
    "remain as they were in the original response."
)
UNBOUND = (
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation. Remove the block, or set "
    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)
NEEDS_BETA = f" That setting requires the `{BINDING_BETA}` value in the `anthropic-beta` header."


class ThinkingChain:
    """Walks a request's blocks, refusing it if its thinking is invalid, and then goes on through the reply's."""

    def __init__(self, request, blocks):
        self.dropped = {}
        """The reason for each block that the model is not shown."""
        self._request = request
        self._prefix = {"tools": "", "system": "", "messages": ""}
        self._previous = None
        _check_open_turn(request, blocks)
        latest = max((block.message for block in blocks if block.role == "assistant"), default=None)
        for (message, is_thinking), run in groupby(blocks, lambda block: (block.message, block.is_thinking)):
            if is_thinking:
                self._check(list(run), latest=message == latest)
            else:
                for block in run:
                    self.add(block)

    def add(self, block):
        """Adds a block that is not thinking to the prefix."""
        if not block.is_deferred:
            section = {"tools": "tools", "instructions": "system"}.get(block.role, "messages")
            self._prefix[section] = extend(self._prefix[section], block.content, sort_keys=True)

    def sign(self, run):
        """The blocks for thinking that the model does in a row, at this point of its reply."""
        display = self._request.thinking.get("display") or self._request.model.default_display
        ids = [uuid4().hex[:12] for _ in run]
        blocks = []
        for block_id, played in zip(ids, run, strict=True):
            redacted = isinstance(played, RedactedThinking)
            text = played.text if display == "summarized" and not redacted else ""
            shown = digest(text) if text else None
            model, length = self._request.model_name, len(played.text)
            signature = Signature(block_id, model, shown, length, self._prefix, self._previous, ids).encode()
            if redacted:
                blocks.append({"type": "redacted_thinking", "data": signature})
            else:
                blocks.append({"type": "thinking", "thinking": text, "signature": signature})
            self._previous = block_id
        return blocks

    def _check(self, run, latest):
        signatures = [read_signature(block) for block in run]
        whole = [signature.id for signature in signatures] == signatures[0].run
        require(whole or not latest, f"{run[0].merged_path}: {MODIFIED}")
        for block, signature in zip(run, signatures, strict=True):
            unchanged = signature.text in (None, digest(block.sent.get("thinking", "")))
            require(unchanged, f"{block.merged_path}: {MODIFIED}")

        model, producer = self._request.model, Model.named(signatures[0].model)
        if not model.reads_thinking_of(producer):
            self.dropped |= dict.fromkeys(run, "model_binding_mismatch")
        elif model.binds_thinking and producer.binds_thinking and (change := self._change(signatures[0], whole)):
            binding = self._request.thinking.get("block_binding") or {}
            if binding.get("prefix_mismatch_behavior") != "drop_block":
                beta = "" if BINDING_BETA in self._request.betas else NEEDS_BETA
                raise Refusal(f"{run[0].merged_path}: {UNBOUND}{beta} {change}")
            self.dropped |= dict.fromkeys(run, "prefix_binding_mismatch")
            return
        self._previous = signatures[-1].id

    def _change(self, signature, whole):
        for section, now in self._prefix.items():
            if signature.prefix[section] != now:
                return f"What `{section}` holds before it differs from when the block was created."
        if not whole or self._previous not in (None, signature.previous):
            return "An earlier thinking block is missing or out of order."
        return None


def _check_open_turn(request, blocks):
    """With `thinking: enabled`, a tool loop begins with thinking. The real API may turn thinking off instead."""
    under_way = open_turn(blocks)
    if request.thinking["type"] == "enabled" and under_way:
        first = under_way[0]
        require(
            first.is_thinking,
            f"{first.merged_path}.type: Expected `thinking` or `redacted_thinking`, but found `{first.type}`. When "
            "`thinking` is enabled, a final `assistant` message must start with a thinking block.",
        )
