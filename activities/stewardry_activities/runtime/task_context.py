"""A task as one attempt of an activity sees it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property
from uuid import UUID

from stewardry.config.policy import Masking
from stewardry.items import Cause, Handover
from stewardry.records.calls import Call, Settlement, idempotency_key
from stewardry.records.outages import PassingFault
from stewardry.records.oversight import Halt, halt_reason
from stewardry.records.tasks import Ancestor
from stewardry.records.values import JsonObject, as_text, cut
from stewardry.records.versions import AgentVersion, Tool
from stewardry.store import agents, knowledge, pauses
from stewardry.store.database import Database
from stewardry.store.session import Session
from stewardry.store.tasks import TaskRow
from stewardry.tools import ToolContext
from stewardry_activities.attempt import ActivityAttempt
from stewardry_activities.consent.user_tokens import UserTokens
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.retries import MAX_RETRY_AFTER, try_again
from stewardry_activities.runtime.agents import DeployedAgent
from stewardry_activities.runtime.runtime import Runtime, ToolsUnlisted
from stewardry_activities.tools.runner import ToolRunner, not_called
from stewardry_activities.tools.source import Unsent
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate import access
from stewardry_policies.gate.inputs import RuleVariables

Guard = Callable[[ToolRunner], AbstractAsyncContextManager[ToolRunner]]
"""Gives the runner for one try at a tool, as `CrashGuard.around` does."""


@dataclass(frozen=True)
class PolicyLevel:
    """The task itself, or one above it."""

    key: UUID
    version: AgentVersion
    deployed: AgentVersion | None
    """None if this worker does not serve its agent."""
    phase: str | None
    above: Ancestor | None = None

    @property
    def binds(self) -> bool:
        return self.above is None or self.above.binds


@dataclass(frozen=True)
class TaskContext:
    runtime: Runtime
    task: TaskRow
    version: AgentVersion
    """The one that the task has pinned."""
    deployed: DeployedAgent
    ancestors: Sequence[PolicyLevel] = ()
    attempt: ActivityAttempt = field(default_factory=ActivityAttempt)

    @classmethod
    async def of(cls, runtime: Runtime, task: TaskRow, attempt: ActivityAttempt | None = None) -> "TaskContext":
        assert task.version is not None, "a task pins its version before its first step"
        ancestors = []
        for above in task.lineage:
            served = above.agent in runtime.agents
            version = (await runtime.deployed_for(task, above.agent)).version if served else None
            ancestors.append(PolicyLevel(above.key, await runtime.pinned(above.version), version, above.phase, above))
        pinned, deployed = await runtime.pinned(task.version), await runtime.deployed_for(task)
        return cls(runtime, task, pinned, deployed, ancestors, attempt or ActivityAttempt())

    @property
    def levels(self) -> list[PolicyLevel]:
        """The task and those above it: the topmost first, and its own last."""
        return [*self.ancestors, PolicyLevel(self.key, self.version, self.deployed.version, self.phase)]

    @property
    def available(self) -> list[Tool]:
        """The tools that the task has at this moment."""
        tools = self.version.tools.values()
        return [tool for tool in tools if self.task.has_grant(tool.name) or not access.unavailable(tool, self.phase)]

    @property
    def key(self) -> UUID:
        return self.task.key

    @property
    def database(self) -> Database:
        return self.runtime.database

    def tool(self, name: str) -> ToolRunner | None:
        """The tool on the task's own terms. None if it is gone, or if a read has become a write since."""
        pinned, deployed = self.version.tools.get(name), self.deployed.version.tools.get(name)
        if pinned is None or deployed is None or (deployed.writes and not pinned.writes):
            return None
        return self.bind(pinned)

    def bind(self, tool: Tool) -> ToolRunner | None:
        """Join a tool to its deployed source, and to this task's credentials."""
        return self.deployed.bind(tool, self.credentials())

    @cached_property
    def user_tokens(self) -> UserTokens:
        return self.runtime.user_tokens()

    def credentials(self) -> CallCredentials:
        return self.runtime.credentials(self.task, self.deployed.credentials, self.user_tokens)

    @property
    def phase(self) -> str | None:
        return self.task.phase or next(iter(self.version.policy.phases), None)

    @property
    def user(self) -> JsonObject:
        return self.task.user or {}

    @property
    def input(self) -> JsonObject:
        return self.task.terms.input or {}

    @property
    def masking(self) -> Masking:
        """The masks of every level, pinned and deployed, since what has reached a provider cannot be taken back."""
        versions = (each for level in self.levels for each in (level.version, level.deployed) if each)
        masks = [version.policy.mask for version in versions if version.policy.mask.kinds]
        kinds, regions = {kind for each in masks for kind in each.kinds}, {r for each in masks for r in each.regions}
        return Masking(kinds=sorted(kinds), regions=sorted(regions))

    @property
    def withholds_attachments(self) -> bool:
        """Whether no file may reach the model, since a mask or a filter, at any level, could not read it."""
        versions = (each for level in self.levels for each in (level.version, level.deployed) if each)
        return any(version.policy.withholds_attachments for version in versions)

    def _on_all_terms(self, name: str) -> list[Tool]:
        """A tool as each policy that binds the task has it, pinned and deployed."""
        versions = (each for level in self.levels if level.binds for each in (level.version, level.deployed) if each)
        return [version.tools[name] for version in versions if name in version.tools]

    def untrusted(self, name: str) -> bool:
        return any(tool.untrusted for tool in self._on_all_terms(name))

    def private(self, name: str) -> bool:
        return any(tool.private for tool in self._on_all_terms(name))

    def sealed(self, name: str) -> bool | list[str]:
        """What is sealed of a tool's results: all, nothing, or the fields at some paths."""
        named = [tool.sealed for tool in self._on_all_terms(name) if tool.sealed]
        return (
            True in named or sorted({path for paths in named if not isinstance(paths, bool) for path in paths}) or False
        )

    @property
    def seals(self) -> bool:
        """Whether its agent seals anything, or one above it does."""
        return any(each.seals for level in self.levels for each in (level.version, level.deployed) if each)

    @property
    def may_have_handles(self) -> bool:
        """Whether it seals, or other tasks of its family may have passed it handles."""
        return self.seals or bool(self.ancestors) or any(tool.subagent for tool in self.version.tools.values())

    @property
    def root(self) -> UUID:
        return self.ancestors[0].key if self.ancestors else self.key

    def taint_before(self, step: int) -> str | None:
        """Where the model had read untrusted text when it planned a step."""
        return self.task.taint if (self.task.tainted_in or 0) < step else None

    def rule_variables(self, facts: JsonObject) -> RuleVariables:
        return RuleVariables(
            user=self.user, tenant=self.task.tenant, input=self.input, facts=facts, phase=self.phase, now=self.task.now
        )

    async def load_rule_variables(self, sql: Session) -> RuleVariables:
        return self.rule_variables(await knowledge.facts(self.key).run(sql))

    def handover(self, cause: Cause, reason: str, step: int | None = None) -> Handover:
        """A handover of this attempt's trouble, at the task's step unless another is given."""
        return self.attempt.handover(self.key, self.task.step if step is None else step, cause, reason)

    async def hold(self, call: Call | None = None) -> Handover | None:
        """The handover by which a halt, or a pause of a task above, holds this one before its next step or `call`."""
        if self.task.halt:
            return self.halted(self.task.halt, call)
        ancestors = [above.key for above in self.task.lineage]
        paused = await self.database.read(pauses.above, ancestors) if ancestors else False
        return self.paused_above(call) if paused else None

    def paused_above(self, call: Call | None = None) -> Handover:
        reason = "A task above it is paused. It goes on when that is resumed."
        return self.handover("parent_paused", reason, call.step if call else None).model_copy(update={"hold": "parent"})

    def halted(self, halt: Halt | None, call: Call | None = None) -> Handover:
        """The handover by which a halt holds the task, before its next `call` if that is known."""
        next_call = f"{call.tool} {cut(as_text(call.arguments), 300)}" if call else None
        reason = halt_reason([halt.shown_to(self.task.tenant)] if halt else [], next_call)
        handover = self.handover("halt", reason, call.step if call else None)
        return handover.model_copy(update={"hold": "halt", "next_call": next_call})

    def unless_halted(self) -> AbstractAsyncContextManager[None]:
        """A context whose work is cancelled, with `Halted`, if the task is halted meanwhile."""
        agents = [self.task.agent, *(above.agent for above in self.task.lineage)]
        return self.runtime.halts.unless_halted(agents, self.task.tenant)

    def passing_fault(self, subject: str, error: str, retry_after: float | None = None, **more: bool) -> PassingFault:
        patience, wait = self.version.limits.outage, min(retry_after or 0, MAX_RETRY_AFTER)
        return PassingFault(subject=subject, error=cut(error, 1000), patience=patience, retry_after=wait, **more)

    async def side_read(
        self, name: str, arguments: JsonObject, context: ToolContext, guard: Guard, *, shared: bool = True
    ) -> Settlement:
        """A read that the runtime makes about a call. With `shared`, it gets only those arguments that it takes."""
        newer = None if name in self.version.tools else self.deployed.version.tools.get(name)  # A newer precheck.
        reader = self.bind(newer) if newer else self.tool(name)
        if reader is None or reader.tool.writes:
            return not_called("the tool is gone")
        try:
            bound = access.bound_arguments(reader.tool, self.rule_variables({}))
        except Unevaluable as error:
            return not_called(access.unbindable(reader.tool, error).rule)
        arguments = reader.converted(reader.relevant(arguments) if shared else arguments) | bound
        try:
            async with guard(reader) as guarded:
                return await guarded.read(arguments, context)
        except Unsent as error:
            return reader.failed(error)

    async def retry_if_worker_is_stale(self, tool: str) -> None:
        """End this attempt if the tool is missing only because this worker is older, or has not yet listed it."""
        if self.deployed.version.partial:
            raise ToolsUnlisted(self.runtime.agents[self.task.agent], self.deployed.down[0])
        if (
            tool not in self.deployed.listed
            and tool in (await self.runtime.deployed_for(self.task, afresh=True)).places
        ):
            raise try_again(f"this worker has only now listed the tool {tool}", 0.01)
        latest = await self.database.read(agents.latest_version, self.task.agent)
        if tool not in self.deployed.version.tools and latest and tool in (await self.runtime.pinned(latest)).tools:
            raise try_again(f"no running worker has the tool {tool}")

    def context(self, call: Call, approvers: tuple[str, ...] = ()) -> ToolContext:
        return ToolContext(
            idempotency_key=idempotency_key(self.key, call.step, call.position),
            task_id=self.task.id,
            agent=self.task.agent,
            user=self.user,
            tenant=self.task.tenant,
            input=self.input,
            approvers=approvers,
        )
