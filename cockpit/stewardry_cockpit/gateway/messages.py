"""A gateway's tools and calls as MCP spells them, and the words in which a model is told of them."""

from base64 import b64encode

from mcp import types
from pydantic_core import to_json

from stewardry.client.client import Client
from stewardry.errors import Unavailable
from stewardry.records.gateway import GatewayCall, Prompt
from stewardry.records.values import Json, JsonObject, as_text, visible
from stewardry_cockpit.gateway.listing import OfferedTool

STATUS = "stewardry/status"
WAIT = OfferedTool(
    name="wait_for_call",
    description="Wait a few seconds for a call that was answered as pending, and get its result. It changes nothing.",
    parameters={
        "type": "object",
        "properties": {"call": {"type": "string", "description": "The id that the pending answer gave."}},
        "required": ["call"],
    },
)
_NO_WORKAROUND = "Do not work around it, by another tool or by other arguments."
_REPEAT = (
    "This same call had already been made, so it was not made again. That is the first one's result, and says nothing "
    "of what later calls have changed."
)


def tool(offered: OfferedTool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=not offered.writes)
    if offered.writes:
        hints = hints.model_copy(update={"idempotent_hint": not offered.repeatable})
    schema = _without_headers(offered.parameters)
    return types.Tool(name=offered.name, description=offered.description, input_schema=schema, annotations=hints)


def _without_headers(schema: Json) -> Json:
    """A schema without `x-mcp-header`, which is about the way to the tool's own server."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key != "x-mcp-header"}
    if isinstance(properties := kept.get("properties"), dict):
        kept["properties"] = {name: _without_headers(part) for name, part in properties.items()}
    return kept


async def result(client: Client, call: GatewayCall) -> types.CallToolResult:
    """The data comes first and alone, as the tool gave it, so that a program can parse it."""
    meta = {STATUS: call.status, "stewardry/call": call.id, "stewardry/task": call.task, "stewardry/code": call.code}
    meta = {key: value for key, value in meta.items() if value is not None}
    if call.status == "pending":
        return _text(_pending(call), meta | {"stewardry/waits-for": call.waits_for})
    age = f"This was true at {call.as_of.isoformat(timespec='seconds')}." if call.as_of else None
    remarks = "\n".join(filter(None, [call.message, call.suggestion, age, _REPEAT * call.repeat]))
    texts = [as_text(call.data)] if call.data is not None else []
    texts = [*texts, remarks] if call.status == "ok" else [remarks, *texts]
    blocks: list[types.ContentBlock] = [types.TextContent(text=text) for text in filter(None, texts)]
    try:
        blocks += await _files(client, call)
    except Unavailable:  # The call counts as answered, so its caller must not be told to make it again.
        blocks.append(types.TextContent(text=f"For its files, call {WAIT.name} with {as_text({'call': call.id})}."))
    return types.CallToolResult(
        content=blocks,
        structured_content=call.data if call.status == "ok" and isinstance(call.data, dict) else None,
        is_error=call.status != "ok",
        _meta=meta | ({"stewardry/repeat": True} if call.repeat else {}),
    )


def _pending(call: GatewayCall) -> str:
    sent = call.waits_for in ("outcome", "service", "tool")
    return (
        f"This call is pending, and has not run {'to its end ' * sent}yet. {call.message} It goes on by itself. "
        f"{_NO_WORKAROUND} For its result, call {WAIT.name} with {as_text({'call': call.id})}, or make the same "
        "call again. If that takes long, tell your user that it is pending."
    )


def not_confirmed() -> types.CallToolResult:
    """The answer when time is up before it is known how a call stands."""
    words = (
        f"This call is pending, and as far as is known it has not run yet. {_NO_WORKAROUND} Make the same call again."
    )
    return _text(words, {STATUS: "pending"})


def refusal(reason: str) -> types.CallToolResult:
    return _text(reason, {STATUS: "error"})


def _text(words: str, meta: JsonObject) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=words)], is_error=True, _meta=meta)


async def _files(client: Client, call: GatewayCall) -> list[types.ContentBlock]:
    blocks: list[types.ContentBlock] = []
    for file in call.attachments if call.task else ():
        content = b64encode(await client.attachments.read(call.task or "", file.id)).decode()
        if file.kind == "image":
            blocks.append(types.ImageContent(data=content, mime_type=file.media_type))
        elif file.media_type.startswith("audio/"):
            media_type = file.media_type.replace("/x-wav", "/wav")  # As MCP and its clients spell it.
            blocks.append(types.AudioContent(data=content, mime_type=media_type))
        else:
            blob = types.BlobResourceContents(uri=f"stewardry:{file.id}", mime_type=file.media_type, blob=content)
            blocks.append(types.EmbeddedResource(resource=blob))
    return blocks


def elicitation(tool_name: str, prompt: Prompt) -> types.ElicitRequest:
    """What asks the caller's user. A confirmation has no fields: to accept it is the answer."""
    schema: JsonObject = {"type": "object", "properties": {}}
    if prompt.kind == "question":
        schema |= {"properties": {"answer": {"type": "string", "title": "Answer"}}, "required": ["answer"]}
        message = prompt.text or ""
    else:
        call = f"{tool_name} {to_json(prompt.arguments, indent=2).decode()}"
        message = "\n\n".join(filter(None, ["Do you confirm this call?", call, prompt.text]))
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=visible(message), requested_schema=schema))


def on_the_wire(model: types.CallToolResult | types.ElicitRequest) -> JsonObject:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
