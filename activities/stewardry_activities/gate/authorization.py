"""Whether a call may run at this moment: by the gate, by the votes that it has, and by its precheck."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from stewardry.config.policy import Precheck
from stewardry.items import Approval, Decision, Handover, Item, item_id
from stewardry.records.ballots import Ballot, Needs
from stewardry.records.calls import Basis, Call, Result, Verdict
from stewardry.records.events import Prechecked
from stewardry.store import calls, events
from stewardry.store.database import Session
from stewardry_activities.attempt import Stopwatch
from stewardry_activities.gate import inputs, signatures
from stewardry_activities.gate.approvals import approval_for
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.source import Unsent
from stewardry_policies import voting
from stewardry_policies.cel import expressions
from stewardry_policies.cel.expressions import Unevaluable


class Barred(Exception):
    """The call may not run as things stand."""

    def __init__(self, instead: Result | Item) -> None:
        self.instead = instead


class Authorization:
    def __init__(
        self, ctx: TaskContext, planned: Call, decisions: Mapping[str, Decision], asked: Collection[str]
    ) -> None:
        self._ctx, self._planned, self.decisions = ctx, planned, decisions
        self.standing = voting.standing(planned.approval_id(ctx.key), planned.arguments, decisions, asked)
        self.call = planned.model_copy(update={"arguments": self.standing.arguments})
        """With the arguments that are to run."""
        self.edited = self.call.arguments != planned.arguments

    async def ensure_not_declined(self) -> None:
        """Raises `Barred` if people have said no, or have yet to answer."""
        standing = await signatures.with_signed_votes(self._ctx, self._planned, self.standing, list(self.decisions))
        self.standing = standing
        if standing.open:
            verdict = await self._ctx.database.read(self._verdict)
            raise Barred(await self._approval(verdict, standing.id))
        if self.edited and standing.ballot and not standing.ballot.votes:
            raise Barred(Result(status="not_run", code="deny", message="Not run: its edit was not signed."))
        if standing.decision and standing.decision.outcome != "approved":
            raise Barred(_declined(standing.decision))

    async def ensure_allowed(self, basis: Basis = "first") -> None:
        """Raises `Barred` unless the gate, and the votes that it asks for, let the call run."""
        ctx, call, standing = self._ctx, self.call, self.standing
        verdict = await ctx.database.read(self._verdict, basis)
        if verdict != self._planned.verdict:
            await ctx.database.write(calls.rejudge, ctx.key, self._planned, verdict)
            self._planned = self._planned.model_copy(update={"verdict": verdict})
        if self._lets_run(verdict):
            return
        if verdict.asks:
            name = voting.next_id(standing.id, call.arguments) if standing.decision else standing.id
            raise Barred(await self._approval(verdict, name))
        name = item_id(ctx.key, "rule", call.step, call.position)
        if verdict.action == "handover" and name not in self.decisions:
            reason = f"A rule hands the task over, and its call to {call.tool} is not run: {verdict.rule}"
            raise Barred(Handover(id=name, step=call.step, reason=reason))
        said = f"Not run: {verdict.rule}."
        raise Barred(
            Result(
                status="not_run",
                code="no_plan" if verdict.checks == ("strategy",) else verdict.action,
                message=said,
                suggestion=verdict.hint,
            )
        )

    async def _approval(self, verdict: Verdict, name: str) -> Approval:
        """An edited call that is asked for afresh must not read as the model's own."""
        approval = await approval_for(self._ctx, self.call, verdict, name)
        return approval.model_copy(update={"edit": self.standing.edit})

    async def still_allowed(self, basis: Basis, sql: Session) -> bool:
        return self._lets_run(await self._verdict(sql, basis))

    async def _verdict(self, sql: Session, basis: Basis = "first") -> Verdict:
        return await inputs.verdict(sql, self._ctx, self._planned, self.call.arguments, same=basis == "key")

    def _lets_run(self, verdict: Verdict) -> bool:
        return self.standing.meets(verdict.needs or Needs()) if verdict.asks else verdict.action == "allow"

    @property
    def to_resend(self) -> Ballot:
        """Who may have the write sent again: those who approved it or could have, or else the tool's approvers."""
        ballot = self.standing.ballot
        if ballot and ballot.needs.demands:
            return ballot.model_copy(update={"votes": ()})
        return voting.ballot_for(self._ctx.version.tools[self.call.tool].approval, self._ctx.user)

    async def precheck(self) -> None:
        """Raises `Barred` if the world is not as the write needs it, and `Unsent` if that cannot be read just now."""
        done: list[Precheck] = []
        for _, version in inputs.policies(self._ctx, self.call.tool):
            if (precheck := version.tools[self.call.tool].precheck) and precheck not in done:
                await self._precheck(precheck)
                done.append(precheck)

    async def _precheck(self, precheck: Precheck) -> None:
        ctx, call, stopwatch = self._ctx, self.call, Stopwatch()
        held: bool | None
        try:
            held = await self._holds(precheck)
            detail = f"{precheck.holds} is {str(held).lower()}"
        except Unevaluable as error:
            held, detail = None, f"{precheck.holds} cannot be evaluated, since {error}"
        place = {"step": call.step, "position": call.position, "tool": call.tool}
        event = Prechecked(**place, latency_ms=stopwatch.ms, check=precheck.tool, held=bool(held), detail=detail)
        await ctx.database.write(events.append, ctx.key, [event])
        if not held:
            # An error's words may be an outsider's, so only the record has them.
            why = "it gave no usable result" if held is None else precheck.because or precheck.holds
            said = f"Not run: a fresh {precheck.tool} did not pass the precheck: {why}"
            raise Barred(Result(status="not_run", code="precheck", message=said, suggestion="Look again."))

    async def _holds(self, precheck: Precheck) -> bool:
        ctx, call = self._ctx, self.call
        args = expressions.arguments(ctx.version.tools[call.tool], call.arguments)
        variables = (await ctx.database.read(ctx.situation)).variables | {"args": args}
        shared = precheck.arguments is None
        arguments = call.arguments if shared else expressions.values(precheck.arguments or {}, variables)
        context = ctx.context(call)
        context = replace(context, idempotency_key=f"{context.idempotency_key}-precheck")
        read = await ctx.side_read(precheck.tool, arguments, context, shared=shared)
        if read.outcome in ("unsent", "unknown"):
            why = "" if ctx.untrusted(precheck.tool) else f": {read.result.message}"
            raise Unsent(f"its precheck {precheck.tool} failed{why}", read.retry_after)
        if read.result.status != "ok":
            raise Unevaluable(f"{precheck.tool} gave no result: {read.result.message}")
        return expressions.holds(precheck.holds, variables | {"result": read.result.data})


def _declined(decision: Decision) -> Result:
    if decision.outcome == "expired":
        return Result(status="not_run", code="expired", message="Nobody approved this call before the request expired.")
    return Result(
        status="not_run",
        code="rejected",
        message="A person rejected this call" + (f": {decision.note}" if decision.note else "."),
        suggestion="Do not ask for the same call again.",
    )
