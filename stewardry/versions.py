"""An agent's version: all that decides how it behaves, which a task pins at its first step."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import Literal

from stewardry.agents import ApprovalSettings, Context, Impact, Limits, Mode, ModelSettings, Recovery, Risk
from stewardry.values import Duration, JsonObject, Record, digest


class Tool(Record):
    """A tool that has a risk, with everything that its decorator and the policy say of it."""

    name: str
    description: str
    parameters: JsonObject
    risk: Risk
    recovery: Recovery = "ask"
    timeout: Duration = timedelta(seconds=10)
    settles_within: Duration | None = None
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


class AgentVersion(Record):
    """It holds no tool code, no server's address and no secret: those are the worker's, and may change under a task."""

    name: str
    instructions: str
    model: ModelSettings
    conversation: bool
    idle_timeout: Duration
    mode: Mode
    limits: Limits
    context: Context = Context()
    output: JsonObject | None = None
    tools: dict[str, Tool]
    partial: bool = False
    """One of the agent's servers was down and had never been listed, so its tools are missing."""

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump(mode="json"), length=12)
