"""An agent's version: all that decides how it behaves, which a task pins at its first step."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Literal

from pydantic import Field

from stewardry.config.agent import Context, Limits, MemorySettings
from stewardry.config.models import Model, ModelSettings
from stewardry.config.policy import (
    ApprovalSettings,
    Compensation,
    Effect,
    Impact,
    Intent,
    Lift,
    Mode,
    Precheck,
    Recovery,
    Requirement,
    Risk,
    Rule,
    Safeguards,
)
from stewardry.records.values import Duration, JsonObject, Record, digest, is_falsy, is_none


class ToolRule(Record):
    """A rule as it applies to one tool."""

    number: int
    """Its place in `policy.rules`."""
    rule: Rule
    approval: ApprovalSettings
    """The tool's, changed by the rule's."""
    counted: Sequence[str] = ()
    """The tools whose writes its total adds up."""


class SubAgent(Record):
    agent: str
    timeout: Duration
    delegate: bool


class Tool(Record):
    """A tool that has a risk, with everything that its decorator and the policy say of it."""

    name: str
    description: str
    parameters: JsonObject
    risk: Risk
    effect: Effect | None = None
    mode: Mode | None = None
    withheld: bool = False
    untrusted: bool = False
    sends: bool = False
    sealed: bool | Sequence[str] = Field(default=False, exclude_if=is_falsy)
    private: bool = Field(default=False, exclude_if=is_falsy)
    intent: Intent | None = Field(default=None, exclude_if=is_none)
    bind: Mapping[str, str] = {}
    facts: Mapping[str, Lift] = {}
    grounded: Mapping[str, Sequence[str]] = {}
    requires: Sequence[Requirement] = ()
    precheck: Precheck | None = None
    once_per: Sequence[str] = ()
    undo: Compensation | None = None
    rules: Sequence[ToolRule] = ()
    phases: Sequence[str] | None = None
    """The phases that have this tool. None if the agent has no phases."""
    subagent: SubAgent | None = None
    sleeps: bool = False
    """It is the built-in `wait`."""
    model_written: bool = False
    """What it returns is the model's own doing, so it grounds nothing unless it is named."""
    null_defaults: bool = False
    """A default of null is a value that the tool gets, as in Python, and not only a way to say optional."""
    recovery: Recovery = "ask"
    timeout: Duration = timedelta(seconds=10)
    max_timeout: Duration | None = Field(default=None, exclude_if=is_none)
    settles_within: Duration | None = None
    key_lifetime: Duration = timedelta(hours=1)
    repeatable: bool = False
    errors: Literal["final", "uncertain"] = "uncertain"
    key_argument: str | None = None
    impact: Impact | None = None
    approval: ApprovalSettings = ApprovalSettings()
    examples: Sequence[JsonObject] = ()
    hint: str | None = None
    error_hint: str | None = None
    pick: Sequence[str] = ()
    as_of: str | None = None
    age: Duration | None = None
    max_calls: int | None = None
    cache: Duration | None = None
    task_queue: str | None = None
    completes_within: Duration | None = None

    @property
    def writes(self) -> bool:
        return self.risk != "read"

    @property
    def longest_attempt(self) -> timedelta:
        """How long one attempt may take if it keeps reporting progress."""
        return max(self.timeout, self.max_timeout or timedelta(minutes=10))

    @property
    def acts(self) -> bool:
        """Whether a call reaches the world: it writes, or sends what it is given."""
        return self.writes or self.sends

    @property
    def runs_code(self) -> bool:
        """Whether it runs a program of the model's, which can give back what it is given in any disguise."""
        return self.model_written and not (self.subagent or self.sleeps)

    def unbound(self, arguments: JsonObject) -> JsonObject:
        """A call's arguments as the model may be shown them."""
        return {name: value for name, value in arguments.items() if name not in self.bind}

    @property
    def hidden(self) -> list[str]:
        """The arguments that the runtime fills, and that the model is not shown."""
        return [*self.bind, *filter(None, [self.key_argument])]


class AgentVersion(Record):
    """An agent's content at one moment.

    It holds no tool code, no server's address and no secret. Those are the worker's, and may change under a task.
    """

    name: str
    instructions: str
    model: ModelSettings | None
    """None for a gateway."""
    conversation: bool
    idle_timeout: Duration
    mode: Mode
    limits: Limits
    context: Context = Context()
    memory: MemorySettings | None = None
    strategy: Literal["react", "plan"] = "react"
    plan_approval: ApprovalSettings | None = None
    success: Sequence[str] = ()
    reflect: Literal["end", "steps"] = "end"
    input: JsonObject | None = Field(default=None, exclude_if=is_none)
    output: JsonObject | None = None
    tools: dict[str, Tool]
    policy: Safeguards = Safeguards()
    signed: bool = False
    seals: bool = Field(default=False, exclude_if=is_falsy)
    """One of its tools or triggers has `sealed`."""
    partial: bool = False
    """One of the agent's servers was down and had never been listed, so its tools are missing."""

    @property
    def gateway(self) -> bool:
        return self.model is None

    @property
    def has_intents(self) -> bool:
        return any(tool.intent for tool in self.tools.values())

    def chain(self, *, routine: bool = True) -> list[Model]:
        """Return its models in the order that they are tried."""
        return self.model.chain(routine=routine) if self.model else []

    @cached_property
    def id(self) -> str:
        """A digest of the content.

        The order of keys counts: the first phase is where a task starts, and prompts list tools in their order.
        """
        return digest(self.model_dump_json(), length=12)
