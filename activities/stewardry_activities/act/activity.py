"""The `act` activity: take one call as far as it can go without a person.

It keeps nothing between runs. Each run reads the journal, and ends with the call's result stored or with an item to
wait on; so it is safe to run again after a crash, an answer, continue-as-new or a reset.
"""

from dataclasses import dataclass
from uuid import UUID

from temporalio import activity

from stewardry.errors import InvalidInput
from stewardry.items import Item
from stewardry.records.calls import Basis, Call, Result
from stewardry.records.events import ToolFailed
from stewardry.records.values import as_text, cut
from stewardry.store import calls, items, ledger
from stewardry.temporal.protocol import Acted, ActRequest
from stewardry_activities import tracing
from stewardry_activities.act import callbacks, read_cache, results, sleep, subtasks
from stewardry_activities.act.write import Write
from stewardry_activities.attempt import MAX_FAILURES, Stopwatch, halted, handover, retry_unless_spent
from stewardry_activities.builtin_tools import catalogue
from stewardry_activities.checkpoints import JournalCheck
from stewardry_activities.gate import signatures
from stewardry_activities.gate.authorization import Authorization, Barred
from stewardry_activities.gate.inputs import forced_handover
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import Unsent


async def act(runtime: Runtime, request: ActRequest, journal_check: JournalCheck) -> Acted:
    loaded = await runtime.database.read(calls.load, request.task, request.step, request.position)
    with tracing.activity_span("act", loaded.task):
        return await _act(runtime, request, loaded, journal_check)


async def _act(runtime: Runtime, request: ActRequest, loaded: calls.Loaded, journal_check: JournalCheck) -> Acted:
    task, call = loaded.task, loaded.call
    if call is None or call.digest != request.digest:
        if request.resumed:
            return Acted()
        reason = (
            f"Call {request.position} of step {request.step} is not the one in the journal, so it was not run. Was the "
            "database restored? Check what has already been done; on resume the task goes on from the journal."
        )
        return Acted(wait=handover(task.key, request.step, reason))
    if call.result:
        return await _done(runtime, task.key, call)
    ctx = await TaskContext.of(runtime, task)
    if unanswered := await signatures.open_handover(ctx):
        return Acted(wait=unanswered)
    authorization = Authorization(ctx, call, loaded.decisions, loaded.asked)
    action = _Action(ctx, authorization, journal_check, request.resumed, request.overtaken)
    try:
        await action.authorization.ensure_not_declined()
        if inner := catalogue.of(ctx).get(call.tool):
            await action.authorization.ensure_allowed()
            await runtime.database.write(
                results.run_inner, ctx, inner, action.call, action.edit, activity.info().attempt
            )
            return await _done(runtime, task.key, call)
        outcome = await action.take()
    except Barred as barred:
        outcome = barred.instead
    if not isinstance(outcome, Result):
        return Acted(wait=outcome)
    await results.keep(ctx, action.call, outcome, activity.info().attempt, action.latency_ms)
    return Acted()


async def _done(runtime: Runtime, task: UUID, call: Call) -> Acted:
    """A call that is made while an approval waits may have withdrawn it."""
    return Acted(decided=await runtime.database.read(items.withdrawn, task)) if call.meanwhile else Acted()


