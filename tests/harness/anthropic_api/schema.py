"""The shape of a request's body. Any key that is not here is refused."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Discriminator, Field, ValidationError

from harness.anthropic_api.errors import Refusal

CallId = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]+$")]


def as_blocks(content):
    """A string is short for one text block."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content


def blocks_of(kinds):
    return Annotated[list[Annotated[kinds, Discriminator("type")]], BeforeValidator(as_blocks)]


class Strict(BaseModel, extra="forbid", strict=True, defer_build=True):
    pass


class CacheControl(Strict):
    type: Literal["ephemeral"]
    ttl: Literal["5m", "1h"] = "5m"


class Cacheable(Strict):
    cache_control: CacheControl | None = None


class Text(Cacheable):
    type: Literal["text"]
    text: str
    citations: Annotated[list, Field(max_length=0)] | None = None


class ImageSource(Strict):
    type: Literal["base64"]
    media_type: Literal["image/jpeg", "image/png", "image/gif", "image/webp"]
    data: str


class Image(Cacheable):
    type: Literal["image"]
    source: ImageSource


class PdfSource(Strict):
    type: Literal["base64"]
    media_type: Literal["application/pdf"]
    data: str


class TextSource(Strict):
    type: Literal["text"]
    media_type: Literal["text/plain"]
    data: str


class Document(Cacheable):
    type: Literal["document"]
    source: Annotated[PdfSource | TextSource, Discriminator("type")]
    title: Annotated[str, Field(min_length=1, max_length=500)] | None = None
    context: Annotated[str, Field(min_length=1)] | None = None


class ToolUse(Cacheable):
    type: Literal["tool_use"]
    id: CallId
    name: Annotated[str, Field(min_length=1, max_length=200)]
    input: dict
    caller: dict | None = None
    toolset_name: None = None


class ToolResult(Cacheable):
    type: Literal["tool_result"]
    tool_use_id: CallId
    content: blocks_of(Text | Image | Document) = []
    is_error: bool = False


class Thinking(Strict):
    type: Literal["thinking"]
    thinking: str
    signature: str


class RedactedThinking(Strict):
    type: Literal["redacted_thinking"]
    data: str


class Tool(Cacheable):
    type: Literal["custom"] | None = None
    name: Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]{1,64}$")]
    description: str = ""
    input_schema: dict
    input_examples: list[dict] = []
    strict: bool = False
    defer_loading: bool = False
    eager_input_streaming: bool | None = None


class ToolReference(Strict):
    type: Literal["tool_reference"]
    name: str


class ToolDefinition(Strict):
    type: Literal["tool_definition"]
    definition: Tool


class ToolAddition(Cacheable):
    type: Literal["tool_addition"]
    tool: Annotated[ToolReference | ToolDefinition, Discriminator("type")]


class ToolRemoval(Cacheable):
    type: Literal["tool_removal"]
    tool: ToolReference


class UserMessage(Strict):
    role: Literal["user"]
    content: blocks_of(Text | Image | Document | ToolResult)


class AssistantMessage(Strict):
    role: Literal["assistant"]
    content: blocks_of(Text | ToolUse | Thinking | RedactedThinking)


class SystemMessage(Strict):
    role: Literal["system"]
    content: blocks_of(Text | ToolAddition | ToolRemoval)
    clear_at: Literal["next_user_message", "never"] | None = None


class BlockBinding(Strict):
    prefix_mismatch_behavior: Literal["error", "drop_block"] | None = None


class AdaptiveThinking(Strict):
    type: Literal["adaptive"]
    display: Literal["summarized", "omitted"] | None = None
    block_binding: BlockBinding | None = None


class EnabledThinking(AdaptiveThinking):
    type: Literal["enabled"]
    budget_tokens: Annotated[int, Field(ge=1024)]


class NoThinking(Strict):
    type: Literal["disabled", "between_tools"]


class NoTool(Strict):
    type: Literal["none"]


class AnyTool(Strict):
    type: Literal["auto", "any"]
    disable_parallel_tool_use: bool = False


class NamedTool(AnyTool):
    type: Literal["tool"]
    name: str


class OutputFormat(Strict):
    type: Literal["json_schema"]
    json_schema: Annotated[dict, Field(alias="schema")]


class OutputConfig(Strict):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: OutputFormat | None = None


class Metadata(Strict):
    user_id: Annotated[str, Field(max_length=512)] | None = None


class Body(Cacheable):
    """A default of None where the type has none means that the key may be left out, but may not be null."""

    model: Annotated[str, Field(min_length=1)]
    max_tokens: Annotated[int, Field(ge=0)]
    messages: Annotated[
        list[Annotated[UserMessage | AssistantMessage | SystemMessage, Discriminator("role")]],
        Field(min_length=1, max_length=100_000),
    ]
    system: blocks_of(Text) = []
    tools: list[Tool] = []
    tool_choice: Annotated[NoTool | AnyTool | NamedTool, Discriminator("type")] = None
    thinking: Annotated[AdaptiveThinking | EnabledThinking | NoThinking, Discriminator("type")] = None
    output_config: OutputConfig = None
    metadata: Metadata = None
    stream: bool = False
    stop_sequences: list[str] = []
    service_tier: Literal["auto", "standard_only"] = "auto"
    speed: Literal["standard", "fast"] | None = None
    inference_geo: str | None = None
    temperature: Annotated[float, Field(ge=0, le=1)] = None
    top_p: Annotated[float, Field(ge=0, le=1)] = None
    top_k: Annotated[int, Field(ge=0)] = None


def check_shape(body):
    try:
        Body.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(step) for step in first["loc"] if step not in ("user", "assistant")]
        raise Refusal(f"{'.'.join(path)}: {first['msg']}") from None
