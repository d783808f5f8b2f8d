"""What an agent file may say. The docstrings on the fields are the help that editors show."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    model_validator,
)

from stewardry.config.field_types import Amount, Count, Name, VariableName, one_or_many, short_for
from stewardry.config.policy import Mode, Policy, Reason
from stewardry.config.roles import not_misspelt
from stewardry.config.tool_sources import SourceSettings
from stewardry.config.triggers import Channel, Trigger, TriggerName
from stewardry.config.validation import ConfigModel
from stewardry.records.values import Duration, JsonObject


def _constraining(schema: JsonObject) -> JsonObject:
    if schema.keys().isdisjoint(["type", "properties", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"]):
        raise ValueError("should be a JSON Schema, such as {type: object, properties: {team: {type: string}}}")
    return schema


class Price(ConfigModel):
    """Per million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None
    """For prompt tokens that the provider read from its cache. The default is the `input` price."""
    cache_write: Annotated[Amount | None, Field(exclude_if=lambda price: price is None)] = None
    """For prompt tokens that the provider wrote to its cache. The default is the `input` price."""


_OWN_KEY = {
    "model": "name",
    "stream": "stream",
    **dict.fromkeys(["max_tokens", "max_completion_tokens", "max_output_tokens"], "max_output_tokens"),
}
_INHERITED = ("base_url", "api_key_env", "headers", "api", "stream", "max_output_tokens", "timeout")
KeyVariable = Annotated[VariableName | None, Field(exclude_if=lambda name: name is None)]


def _extra_parameters(parameters: JsonObject) -> JsonObject:
    for name in parameters:
        if name in (*_OWN_KEY, "messages", "input", "instructions", "tools"):
            remedy = f"set model.{_OWN_KEY[name]} instead" if name in _OWN_KEY else "remove it"
            raise ValueError(f"has {name}, which Stewardry sends itself; {remedy}")
    return parameters


class Model(ConfigModel):
    """A model behind an OpenAI-compatible endpoint."""

    name: Name
    base_url: str | None = None
    """The default is OPENAI_BASE_URL, or else OpenAI."""
    api_key_env: KeyVariable = None
    """The name of the environment variable that holds the key, never the key itself. The default is OPENAI_API_KEY at
    OpenAI or OPENAI_BASE_URL, and no key anywhere else."""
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
    max_concurrency: Annotated[Count | None, Field(exclude_if=lambda most: most is None)] = None
    """The most requests that it is sent at once, by all workers together. Others wait for their turn."""


Fallback = Annotated[Model, short_for("name", Model, str)]


class ModelSettings(Model):
    """The agent's model, and those to try when it fails."""

    fallback: Annotated[list[Fallback], Field(max_length=5), one_or_many(Fallback)] = Field(default_factory=list)
    """One with no base_url of its own is at the same endpoint, and is reached in the same way."""

    routine: Fallback | None = None
    """A cheaper model, for steps that follow results without an error, and for summaries and memory."""

    @model_validator(mode="after")
    def _inherit(self) -> Self:
        self.fallback[:] = map(self.beside, self.fallback)
        object.__setattr__(self, "routine", self.routine and self.beside(self.routine))
        return self

    def beside(self, other: Model) -> Model:
        """Return `other` with this model's endpoint and its settings, unless `other` names an endpoint of its own."""
        at_openai = "base_url" in other.model_fields_set or other.api_key_env == "OPENAI_API_KEY" != self.api_key_env
        if other.base_url is not None or (at_openai and self.base_url is not None):
            return other
        inherited = {key: getattr(self, key) for key in _INHERITED if key not in other.model_fields_set}
        return other.model_copy(update=inherited)

    def chain(self, *, routine: bool = True) -> list[Model]:
        """Return the models in the order that they are tried."""
        return [*([self.routine] if routine and self.routine else []), self, *self.fallback]


_OUTAGE = timedelta(minutes=30)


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
    user_daily_cost: Amount | None = None
    """For all the tasks of one `user.id` in one UTC day. Without it, each requester has a tenth of the day's budget."""
    expected_tokens: Count | None = None
    """A task that uses 1.5 times as many gets an alert event, and goes on."""
    deadline: Duration | None = None
    """From a task's start, waiting included. The model is told it, and the task is handed over when it passes."""

    @property
    def daily(self) -> dict[str, float | None]:
        """Those that hold for a day, and that no task pins."""
        return {name: amount for name, amount in self if name.endswith("daily_cost")}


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


class Embeddings(ConfigModel):
    """A model behind an OpenAI-compatible endpoint, or a local one."""

    name: Name | None = None
    base_url: str | None = None
    """The default is OPENAI_BASE_URL, or else OpenAI."""
    api_key_env: KeyVariable = None
    headers: dict[str, str] = Field(default_factory=dict)
    local: Name | None = None
    """A Hugging Face repository with onnx/model.onnx, or a folder with a copy. It needs the extra `embeddings`."""
    similarity: Annotated[Amount, Field(le=1)] = 0.2
    """The least cosine similarity at which something is recalled by its meaning."""

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if (self.name is None) == (self.local is None):
            raise ValueError("needs either name or local")
        return self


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
    instructions: str = ""
    instructions_file: Name | None = None
    """A file that holds the instructions, relative to this one."""
    model: Annotated[ModelSettings, short_for("name", ModelSettings, str)]
    conversation: bool = False
    """true: a text reply waits for the next message instead of ending the task."""
    idle_timeout: Duration = timedelta(days=1)
    """A conversation completes when a question has gone unanswered for this long."""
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
    triggers: dict[TriggerName, Trigger] = Field(default_factory=dict)
    notify: Annotated[list[Channel], one_or_many(Channel)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _one_set_of_instructions(self) -> Self:
        if bool(self.instructions.strip()) == (self.instructions_file is not None):
            raise ValueError("needs either instructions or instructions_file")
        if self.output is not None and self.conversation:
            raise ValueError("has output and conversation, but a conversation has no final answer; remove one")
        if self.approve_plan and self.strategy != "plan":
            raise ValueError("has approve_plan, which needs strategy: plan")
        if self.strategy == "plan" and self.context.state == "never":
            raise ValueError("has strategy: plan, but with context.state: never the model would not see its plan")
        return self

    def models(self) -> list[Model | Embeddings]:
        embeddings = self.memory.embeddings if self.memory else None
        return [*self.model.chain(), *([embeddings] if embeddings else [])]


def json_schema() -> JsonObject:
    """The agent file's JSON Schema, for editors."""
    schema = AgentSettings.model_json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "Stewardry agent"}
