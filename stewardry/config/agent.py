"""What an agent file may say. The docstrings on the fields are the help that editors show."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from stewardry.config import gateway
from stewardry.config.field_types import Amount, Count, Name, VariableName, one_or_many, short_for
from stewardry.config.models import KeyCredential, KeyVariable, Model, ModelSettings, Price
from stewardry.config.policy import Mode, Policy, Reason
from stewardry.config.roles import not_misspelt
from stewardry.config.tool_sources import SourceSettings
from stewardry.config.triggers import Channel, Trigger, TriggerName
from stewardry.config.validation import ConfigModel
from stewardry.records.tenants import checked_tenant
from stewardry.records.values import Duration, JsonObject, is_falsy, is_none


def _constraining(schema: JsonObject) -> JsonObject:
    if schema.keys().isdisjoint(["type", "properties", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"]):
        raise ValueError("should be a JSON Schema, such as {type: object, properties: {team: {type: string}}}")
    return schema


_OUTAGE = timedelta(minutes=30)
_UNPRICED_TOKENS = 50_000_000


class Limits(ConfigModel):
    """A task that reaches one is handed over, and `resume` gives it a fresh allowance."""

    steps: Count = 20
    """Model calls."""
    active_time: Duration = timedelta(minutes=30)
    """Time spent in model and tool calls. Those that fail do not count."""
    outage: Annotated[Duration, Field(exclude_if=lambda outage: outage == _OUTAGE)] = _OUTAGE
    """For how long a task waits by itself for a failing model or tool, before people are asked."""
    repeats: Annotated[Count, Field(ge=2)] = 3
    """Times that the same call gives the same result."""
    errors: Count = 5
    """Steps in a row in which every call is an error."""
    depth: Annotated[Count, Field(le=10)] = 3
    """Levels of sub-agents below a task."""
    tokens: Count | None = None
    """Of prompts and replies together."""
    cost: Amount | None = None
    """In the currency of the prices."""
    daily_cost: Amount = 70.0
    """For all the agent's tasks in one UTC day. Those that it stops go on when the day turns or it is raised."""
    tenant_daily_cost: Annotated[Amount | None, Field(exclude_if=is_none)] = None
    """For all the tasks of one tenant in one UTC day. Without it, each tenant has half of the day's budget."""
    user_daily_cost: Amount | None = None
    """For one `user.id`'s tasks in one UTC day. By default a requester has a tenth of the day's or tenant's."""
    daily_unpriced_tokens: Annotated[Count, Field(exclude_if=lambda most: most == _UNPRICED_TOKENS)] = _UNPRICED_TOKENS
    """As `daily_cost`, for the models that have no known price: the tokens of their prompts and replies."""
    tenant_daily_unpriced_tokens: Annotated[Count | None, Field(exclude_if=is_none)] = None
    """As `tenant_daily_cost`, for those tokens."""
    user_daily_unpriced_tokens: Annotated[Count | None, Field(exclude_if=is_none)] = None
    """As `user_daily_cost`, for those tokens."""
    expected_tokens: Count | None = None
    """A task that uses 1.5 times as many gets an alert event, and goes on."""
    deadline: Duration | None = None
    """From a task's start, waiting included. The model is told it, and the task is handed over when it passes."""

    @property
    def daily(self) -> dict[str, float | None]:
        """Those that hold for a day, and that no task pins."""
        return {name: amount for name, amount in self if "daily" in name}


Percent = Annotated[Count, Field(le=90)]


class Split(ConfigModel):
    """Percentages of `context.tokens`. The transcript gets whatever the others leave unused."""

    instructions: Percent = 20
    """With the tools. Of too many tools, only as many are offered as fit."""
    state: Percent = 10
    history: Percent = 50
    """Once results older than the latest three steps take more than this, they all shrink to digests."""
    recall: Percent = 20

    @model_validator(mode="after")
    def _within_the_whole(self) -> Self:
        if (total := sum(share for _, share in self)) > 100:
            raise ValueError(f"adds up to {total}%, with the defaults for what it leaves out; the most is 100")
        return self


