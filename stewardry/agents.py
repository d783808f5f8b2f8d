"""What an agent file may say. The docstrings on the fields are the help that editors show."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from stewardry.sources import SourceSettings
from stewardry.validation import Written
from stewardry.values import Duration, JsonObject

Risk = Literal["read", "write", "high"]
Mode = Literal["auto", "guarded", "shadow"]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Count = Annotated[int, Field(gt=0, le=1_000_000_000), BeforeValidator(_not_a_switch)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_a_switch)]


def _field_path(path: str) -> str:
    if not re.fullmatch(r"[^.\[\]*]+(\.[^.\[\]*]+)*", path) or path.startswith("$."):
        raise ValueError(f"should be field names joined by dots, such as items.price, not {path!r}")
    return path


FieldPath = Annotated[Name, AfterValidator(_field_path)]


def _constraining(schema: JsonObject) -> JsonObject:
    if schema.keys().isdisjoint(["type", "properties", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"]):
        raise ValueError("should be a JSON Schema, such as {type: object, properties: {team: {type: string}}}")
    return schema


def _variable_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("should be the bare name of an environment variable, such as GROQ_API_KEY")
    return name


def _short_for(key: str, long: type[Written], short: Any) -> BeforeValidator:
    """Lets a string stand for a mapping that has only `key`."""
    return BeforeValidator(lambda data: {key: data} if isinstance(data, str) else data, short | long)


class Price(Written):
    """Per million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None
    """For prompt tokens that the provider read from its cache. The default is the `input` price."""


_OWN_KEY = {
    "model": "name",
    "stream": "stream",
    **dict.fromkeys(["max_tokens", "max_completion_tokens", "max_output_tokens"], "max_output_tokens"),
}
_INHERITED = ("base_url", "api_key_env", "headers", "api", "stream", "max_output_tokens", "timeout")


def _extra_parameters(parameters: JsonObject) -> JsonObject:
    for name in parameters:
        if name in (*_OWN_KEY, "messages", "input", "instructions", "tools"):
            remedy = f"set model.{_OWN_KEY[name]} instead" if name in _OWN_KEY else "remove it"
            raise ValueError(f"has {name}, which Stewardry sends itself; {remedy}")
    return parameters


class Model(Written):
    """A model behind an OpenAI-compatible endpoint."""

    name: Name
    base_url: str | None = None
    """The default is OPENAI_BASE_URL, or else OpenAI."""
    api_key_env: Annotated[str, AfterValidator(_variable_name)] = "OPENAI_API_KEY"
    """The name of the environment variable that holds the key, never the key itself."""
    price: Price | None = None
    """Not needed for a model whose price is known."""
    max_output_tokens: Count = 4096
    max_tokens_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The name under which `max_output_tokens` is sent. The default suits the endpoint and the model."""
    timeout: Duration = timedelta(minutes=5)
    """For one request."""
    api: Literal["chat", "responses"] = "chat"
    """Chat completions, or OpenAI's Responses API."""
    stream: bool = False
    """Keeps a long reply's connection alive, and lets a cancel stop it being written."""
    parameters: Annotated[JsonObject, AfterValidator(_extra_parameters)] = Field(default_factory=dict)
    """Added to each request, such as temperature. null takes out one that Stewardry adds."""
    headers: dict[str, str] = Field(default_factory=dict)


def _as_list(data: object) -> object:
    return data if isinstance(data, list) else [data]


Fallback = Annotated[Model, _short_for("name", Model, str)]


class ModelSettings(Model):
    """The agent's model, and those to try when it fails."""

    fallback: Annotated[list[Fallback], Field(max_length=5), BeforeValidator(_as_list, list[Fallback] | Fallback)] = (
        Field(default_factory=list)
    )
    """One with no base_url of its own is at the same endpoint, and is reached in the same way."""

    @model_validator(mode="after")
    def _inherit(self) -> Self:
        for index, other in enumerate(self.fallback):
            if other.base_url is None:
                inherited = {key: getattr(self, key) for key in _INHERITED if key not in other.model_fields_set}
                self.fallback[index] = other.model_copy(update=inherited)
        return self

    def chain(self) -> list[Model]:
        return [self, *self.fallback]


class ApprovalSettings(Written):
    """How long a request for approval stays open, and what follows a no."""

    expires: Duration = timedelta(days=3)
    on_expiry: Literal["reject", "pause"] = "reject"
    """Either way the call does not run. reject: as if rejected; pause: the task is handed over."""
    on_reject: Literal["replan", "pause"] = "replan"
    quorum: Literal[1] = 1


class CheckRecovery(Written):
    check: Name
    """A read tool that says whether the write landed."""


class ImpactTool(Written):
    tool: Name
    """A read tool whose result the approver sees."""


