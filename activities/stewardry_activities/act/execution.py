"""One run of the executor: the call that it is about, and what every kind of call does before it starts."""

from dataclasses import dataclass, replace

from stewardry.errors import InvalidInput
from stewardry.items import Item
from stewardry.records.calls import Basis, Call, Result, Settlement
from stewardry.records.continuations import Continuation
from stewardry.records.credentials import NO_CREDENTIAL, REJECTED_CREDENTIAL
from stewardry.records.events import ToolFailed
from stewardry.records.outages import PassingFault
from stewardry.records.values import as_text, cut
from stewardry.store.calls import LoadedCall
from stewardry.tools import ToolContext
from stewardry_activities.act import consent
from stewardry_activities.attempt import Postponed
from stewardry_activities.crash_guard import CrashGuard
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.gate.authorization import Authorization
from stewardry_activities.gate.inputs import forced_handover
from stewardry_activities.retries import MAX_FAILURES
from stewardry_activities.runtime.circuit_breakers import for_owner
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import NoCredential, Unsent


@dataclass
class Execution:
    ctx: TaskContext
    loaded: LoadedCall
    authorization: Authorization
    guard: CrashGuard
    resumed: bool
    """A person has already been handed this call's trouble, so if it recurs the model is told instead."""
    overtaken: bool
    """A message has come that the model may not have read when it planned the call."""
    continuation: Continuation | None = None
    """What the call is sent with, if its tool has asked for more input."""
    latency_ms: int = 0
    """Of a read. A write's is on the ledger's events."""
    _credentials: CallCredentials | None = None
    """Those of the latest try."""

    @property
    def call(self) -> Call:
        """With the arguments that are to run."""
        return self.authorization.call

    @property
    def tool_context(self) -> ToolContext:
        return self.ctx.context(self.call, self.authorization.standing.approvers)

    @property
    def awaits_credential(self) -> bool:
        """Whether a missing credential is a person's to see to. A write is not given up for being resumed too soon."""
        return self.call.writes or not self.resumed

    def answers(self, asked: Result) -> bool:
        """Whether the call is about to be sent with the input that a result of its tool has asked for."""
        return bool(self.continuation and asked.continuation and self.continuation.id == asked.continuation.id)

    async def authorize(self, basis: Basis = "first") -> ToolRunner | Result | Item:
        """The tool, if the call may start now. Otherwise its result, or the item that it must wait on."""
        ctx, call = self.ctx, self.call
        if held := await ctx.hold(call):
            return held
        if self.guard.objection:
            return self._trouble(self.guard.objection)
        if (runner := ctx.tool(call.tool)) is None:
            await ctx.retry_if_worker_is_stale(call.tool)
            return self._trouble(f"The agent no longer has the tool {call.tool}.")
        # A fact that an earlier call of the same reply gave must not come too late to stop this one.
        acts = basis == "first" and (call.writes or runner.tool.sends) and not call.undoes
        if acts and (forced := await forced_handover(ctx)):
            return forced
        if objection := await self.authorization.gate_objects(basis):
            return objection
        if call.writes and (change := _change_since_planned(runner, call)):
            return self._trouble(f"The tool {call.tool} has changed since this call was planned: {change}.")
        return replace(runner, continuation=self.continuation)

    async def wait_for_turn(self, runner: ToolRunner) -> None:
        """Raise `Postponed` if the tool is failing for other tasks of this owner, and it is not this one's turn."""
        self._credentials, breakers = runner.credentials, self.ctx.runtime.breakers
        if self.ctx.attempt.retry == "resumed":
            return
        if refusal := await breakers.refusal_for(self._endpoint, runner.credentials.owner):
            fault = self.fault(refusal.error, refusal.wait, recovering=refusal.recovering)
            raise Postponed(fault, self.ctx.handover("tool", self._failing(refusal.error), self.call.step))

    async def report(self, settlement: Settlement) -> None:
        """Let other tasks know whether the tool has answered."""
        breakers, error = self.ctx.runtime.breakers, settlement.result.message or ""
        endpoint = for_owner(self._endpoint, (self._credentials or self.ctx.credentials()).holder)
        if settlement.passing:
            in_doubt = self.call.writes and settlement.outcome == "unknown"
            costly = in_doubt and self.ctx.version.tools[self.call.tool].recovery != "key"
            await breakers.failed(endpoint, self.ctx.key, error, settlement.retry_after, costly=costly)
        elif settlement.outcome not in ("unsent", "unknown"):
            await breakers.answered(endpoint)

    async def fail(self, settlement: Settlement, latency_ms: int = 0) -> Result | Item:
        """Record that the tool gave no result, and have it tried again: in a moment, and then after a wait.

        Returns once that is given up, or at once if all that the call lacks is its user's consent.
        """
        if need := self.ctx.user_tokens.needed:
            try:
                return await consent.asker(self).ask(need)
            except Unsent as obstacle:
                code = NO_CREDENTIAL if isinstance(obstacle, NoCredential) else "unavailable"
                result = Result.unavailable(str(obstacle)).model_copy(update={"code": code})
                settlement = Settlement(outcome="unsent", result=result, passing=obstacle.passing)
        ctx, call, error = self.ctx, self.call, settlement.result.message or ""
        place = {"step": call.step, "position": call.position, "tool": call.tool, "attempt": ctx.attempt.number}
        event = ToolFailed(**place, latency_ms=latency_ms, error=error, traceback=settlement.traceback)
        if settlement.result.code == NO_CREDENTIAL:
            await ctx.attempt.fail(ctx.database, ctx.key, event, passing=False, again=False)
            return self._for_credential(f"The call to {call.tool} was not sent. {error}")
        await ctx.attempt.fail(ctx.database, ctx.key, event, passing=settlement.passing, after=settlement.retry_after)
        if settlement.result.code == REJECTED_CREDENTIAL and not settlement.passing:
            return self._for_credential(f"The call to {call.tool} was turned away. {error}")
        if not settlement.passing:
            return self._trouble(self.guard.objection or f"The tool {call.tool} failed {MAX_FAILURES} times: {error}")
        if ctx.attempt.retry == "resumed":
            return _unavailable(self._failing(error))
        handover = ctx.handover("tool", self._failing(error), call.step)
        raise Postponed(self.fault(error, settlement.retry_after), handover)

    def fault(self, error: str, retry_after: float | None = None, *, recovering: bool = False) -> PassingFault:
        """A passing fault of the tool. The tools of one server fail together, and are one subject for people."""
        subject = self.ctx.deployed.servers.get(self.call.tool) or f"the tool {self.call.tool}"
        return self.ctx.passing_fault(subject, error, retry_after, recovering=recovering)

    @property
    def _endpoint(self) -> str:
        return f"tool {self.ctx.task.agent} {self.call.tool}"

    def _failing(self, error: str) -> str:
        return f"The tool {self.call.tool} is failing: {error}"

    def with_edit(self, result: Result) -> Result:
        """The result, with what the model is told of any edit by an approver."""
        if not self.authorization.edited:
            return result
        tool, arguments = self.ctx.version.tools.get(self.call.tool), self.call.arguments
        edit = f"The approver changed the arguments to {as_text(tool.unbound(arguments) if tool else arguments)}."
        edit = "The approver changed the arguments." if self.call.with_handles else edit
        return result.model_copy(update={"message": f"{edit} {result.message or ''}".strip()})

    def _for_credential(self, reason: str) -> Result | Item:
        return (
            self.ctx.handover("credential", reason, self.call.step) if self.awaits_credential else _unavailable(reason)
        )

    def _trouble(self, reason: str) -> Result | Item:
        """A handover, since a person hears of trouble first. If it is still there after they resume, the model does."""
        return _unavailable(reason) if self.resumed else self.ctx.handover("tool", reason, self.call.step)


def _unavailable(reason: str) -> Result:
    return Result.unavailable(reason, "Go on without it, or escalate.")


def _change_since_planned(runner: ToolRunner, call: Call) -> str | None:
    """How the deployed tool would run something other than what was gated and approved."""
    try:
        final = runner.would_run_with(call.arguments)
    except InvalidInput as error:
        return str(error)
    return None if final == call.arguments else f"it would run with {cut(as_text(final), 500)}"