@dataclass
class _Action:
    ctx: TaskContext
    authorization: Authorization
    journal_check: JournalCheck
    resumed: bool
    overtaken: bool
    latency_ms: int = 0
    """Of a read. A write's is on the ledger's events."""

    @property
    def call(self) -> Call:
        return self.authorization.call

    @property
    def edit(self) -> str | None:
        """What the model is told of an approver's edit."""
        if not self.authorization.edited:
            return None
        tool, arguments = self.ctx.version.tools.get(self.call.tool), self.call.arguments
        return f"The approver changed the arguments to {as_text(tool.unbound(arguments) if tool else arguments)}."

    async def take(self) -> Result | Item:
        ctx, call = self.ctx, self.call
        outcome: Result | Item
        subagent = ctx.version.tools[call.tool].subagent
        if (subagent or call.writes) and (skipped := await self._skipped()):
            return skipped
        if subagent:
            outcome = await subtasks.take(ctx, call, subagent, self.authorization.decisions, self._cleared)
        elif ctx.version.tools[call.tool].sleeps:
            outcome = await sleep.take(ctx, call, self.authorization.decisions, self._cleared)
        else:
            outcome = call.accepted or await (self._write() if call.writes else self._read())
        if isinstance(outcome, Result) and outcome.status == "pending":
            await ctx.database.write(calls.accept, ctx.key, call, outcome)
            outcome = await callbacks.completion(ctx, call, outcome)
        if not isinstance(outcome, Result):
            return outcome
        if outcome.needs_person and not self.resumed:
            return handover(ctx.key, call.step, f"The tool {call.tool} needs a person: {outcome.message}")
        return results.with_message(outcome, self.edit)

    async def _read(self) -> Result | Item:
        ctx, call = self.ctx, self.call
        bound = await self._cleared()
        if earlier := await read_cache.cached(ctx, call):
            return earlier
        stopwatch = Stopwatch()
        settlement = await bound.read(call.arguments, ctx.context(call, self.authorization.standing.approvers))
        if settlement.outcome in ("unsent", "unknown"):
            return await self._failed(settlement.result.message or "", stopwatch.ms, settlement.retry_after)
        self.latency_ms = stopwatch.ms
        return settlement.result

    async def _skipped(self) -> Result | None:
        """The model planned this call on the assumption that the writes before it would go through."""
        ctx, call = self.ctx, self.call
        unasked = self.authorization.standing.decision is None and not call.verdict.asks
        if unasked and self.overtaken and not await self._begun():
            message = "A message had come that you had not read when you planned it."
            return Result(status="not_run", code="skipped", message=message, suggestion="Read that, and plan again.")
        if unasked and call.position and (earlier := await ctx.database.read(calls.failed_write_before, ctx.key, call)):
            message = f"It came after {earlier} in the same reply, which did not go through."
            return Result(status="not_run", code="skipped", message=message, suggestion="Plan again.")
        return None

    async def _begun(self) -> bool:
        """Whether a write may have been sent, or a sub-task started. The model must then never hear that it was not."""
        if self.call.writes:
            return bool(await self.ctx.database.read(ledger.attempts, self.ctx.key, self.call))
        return await subtasks.started(self.ctx, self.call) is not None

    async def _write(self) -> Result | Item:
        try:
            return await Write(self.ctx, self.authorization, self.journal_check, self.resumed).carry_out(self._cleared)
        except Unsent as error:
            return await self._failed(str(error), 0, error.retry_after)

    async def _cleared(self, basis: Basis = "first") -> ToolRunner:
        """The tool, if the call may be sent now. Else raises `Barred`."""
        ctx, call = self.ctx, self.call
        if ctx.task.halt:
            raise Barred(halted(ctx.key, call.step, ctx.task.halt, call))
        bound = ctx.tool(call.tool)
        if bound is None:
            raise Barred(await self._gone())
        # A fact that an earlier call of the same reply gave must not come too late to stop this one.
        acts = basis == "first" and (call.writes or bound.tool.sends) and not call.undoes
        if acts and (forced := await forced_handover(ctx)):
            raise Barred(forced)
        await self.authorization.ensure_allowed(basis)
        if call.writes and (change := _changed_by_today(bound, call)):
            raise Barred(self._trouble(f"The tool {call.tool} has changed since this call was planned: {change}."))
        return bound

    async def _gone(self) -> Result | Item:
        await self.ctx.retry_if_worker_is_stale(self.call.tool)
        return self._trouble(f"The agent no longer has the tool {self.call.tool}.")

    async def _failed(self, error: str, latency_ms: int, retry_after: float | None) -> Result | Item:
        call, attempt = self.call, activity.info().attempt
        event = ToolFailed(
            step=call.step, position=call.position, tool=call.tool, attempt=attempt, latency_ms=latency_ms, error=error
        )
        await retry_unless_spent(self.ctx.database, self.ctx.key, event, after=retry_after)
        return self._trouble(f"The tool {call.tool} failed {MAX_FAILURES} times: {error}")

    def _trouble(self, reason: str) -> Result | Item:
        """A person hears of it first. If it is still there after they resume, the model does."""
        if self.resumed:
            return Result(
                status="error",
                code="unavailable",
                fault="tool",
                message=reason,
                suggestion="Go on without it, or escalate.",
            )
        return handover(self.ctx.key, self.call.step, reason)


def _changed_by_today(bound: ToolRunner, call: Call) -> str | None:
    """How today's tool would run something other than what was gated and approved."""
    try:
        final = bound.would_run_with(call.arguments)
    except InvalidInput as error:
        return str(error)
    return None if final == call.arguments else f"it would run with {cut(as_text(final), 500)}"
