"""The `act` activity: take one call as far as it can go without a person.

It keeps nothing between runs. Each run reads the journal, and ends with the call's result stored or with an item to
wait on; so it is safe to run again after a crash, an answer, continue-as-new or a reset.
"""

from dataclasses import dataclass

from temporalio import activity

from stewardry.calls import Call, Result, Verdict
from stewardry.errors import InvalidInput
from stewardry.events import ToolFailed
from stewardry.items import Decision, Item
from stewardry.protocol import Acted, ActRequest
from stewardry.store import calls, items
from stewardry.values import as_text, cut
from stewardry_activities import callbacks, reads, results
from stewardry_activities.approvals import approval_for
from stewardry_activities.retries import MAX_FAILURES, Stopwatch, handover, retry_unless_spent
from stewardry_activities.runtime import Runtime
from stewardry_activities.scope import Scope
from stewardry_activities.tools.bound import BoundTool
from stewardry_activities.tools.builtins import READ_RESULT
from stewardry_activities.tools.source import Unsent
from stewardry_activities.writes import Barred, Write


async def act(runtime: Runtime, request: ActRequest) -> Acted:
    task, call = await runtime.database.read(calls.load, request.task, request.step, request.position)
    if call is None or call.digest != request.digest:
        if request.resumed:
            return Acted()
        reason = (
            f"Call {request.position} of step {request.step} is not the one in the journal, so it was not run. Was the "
            "database restored? Check what has already been done; on resume the task goes on from the journal."
        )
        return Acted(wait=handover(task.key, request.step, reason))
    if call.result:
        return Acted()
    action = _Action(await Scope.of(runtime, task), call, request.resumed)
    outcome = await action.take()
    if not isinstance(outcome, Result):
        return Acted(wait=outcome)
    attempt = activity.info().attempt
    await runtime.database.write(calls.finish, task.key, call, outcome, attempt=attempt, latency_ms=action.latency_ms)
    return Acted()


@dataclass
class _Action:
    scope: Scope
    call: Call
    resumed: bool
    latency_ms: int = 0
    """Of a read. A write's is on the ledger's events."""

    async def take(self) -> Result | Item:
        scope, call = self.scope, self.call
        if call.tool == READ_RESULT["name"]:
            return await reads.page(scope, call)
        outcome = call.accepted or await (self._write() if call.writes else self._read())
        if isinstance(outcome, Result) and outcome.status == "pending":
            await scope.database.write(calls.accept, scope.key, call, outcome)
            outcome = await callbacks.completion(scope, call, outcome)
        if not isinstance(outcome, Result) or outcome.cached:
            return outcome
        if outcome.needs_person and not self.resumed:
            return handover(scope.key, call.step, f"The tool {call.tool} needs a person: {outcome.message}")
        return results.shaped(scope.version.tools[call.tool], outcome)

    async def _read(self) -> Result | Item:
        scope, call = self.scope, self.call
        bound = scope.tool(call.tool)
        if bound is None:
            return await self._gone()
        if (verdict := await scope.verdict(call)).action == "deny":
            return _not_run(verdict)
        if earlier := await reads.cached(scope, call):
            return earlier
        stopwatch = Stopwatch()
        settlement = await bound.read(call.arguments, scope.context(call))
        if settlement.outcome in ("unsent", "unknown"):
            return await self._failed(settlement.result.message or "", stopwatch.ms, settlement.retry_after)
        self.latency_ms = stopwatch.ms
        return settlement.result

    async def _write(self) -> Result | Item:
        scope, call = self.scope, self.call
        decisions = await scope.database.read(items.decisions_in_step, scope.key, call.step)
        approval = decisions.get(call.approval_id(scope.key))
        if approval and approval.outcome != "approved":
            return _declined(approval)
        unasked = approval is None and call.verdict.action != "ask"
        if (
            unasked
            and call.position
            and (earlier := await scope.database.read(calls.failed_write_before, scope.key, call))
        ):
            message = f"It came after {earlier} in the same reply, which did not go through."
            return Result(status="not_run", code="skipped", message=message, suggestion="Plan again.")
        edited = approval is not None and approval.arguments is not None
        if approval and approval.arguments is not None:
            call = call.model_copy(update={"arguments": approval.arguments})
        approvers = (approval.by,) if approval and approval.by else ()
        try:
            outcome = await Write(scope, call, approvers, decisions, self.resumed).carry_out(
                lambda: self._clearance(call, approval)
            )
        except Barred as barred:
            return barred.instead
        except Unsent as error:
            return await self._failed(str(error), 0, error.retry_after)
        if edited and isinstance(outcome, Result):
            told = f"The approver changed the arguments to {as_text(call.arguments)}. {outcome.message or ''}"
            return outcome.model_copy(update={"message": told.strip()})
        return outcome

    async def _clearance(self, call: Call, approval: Decision | None) -> BoundTool:
        """The tool, if the write may be sent now by the task's own policy and by today's. Else raises `Barred`."""
        scope = self.scope
        bound = scope.tool(call.tool)
        if bound is None:
            raise Barred(await self._gone())
        verdict = await scope.verdict(call)
        if verdict.action in ("shadow", "deny"):
            raise Barred(_not_run(verdict))
        if verdict.action == "ask" and approval is None:
            raise Barred(await approval_for(scope, call, verdict))
        if change := _changed_by_today(bound, call):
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
        final = bound.final_arguments(call.arguments)
    except InvalidInput as error:
        return str(error)
    return None if final == call.arguments else f"it would run with {cut(as_text(final), 500)}"


def _not_run(verdict: Verdict) -> Result:
    return Result(status="not_run", code=verdict.action, message=f"Not run: {verdict.rule}.")


def _declined(decision: Decision) -> Result:
    if decision.outcome == "expired":
        return Result(status="not_run", code="expired", message="Nobody approved this call before the request expired.")
    return Result(
        status="not_run",
        code="rejected",
        message="A person rejected this call" + (f": {decision.note}" if decision.note else "."),
        suggestion="Do not ask for the same call again.",
    )
