"""What an agent file may say. The docstrings on the fields are the help that editors show."""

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

from stewardry.validation import Written
from stewardry.values import Duration

Risk = Literal["read", "write", "high"]
Mode = Literal["auto", "guarded", "shadow"]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Count = Annotated[int, Field(gt=0, le=1_000_000_000), BeforeValidator(_not_a_switch)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_a_switch)]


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


class ModelSettings(Written):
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


class McpSettings(Written):
    """An MCP server: `url` for HTTP, or `command` for stdio."""

    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    command: Annotated[list[str], Field(min_length=1)] | None = None
    """The program and its arguments. It runs in the agent file's folder."""
    env: dict[str, str] = Field(default_factory=dict)
    """The program's environment, beyond HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    prefix: str = ""
    """Put before the name of each of this server's tools."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("needs either url or command")
        if self.url is not None and self.env:
            raise ValueError("has env, which is for a command; a url takes headers")
        if self.command is not None and self.headers:
            raise ValueError("has headers, which are for a url; a command takes env")
        return self


class SourceSettings(Written):
    """One place that tools come from."""

    python: Name | None = None
    """A file, relative to the agent file, or a module. Every @tool in it is taken."""
    mcp: McpSettings | None = None
    prefix: str = ""
    """Put before the name of each of these tools."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.python is None) == (self.mcp is None):
            raise ValueError("needs either python or mcp")
        if self.prefix and self.mcp and self.mcp.prefix:
            raise ValueError("has a prefix both beside mcp and inside it; keep one")
        return self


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

    @model_validator(mode="after")
    def _one_set_of_instructions(self) -> Self:
        if bool(self.instructions.strip()) == (self.instructions_file is not None):
            raise ValueError("needs either instructions or instructions_file")
        return self