class Context(ConfigModel):
    tokens: Annotated[Count, Field(ge=1000)] = 32_000
    """A ceiling on each request, by Stewardry's own estimate."""
    split: Split = Split()
    summary: Literal["digests", "model"] = "digests"
    """model: steps that leave the prompt are also summarised, by one more model call."""
    state: Literal["auto", "always", "never"] = "auto"
    """When the model sees its working state and can change it. auto: with a plan, or once steps are archived."""
    tools: Count = 20
    """Of more tools than this, those that fit the goal are offered, and the model can search for the rest."""

    def share(self, part: str) -> int:
        """Return how many tokens one part of `split` gets."""
        return int(self.tokens * getattr(self.split, part) // 100)


class EmbeddingPrice(ConfigModel):
    """Per million tokens."""

    input: Amount


class Embeddings(ConfigModel):
    """A model behind an OpenAI-compatible endpoint, or a local one."""

    name: Name | None = None
    base_url: str | None = None
    """The default is OPENAI_BASE_URL, or else OpenAI."""
    api_key_env: KeyVariable = None
    api_key: KeyCredential = None
    """${credential:NAME}: the key of the task's user or tenant, in place of the worker's."""
    headers: dict[str, str] = Field(default_factory=dict)
    price: Annotated[EmbeddingPrice | None, Field(exclude_if=is_none)] = None
    """Not needed for a model whose price is known."""
    local: Name | None = None
    """A Hugging Face repository with onnx/model.onnx, or a folder with a copy. It needs the extra `embeddings`."""
    similarity: Annotated[Amount, Field(le=1)] = 0.2
    """The least cosine similarity at which something is recalled by its meaning."""

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if (self.name is None) == (self.local is None):
            raise ValueError("needs either name or local")
        if self.api_key and self.api_key_env:
            raise ValueError("has both api_key and api_key_env; keep one")
        if self.local and self.price:
            raise ValueError("has a price, but a local model costs nothing; remove it")
        return self

    @property
    def remote(self) -> Model | None:
        """The model at its endpoint, which writes no reply. None if it is local."""
        if self.local:
            return None
        price = self.price and Price(input=self.price.input, output=0)
        model = Model(**self.model_dump(exclude={"local", "similarity", "price"}), price=price)
        return model.model_copy(update={"timeout": timedelta(seconds=30), "max_output_tokens": 0})


class MemorySettings(ConfigModel):
    """With this, each task recalls what fits its goal, from the agent's documents and from its own user's past."""

    lessons: bool = True
    """Distil a lesson from each task as it ends."""
    facts: bool = False
    """Extract facts about the user and their business after each turn."""
    expires: Duration = timedelta(days=180)
    """For lessons and facts."""
    embeddings: Annotated[Embeddings, short_for("name", Embeddings, str)] | None = None
    """Without them, recall is by full-text search alone."""


def _memory_from_bool(data: object) -> object:
    return ({} if data else None) if isinstance(data, bool) else data


def _bool_or_list(data: object) -> object:
    if not isinstance(data, bool | list | tuple):
        raise ValueError("should be true, false or a list of tenants' names, such as [acme]")
    return data if isinstance(data, bool) else [checked_tenant(name) for name in data]


def _holdable_roles(policy: Policy) -> Policy:
    """Refuse a policy that names a near miss of a built-in role.

    No credential can hold such a role, so an approval that named one could never be given.
    """
    for role in sorted(policy.roles):
        not_misspelt(role)
    return policy


class AgentSettings(ConfigModel):
    """A Stewardry agent."""

    name: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]
    gateway: Annotated[bool, Field(exclude_if=is_falsy)] = False
    """true: it has no model and no instructions. Other agents call its tools, at /mcp/NAME."""
    instructions: str = ""
    instructions_file: Name | None = None
    """A file that holds the instructions, relative to this one."""
    model: Annotated[ModelSettings | None, short_for("name", ModelSettings, str), Field(validate_default=True)] = None
    """Every agent but a gateway needs one."""
    conversation: bool = False
    """true: a text reply waits for the next message instead of ending the task."""
    idle_timeout: Duration = timedelta(days=1)
    """A conversation completes when a question has gone unanswered for this long, and so does an unused session."""
    mode: Mode = "auto"
    """shadow: writes are recorded, not run; guarded: every write asks; auto: as the policy says."""
    dispatch: Literal["queued", "local"] = "queued"
    """local: several steps and their reads share one activity, which is faster."""
    tools: list[SourceSettings] = Field(default_factory=list)
    secrets: list[VariableName] = Field(default_factory=list)
    """Environment variables whose values are taken out of results and logs, beyond those that are named like keys."""
    policy: Annotated[Policy, AfterValidator(_holdable_roles)] = Policy()
    limits: Limits = Limits()
    context: Context = Context()
    memory: Annotated[MemorySettings | None, BeforeValidator(_memory_from_bool, bool | MemorySettings)] = None
    strategy: Literal["react", "plan"] = "react"
    """plan: the model must store a plan before it uses a tool, and plan again after a failure."""
    approve_plan: bool = False
    """true: a person approves each plan, on the terms of policy.approval."""
    success: Annotated[list[Reason], one_or_many(Reason)] = Field(default_factory=list)
    """Criteria against which a model judges the task before it completes."""
    reflect: Literal["end", "steps"] = "end"
    """steps: a model also judges each step, and two in a row without progress hand the task over."""
    input: Annotated[JsonObject, AfterValidator(_constraining)] | None = None
    """A JSON Schema that each task's input must fit."""
    output: Annotated[JsonObject, AfterValidator(_constraining)] | None = None
    """A JSON Schema that the final answer must fit."""
    requesters: bool = False
    """true: end users, who have the role requester, may start its tasks, and see and answer their own."""
    tenants: Annotated[
        bool | list[str], BeforeValidator(_bool_or_list), Field(exclude_if=lambda tenants: tenants is True)
    ] = True
    """Whose tasks it takes beside the platform's: every tenant's, those of a list, or with false none."""
    triggers: dict[TriggerName, Trigger] = Field(default_factory=dict)
    notify: Annotated[list[Channel], one_or_many(Channel)] = Field(default_factory=list)

    @field_validator("model")
    @classmethod
    def _model_unless_gateway(cls, model: ModelSettings | None, info: ValidationInfo) -> ModelSettings | None:
        if model is None and not info.data.get("gateway"):
            raise PydanticKnownError("missing")
        return model

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.gateway:
            if unusable := list(gateway.keys_for_a_model(self)):
                raise ValueError(f"is a gateway, which has no model of its own; remove {', '.join(unusable)}")
            return self
        if bool(self.instructions.strip()) == (self.instructions_file is not None):
            raise ValueError("needs either instructions or instructions_file")
        if self.output is not None and self.conversation:
            raise ValueError("has output and conversation, but a conversation has no final answer; remove one")
        if self.approve_plan and self.strategy != "plan":
            raise ValueError("has approve_plan, which needs strategy: plan")
        if self.strategy == "plan" and self.context.state == "never":
            raise ValueError("has strategy: plan, but with context.state: never the model would not see its plan")
        return self

    def takes(self, tenant: str | None) -> bool:
        """Whether a task of a tenant, or with None of the platform, may start."""
        return tenant is None or self.tenants is True or tenant in (self.tenants or ())

    def chain(self) -> list[Model]:
        """Return the models that write its replies, in the order that they are tried."""
        return self.model.chain() if self.model else []

    def models(self) -> list[Model | Embeddings]:
        embeddings = self.memory.embeddings if self.memory else None
        return [*self.chain(), *([embeddings] if embeddings else [])]

    @property
    def credentials(self) -> list[str]:
        """The names of the credentials that its models and servers are given."""
        servers = filter(None, (source.mcp or source.openapi for source in self.tools))
        named = [*(model.credentials for model in self.billed_models()), *(server.credentials for server in servers)]
        return list(dict.fromkeys(name for names in named for name in names))

    def billed_models(self) -> list[Model]:
        """Return every model that the agent sends requests to, for replies or for embeddings."""
        models = (model.remote if isinstance(model, Embeddings) else model for model in self.models())
        return [model for model in models if model]


def json_schema() -> JsonObject:
    """The agent file's JSON Schema, for editors."""
    schema = AgentSettings.model_json_schema()
    schema |= {
        "if": {"properties": {"gateway": {"const": True}}, "required": ["gateway"]},
        "else": {"required": ["model"]},
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "Stewardry agent"}
