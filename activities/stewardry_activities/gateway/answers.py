"""A result as a gateway's caller gets it. It goes to a model, so it is filtered and masked as for a prompt."""

from dataclasses import replace

from stewardry.items import Handover, item_id
from stewardry.records.calls import Result
from stewardry.records.gateway import MAX_RESULT_BYTES
from stewardry.records.large_values import off_loop, text_of
from stewardry.records.values import cut
from stewardry.store import events, gateway_calls, items, knowledge, tasks
from stewardry.store.session import Session
from stewardry.temporal.protocol import Wait
from stewardry_activities.prompt.large_results import stored_result
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.large_results import holding_turn

_PARTS = ("data", "message", "suggestion")


async def finish(ctx: TaskContext, call_id: str, step: int) -> Wait | None:
    """Let the caller have a call's result. Returns the handover of a filter that wants a person to look first."""
    if await ctx.database.change(gateway_calls.finish, ctx.key, call_id):
        return None
    redactor = Redactor(replace(ctx, task=ctx.task.model_copy(update={"step": step - 1})))
    async with holding_turn():
        result = await stored_result(ctx, call_id)
        assert result is not None
        answer = await off_loop(_shown, result, redactor, ctx.withholds_attachments)
    for reason in redactor.handovers:
        handover_id = item_id(ctx.key, "filter", step, reason)
        if not await ctx.database.read(items.decisions, ctx.key, [handover_id]):
            return Wait(item=Handover(id=handover_id, step=step, cause="filter", reason=reason))

    async def store(sql: Session) -> None:
        await tasks.lock(sql, ctx.key)
        await knowledge.save_placeholders(sql, ctx.key, redactor.meanings)
        await gateway_calls.finish(sql, ctx.key, call_id, answer)
        await events.append(sql, ctx.key, redactor.events)

    await ctx.database.write(store)
    return None


def _shown(result: Result, redactor: Redactor, without_files: bool) -> Result:
    parts = {part: redactor.filtered("results", getattr(result, part)) for part in _PARTS}
    if len((text := text_of(parts["data"])).encode()) > MAX_RESULT_BYTES:
        parts["data"] = cut(text, redactor.safe_cut(text, MAX_RESULT_BYTES // 4))
    files = () if without_files else tuple(part.attachment for part in redactor.files("results", result.attachments))
    masked = {part: redactor.masked(value) for part, value in parts.items()}
    return result.model_copy(update=masked | {"attachments": files, "links": ()})
