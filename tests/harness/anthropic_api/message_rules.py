"""The rules on roles, empty content, system messages, and the pairing of calls with results."""

from itertools import pairwise, takewhile

from harness.anthropic_api.errors import require
from harness.anthropic_api.parameter_rules import check_input_schema
from harness.anthropic_api.prompt import turns

CLEAR_AT_BETA = "mid-conversation-system-clear-at-2026-08-21"
TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
INLINE_TOOLS_BETA = "inline-tools-2026-09-15"


def check_messages(request, blocks):
    _check_empty(request, blocks)
    combined = turns(blocks)
    # Stricter than today's reference, which no longer states it, since a compaction block may come first.
    require(combined and combined[0][0].role == "user", 'messages: first message must use the "user" role')
    _check_prefill(request, combined[-1][-1])
    _check_results(combined)
    _check_system_messages(request, combined)


def _check_empty(request, blocks):
    for n, message in enumerate(request.messages):
        require(
            message["content"] or (message["role"] == "assistant" and n == len(request.messages) - 1),
            f"messages.{n}: all messages must have non-empty content except for the optional final assistant message",
        )
    for block in blocks:
        section = block.path.partition(".")[0]
        if block.sent.get("is_error"):
            require(block.parts, f"{block.path}.tool_result: content cannot be empty if `is_error` is true")
        for part in block.parts:
            if part.get("type") == "text":
                require(part["text"], f"{section}: text content blocks must be non-empty")
                require(part["text"].strip(), f"{section}: text content blocks must contain non-whitespace text")


def _check_prefill(request, last):
    if request.messages[-1]["role"] != "assistant":
        return
    require(
        request.model.version < (4, 6) and request.thinking["type"] == "disabled",
        "This model does not support assistant message prefill. The conversation must end with a user message.",
    )
    text = last.sent.get("text", "")
    require(text == text.rstrip(), "messages: final assistant content cannot end with trailing whitespace")


def _check_results(combined):
    seen = set()
    for before, turn in pairwise([[], *combined, []]):
        calls = [block.sent["id"] for block in before if block.type == "tool_use"]
        answered = set()
        for block in turn:
            if block.type == "tool_use":
                require(block.sent["id"] not in seen, f"{block.path}: `tool_use` ids must be unique")
                seen.add(block.sent["id"])
            if block.type == "tool_result":
                call = block.sent["tool_use_id"]
                require(
                    call in calls,
                    f"{block.path}: unexpected `tool_use_id` found in `tool_result` blocks: {call}. Each `tool_result` "
                    "block must have a corresponding `tool_use` block in the previous message.",
                )
                require(call not in answered, f"{block.path}: each tool_use must have a single result.")
                answered.add(call)
        leading = {block.sent["tool_use_id"] for block in takewhile(lambda block: block.type == "tool_result", turn)}
        if calls:
            missing = ", ".join(call for call in calls if call not in leading)
            require(
                not missing,
                f"messages.{before[-1].message}: `tool_use` ids were found without `tool_result` blocks immediately "
                f"after: {missing}. Each `tool_use` block must have a corresponding `tool_result` block in the next "
                "message.",
            )


def _check_system_messages(request, combined):
    for n, message in enumerate(request.messages):
        if "clear_at" in message:
            require(CLEAR_AT_BETA in request.betas, f"messages.{n}.clear_at: Extra inputs are not permitted")
    known = set(request.tools)
    for n, turn in enumerate(combined):
        if turn[0].role != "system":
            continue
        path = f"messages.{turn[0].message}"
        require(request.model.takes_system_messages, f"{path}: role 'system' is not supported on this model")
        require(combined[n - 1][0].role == "user", f"{path}: a system message must follow a user message")
        last = n == len(combined) - 1
        require(
            last or combined[n + 1][0].role == "assistant",
            f"{path}: a system message must precede an assistant message or end the array",
        )
        for block in turn:
            if block.type != "text":
                _check_tool_change(request, block, known)


def _check_tool_change(request, block, known):
    inline = INLINE_TOOLS_BETA in request.betas and request.platform == "anthropic"
    require(inline or TOOL_CHANGES_BETA in request.betas, f"{block.path}: `{block.type}` needs {TOOL_CHANGES_BETA}")
    require(not block.turn_scoped, f"{block.path}: a message with `clear_at` may hold only text")
    if definition := block.sent["tool"].get("definition"):
        require(inline, f"{block.path}: `tool_definition` needs {INLINE_TOOLS_BETA}, on the Claude API")
        check_input_schema(f"{block.path}.tool.definition.input_schema", definition["input_schema"])
        known.add(definition["name"])
    else:
        name = block.sent["tool"]["name"]
        require(name in known, f"{block.path}: tool '{name}' is not declared in `tools`")
