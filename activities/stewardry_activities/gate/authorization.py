"""Whether a call may run at this moment, by the gate and by the votes that it has."""

from stewardry.items import Approval, Decision, Handover, item_id
from stewardry.records.ballots import Ballot, Needs
from stewardry.records.calls import Basis, Result, Verdict
from stewardry.store import calls
from stewardry.store.calls import LoadedCall
from stewardry.store.session import Session
from stewardry_activities.gate import inputs, signatures
from stewardry_activities.gate.approvals import approval_for
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import voting
from stewardry_policies.voting import Standing


class Authorization:
    def __init__(self, ctx: TaskContext, loaded: LoadedCall, standing: Standing) -> None:
        self._ctx, self._planned, self._decisions = ctx, loaded.call, loaded.decisions
        self.standing = standing
        self.call = loaded.call.model_copy(update={"arguments": standing.arguments})
        """With the arguments that are to run."""
        self.edited = self.call.arguments != loaded.call.arguments

    @classmethod
    async def of(cls, ctx: TaskContext, loaded: LoadedCall) -> "Authorization":
        planned = loaded.call
        standing = voting.standing(planned.approval_id(ctx.key), planned.arguments, loaded.decisions, loaded.asked)
        return cls(ctx, loaded, await signatures.with_signed_votes(ctx, planned, standing, list(loaded.decisions)))

    async def people_object(self) -> Result | Approval | None:
        """The call's result if people have said no, or the approval that they have yet to answer."""
        standing = self.standing
        if standing.open:
            return await self._approval(await self._ctx.database.read(self._verdict), standing.id)
        if self.edited and standing.ballot and not standing.ballot.votes:
            return Result(status="not_run", code="deny", message="Not run: its edit was not signed.")
        if standing.decision and standing.decision.outcome != "approved":
            return _declined(standing.decision)
        return None

    async def gate_objects(self, basis: Basis = "first") -> Result | Approval | Handover | None:
        """Judge the call, and return what happens instead of it. None if it is allowed, or has the votes it needs."""
        ctx, call, standing = self._ctx, self.call, self.standing
        verdict = await ctx.database.read(self._verdict, basis)
        if verdict != self._planned.verdict:
            await ctx.database.write(calls.rejudge, ctx.key, self._planned, verdict)
            self._planned = self._planned.model_copy(update={"verdict": verdict})
        if self._lets_run(verdict):
            return None
        if verdict.asks:
            name = voting.next_id(standing.id, call.arguments) if standing.decision else standing.id
            return await self._approval(verdict, name)
        name = item_id(ctx.key, "rule", call.step, call.position)
        if verdict.action == "handover" and name not in self._decisions:
            reason = f"A rule hands the task over, and its call to {call.tool} is not run: {verdict.rule}"
            return Handover(id=name, step=call.step, cause="rule", reason=reason)
        code = "no_plan" if verdict.checks == ("strategy",) else verdict.action
        return Result(status="not_run", code=code, message=f"Not run: {verdict.rule}.", suggestion=verdict.hint)

    async def still_allowed(self, sql: Session, basis: Basis) -> bool:
        """Judge the call again, in the transaction that claims it."""
        return self._lets_run(await self._verdict(sql, basis))

    @property
    def to_resend(self) -> Ballot:
        """Who may have the write sent again: those who approved it or could have, or else the tool's approvers."""
        ballot = self.standing.ballot
        if ballot and ballot.needs.demands:
            return ballot.model_copy(update={"votes": ()})
        return voting.ballot_for(self._ctx.version.tools[self.call.tool].approval, self._ctx.user)

    async def _approval(self, verdict: Verdict, approval_id: str) -> Approval:
        """The request for approval. It shows any edit, so that an edited call does not read as the model's own."""
        approval = await approval_for(self._ctx, self.call, verdict, approval_id)
        return approval.model_copy(update={"edit": self.standing.edit})

    async def _verdict(self, sql: Session, basis: Basis = "first") -> Verdict:
        return await inputs.judge(sql, self._ctx, self._planned, self.call.arguments, resend=basis == "key")

    def _lets_run(self, verdict: Verdict) -> bool:
        return self.standing.meets(verdict.needs or Needs()) if verdict.asks else verdict.action == "allow"


def _declined(decision: Decision) -> Result:
    if decision.outcome == "expired":
        return Result(status="not_run", code="expired", message="Nobody approved this call before the request expired.")
    return Result(
        status="not_run",
        code="rejected",
        message="A person rejected this call" + (f": {decision.note}" if decision.note else "."),
        suggestion="Do not ask for the same call again.",
    )