def _recovery(data: object, info: ValidationInfo) -> object:
    if isinstance(data, dict | CheckRecovery):
        return CheckRecovery.model_validate(data, context=info.context)
    if data not in ("key", "ask"):
        raise ValueError(f"should be key, ask or {{check: TOOL}}, not {data!r}")
    return data


def _impact(data: object, info: ValidationInfo) -> object:
    return data if isinstance(data, str) else ImpactTool.model_validate(data, context=info.context)


# A plain union would report one mistake once for each of its members.
Recovery = Literal["key", "ask"] | CheckRecovery
Impact = str | ImpactTool


class ToolPolicy(Written):
    """What is said of a tool, by its decorator, a pattern or its name. What is left out falls to the others."""

    risk: Risk | None = None
    """read: runs freely; write: runs once, through the ledger; high: a write that always asks a person."""
    recovery: Annotated[Recovery, PlainValidator(_recovery, Recovery)] | None = None
    """When a write's outcome is unknown. key: send it again; check: ask a read tool; ask (the default): a person."""
    timeout: Duration | None = None
    """For one attempt. The default is 10s."""
    settles_within: Duration | None = None
    """How long after it is sent a write can still land."""
    errors: Literal["final", "uncertain"] | None = None
    """final: an MCP error from this tool proves that nothing changed."""
    key_argument: Name | None = None
    """An argument that is filled with the idempotency key and hidden from the model."""
    impact: Annotated[Impact, PlainValidator(_impact, Impact)] | None = None
    """What the approver reads: a template with {argument} in it, or {tool: NAME}."""
    approval: ApprovalSettings | None = None
    description: str | None = None
    """Replaces the tool's own."""
    examples: list[JsonObject] | None = None
    """Arguments of good calls, shown to the model."""
    hint: str | None = None
    """A suggestion that goes with each result."""
    error_hint: str | None = None
    """A suggestion that goes with each error."""
    pick: list[FieldPath] | None = None
    """The only fields of a result that are kept, such as items.price."""
    as_of: FieldPath | None = None
    """The field of a result that says when its data was true."""
    age: Duration | None = None
    """How old the data may be when it is fetched."""
    max_calls: Count | None = None
    """In one task."""
    cache: Duration | None = None
    """For a read: how long a task reuses its result. Any write by the task clears it."""
    task_queue: Name | None = None
    """A Temporal task queue of its own, so that a slow tool holds up no other work."""
    completes_within: Duration | None = None
    """How long a callback may take. Setting it lets an MCP or HTTP tool answer that it is pending."""


class Policy(Written):
    tools: dict[str, Annotated[ToolPolicy, _short_for("risk", ToolPolicy, Risk)]] = Field(default_factory=dict)
    """By name or pattern. A tool with no risk, here or in its decorator, is neither offered nor run."""
    approval: ApprovalSettings = ApprovalSettings()


class Limits(Written):
    """A task that reaches one is handed over, and `resume` gives it a fresh allowance."""

    steps: Count = 20
    """Model calls."""
    active_time: Duration = timedelta(minutes=30)
    """Time spent in model and tool calls."""
    repeats: Annotated[Count, Field(ge=2)] = 3
    """Times that the same call gives the same result."""
    errors: Count = 5
    """Steps in a row in which every call is an error."""


class Context(Written):
    tokens: Annotated[Count, Field(ge=1000)] = 32_000
    """A ceiling on each request, by Stewardry's own estimate. Results are cut to fit it, the older ones first."""


class AgentSettings(Written):
    """A Stewardry agent."""

    name: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]
    instructions: str = ""
    instructions_file: Name | None = None
    """A file that holds the instructions, relative to this one."""
    model: Annotated[ModelSettings, _short_for("name", ModelSettings, str)]
    conversation: bool = False
    """true: a text reply waits for the next message instead of ending the task."""
    idle_timeout: Duration = timedelta(days=1)
    """A conversation completes when a question has gone unanswered for this long."""
    mode: Mode = "auto"
    """shadow: writes are recorded, not run; guarded: every write asks; auto: as the policy says."""
    dispatch: Literal["queued"] = "queued"
    tools: list[SourceSettings] = Field(default_factory=list)
    policy: Policy = Policy()
    limits: Limits = Limits()
    context: Context = Context()
    output: Annotated[JsonObject, AfterValidator(_constraining)] | None = None
    """A JSON Schema that the final answer must fit."""

    @model_validator(mode="after")
    def _one_set_of_instructions(self) -> Self:
        if bool(self.instructions.strip()) == (self.instructions_file is not None):
            raise ValueError("needs either instructions or instructions_file")
        if self.output is not None and self.conversation:
            raise ValueError("has output and conversation, but a conversation has no final answer; remove one")
        return self
