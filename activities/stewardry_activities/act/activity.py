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
from stewardry_activities.checkpoints import Witness
from stewardry_activities.gate import signatures
from stewardry_activities.gate.authorization import Barred, Clearance
from stewardry_activities.gate.inputs import forced_handover
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import Scope
from stewardry_activities.tools.runner import BoundTool
from stewardry_activities.tools.source import Unsent


async def act(runtime: Runtime, request: ActRequest, witness: Witness) -> Acted:
    loaded = await runtime.database.read(calls.load, request.task, request.step, request.position)
    with tracing.activity_span("act", loaded.task):
        return await _act(runtime, request, loaded, witness)


async def _act(runtime: Runtime, request: ActRequest, loaded: calls.Loaded, witness: Witness) -> Acted:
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
    scope = await Scope.of(runtime, task)
    if unanswered := await signatures.open_handover(scope):
        return Acted(wait=unanswered)
    clearance = Clearance(scope, call, loaded.decisions, loaded.asked)
    action = _Action(scope, clearance, witness, request.resumed, request.overtaken)
    try:
        await action.clearance.ensure_not_declined()
        if inner := catalogue.of(scope).get(call.tool):
            await action.clearance.ensure_allowed()
            await runtime.database.write(
                results.run_inner, scope, inner, action.call, action.edit, activity.info().attempt
            )
            return await _done(runtime, task.key, call)
        outcome = await action.take()
    except Barred as barred:
        outcome = barred.instead
    if not isinstance(outcome, Result):
        return Acted(wait=outcome)
    await results.keep(scope, action.call, outcome, activity.info().attempt, action.latency_ms)
    return Acted()


async def _done(runtime: Runtime, task: UUID, call: Call) -> Acted:
    """A call that is made while an approval waits may have withdrawn it."""
    return Acted(decided=await runtime.database.read(items.withdrawn, task)) if call.meanwhile else Acted()


@dataclass
class _Action:
    scope: Scope
    clearance: Clearance
    witness: Witness
    resumed: bool
    overtaken: bool
    latency_ms: int = 0
    """Of a read. A write's is on the ledger's events."""

    @property
    def call(self) -> Call:
        return self.clearance.call

    @property
    def edit(self) -> str | None:
        """What the model is told of an approver's edit."""
        if not self.clearance.edited:
            return None
        tool, arguments = self.scope.version.tools.get(self.call.tool), self.call.arguments
        return f"The approver changed the arguments to {as_text(tool.unbound(arguments) if tool else arguments)}."

    async def take(self) -> Result | Item:
        scope, call = self.scope, self.call
        outcome: Result | Item
        subagent = scope.version.tools[call.tool].subagent
        if (subagent or call.writes) and (skipped := await self._skipped()):
            return skipped
        if subagent:
            outcome = await subtasks.take(scope, call, subagent, self.clearance.decisions, self._cleared)
        elif scope.version.tools[call.tool].sleeps:
            outcome = await sleep.take(scope, call, self.clearance.decisions, self._cleared)
        else:
            outcome = call.accepted or await (self._write() if call.writes else self._read())
        if isinstance(outcome, Result) and outcome.status == "pending":
            await scope.database.write(calls.accept, scope.key, call, outcome)
            outcome = await callbacks.completion(scope, call, outcome)
        if not isinstance(outcome, Result):
            return outcome
        if outcome.needs_person and not self.resumed:
            return handover(scope.key, call.step, f"The tool {call.tool} needs a person: {outcome.message}")
        return results.with_message(outcome, self.edit)

    async def _read(self) -> Result | Item:
        scope, call = self.scope, self.call
        bound = await self._cleared()
        if earlier := await read_cache.cached(scope, call):
            return earlier
        stopwatch = Stopwatch()
        settlement = await bound.read(call.arguments, scope.context(call, self.clearance.standing.approvers))
        if settlement.outcome in ("unsent", "unknown"):
            return await self._failed(settlement.result.message or "", stopwatch.ms, settlement.retry_after)
        self.latency_ms = stopwatch.ms
        return settlement.result

    async def _skipped(self) -> Result | None:
        """The model planned this call on the assumption that the writes before it would go through."""
        scope, call = self.scope, self.call
        unasked = self.clearance.standing.decision is None and not call.verdict.asks
        if unasked and self.overtaken and not await self._begun():
            message = "A message had come that you had not read when you planned it."
            return Result(status="not_run", code="skipped", message=message, suggestion="Read that, and plan again.")
        if (
            unasked
            and call.position
            and (earlier := await scope.database.read(calls.failed_write_before, scope.key, call))
        ):
            message = f"It came after {earlier} in the same reply, which did not go through."
            return Result(status="not_run", code="skipped", message=message, suggestion="Plan again.")
        return None

    async def _begun(self) -> bool:
        """Whether a write may have been sent, or a sub-task started. The model must then never hear that it was not."""
        if self.call.writes:
            return bool(await self.scope.database.read(ledger.attempts, self.scope.key, self.call))
        return await subtasks.started(self.scope, self.call) is not None

    async def _write(self) -> Result | Item:
        try:
            return await Write(self.scope, self.clearance, self.witness, self.resumed).carry_out(self._cleared)
        except Unsent as error:
            return await self._failed(str(error), 0, error.retry_after)

    async def _cleared(self, basis: Basis = "first") -> BoundTool:
        """The tool, if the call may be sent now. Else raises `Barred`."""
        scope, call = self.scope, self.call
        if scope.task.halt:
            raise Barred(halted(scope.key, call.step, scope.task.halt, call))
        bound = scope.tool(call.tool)
        if bound is None:
            raise Barred(await self._gone())
        # A fact that an earlier call of the same reply gave must not come too late to stop this one.
        acts = basis == "first" and (call.writes or bound.tool.sends) and not call.undoes
        if acts and (forced := await forced_handover(scope)):
            raise Barred(forced)
        await self.clearance.ensure_allowed(basis)
        if call.writes and (change := _changed_by_today(bound, call)):
            raise Barred(self._trouble(f"The tool {call.tool} has changed since this call was planned: {change}."))
        return bound

    async def _gone(self) -> Result | Item:
        await self.scope.leave_to_newer_worker(self.call.tool)
        return self._trouble(f"The agent no longer has the tool {self.call.tool}.")

    async def _failed(self, error: str, latency_ms: int, retry_after: float | None) -> Result | Item:
        call, attempt = self.call, activity.info().attempt
        event = ToolFailed(
            step=call.step, position=call.position, tool=call.tool, attempt=attempt, latency_ms=latency_ms, error=error
        )
        await retry_unless_spent(self.scope.database, self.scope.key, event, after=retry_after)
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
        return handover(self.scope.key, self.call.step, reason)


def _changed_by_today(bound: BoundTool, call: Call) -> str | None:
    """How today's tool would run something other than what was gated and approved."""
    try:
        final = bound.would_run_with(call.arguments)
    except InvalidInput as error:
        return str(error)
    return None if final == call.arguments else f"it would run with {cut(as_text(final), 500)}"
