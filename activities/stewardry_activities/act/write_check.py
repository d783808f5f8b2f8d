"""`recovery: {check: …}`: asking a read tool whether a write in doubt has landed."""

import asyncio
from collections.abc import Sequence

from stewardry.records.argument_defaults import with_defaults
from stewardry.records.attachments import named_in
from stewardry.records.calls import Attempt, Settlement
from stewardry.records.events import WriteChecked
from stewardry.records.values import as_text, cut
from stewardry.records.versions import Tool
from stewardry.store import events, knowledge
from stewardry.store.session import Session
from stewardry_activities.act import results
from stewardry_activities.act.execution import Execution
from stewardry_activities.retries import Stopwatch, backoff
from stewardry_activities.tools.runner import success
from stewardry_policies import recovery


async def run(
    execution: Execution, tool: Tool, check: str, attempts: Sequence[Attempt]
) -> recovery.Send | recovery.Ask | recovery.Done:
    ctx, call, stopwatch = execution.ctx, execution.call, Stopwatch()
    answer = (settlement := await _ask(execution, tool, check)).result
    fields = answer.data if isinstance(answer.data, dict) else {"landed": answer.data}
    landed = fields.get("landed") if answer.status == "ok" and isinstance(fields.get("landed"), bool) else None
    detail = answer.message or cut(as_text(answer.data), 500)
    place = {"step": call.step, "position": call.position, "tool": call.tool, "attempt": attempts[-1].number}
    event = WriteChecked(**place, latency_ms=stopwatch.ms, check=check, landed=landed, detail=detail)

    async def record(sql: Session) -> None:
        await ctx.attempt.journal.verify(sql, ctx.key)  # A restore may have taken the write that this is about.
        await events.append(sql, ctx.key, [event])

    await ctx.database.write(record)
    if landed is None:
        reason = f"The write's outcome is unknown, and its check {check} gave no yes or no: {detail}"
        return recovery.Ask(reason, obstacle=settlement)
    if landed and ctx.untrusted(check):  # What it found becomes the write's result.
        await ctx.database.write(knowledge.taint, ctx.key, check, call.step)
    if landed and ctx.private(check):
        await ctx.database.write(knowledge.note_private, ctx.root, ctx.key, check, call.step)
    if checker := ctx.version.tools.get(check):
        fields = results.kept_of(checker, fields)
    files, message = (
        named_in(as_text(fields.get("result")), answer.attachments),
        f"{check} confirmed that this call landed.",
    )
    parts = {"message": message, "attachments": files, "to_seal": bool(ctx.sealed(check))}
    found = success(fields.get("result")).model_copy(update=parts)
    if landed:  # The tool works, though its answer was lost, so other tasks need not wait for it.
        await execution.report(Settlement(outcome="landed", result=found))
    return recovery.after_check(tool, attempts, found if landed else None)


async def _ask(execution: Execution, tool: Tool, check: str) -> Settlement:
    """How the check ended, in up to three tries; or in one, in an outage."""
    ctx, context = execution.ctx, execution.tool_context
    keys = dict.fromkeys(["idempotency_key", tool.key_argument or "idempotency_key"], context.idempotency_key)
    arguments = keys | with_defaults(tool, execution.call.arguments)
    for failures in range(1, 1 if ctx.attempt.retry else 3):
        settlement = await ctx.side_read(check, arguments, context, execution.guard.around)
        if settlement.outcome not in ("unsent", "unknown"):
            return settlement
        await asyncio.sleep(backoff(failures))
    return await ctx.side_read(check, arguments, context, execution.guard.around)
