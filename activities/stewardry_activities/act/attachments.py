"""Storing the files of a tool's result, so that the journal and the ledger hold only references to them."""

import base64
from uuid import UUID

from stewardry import media
from stewardry.records.attachments import Attachment, named_in
from stewardry.records.calls import Call, Result, Settlement
from stewardry.records.large_values import off_loop, text_of
from stewardry.records.values import picked
from stewardry.records.versions import Tool
from stewardry.store import attachments, tasks
from stewardry.store.session import Session
from stewardry_activities.runtime.task_context import TaskContext


async def stored(ctx: TaskContext, call: Call, result: Result) -> Result:
    """Store the files that a result still has the contents of, and return it with references. It is safe to repeat.

    A file that `pick` leaves out is never stored, so the model cannot open it by its id either.
    """
    if not any(attachment.base64 for attachment in result.attachments):
        return result
    kept, lost = [], []
    for attachment in await off_loop(_picked, ctx.version.tools.get(call.tool), result):
        file = await media.examine(await off_loop(base64.b64decode, attachment.base64), attachment.name)
        if added := await ctx.database.write(_add, ctx.key, file):
            kept.append(added)
        else:
            lost.append(attachment.id)
    message = result.message
    if lost:
        message = f"{message or ''} Not kept, since {attachments.TASK_LIMIT}: {', '.join(lost)}.".strip()
    return result.model_copy(update={"attachments": tuple(kept), "message": message})


async def stored_in(ctx: TaskContext, call: Call, settlement: Settlement) -> Settlement:
    """As `stored`, for the result of an attempt."""
    return settlement.model_copy(update={"result": await stored(ctx, call, settlement.result)})


def without_contents(settlement: Settlement) -> Settlement:
    references = tuple(attachment.reference for attachment in settlement.result.attachments)
    return settlement.model_copy(update={"result": settlement.result.model_copy(update={"attachments": references})})


def _picked(tool: Tool | None, result: Result) -> tuple[Attachment, ...]:
    if tool is None or not tool.pick or result.cached:
        return result.attachments
    return named_in(text_of(picked(result.data, [path.split(".") for path in tool.pick])), result.attachments)


async def _add(sql: Session, task: UUID, file: media.Examined) -> Attachment | None:
    await tasks.lock(sql, task)
    return await attachments.add_from_tool(sql, task, file)
