"""`open_attachment`: shows a picture or a PDF again, or some pages of a PDF that is too long to show whole."""

import asyncio
from io import BytesIO

from stewardry import media
from stewardry.errors import InvalidInput
from stewardry.records.attachments import Attachment
from stewardry.records.calls import Call, Result
from stewardry.store import attachments, steps, tasks
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool, OnlyReads, taking
from stewardry_activities.models.tokens import PAGE_TOKENS
from stewardry_activities.prompt import shown_files
from stewardry_activities.runtime.task_context import TaskContext


async def _run(ctx: TaskContext, call: Call) -> Result:
    if (file := await ctx.database.read(attachments.find, ctx.key, call.arguments["id"])) is None:
        raise InvalidInput("this task has no attachment with that id; copy one exactly")
    if file.kind is None or ctx.withholds_attachments:
        why = f"it {file.problem}" if file.problem else "this agent's policy keeps files from you"
        return Result(status="error", code="cannot_be_shown", message=f"It cannot be shown, since {why}.")
    room, first = await ctx.database.read(steps.file_tokens, ctx.key, call.step), int(call.arguments.get("page", 1))
    if first > (file.pages or 1):
        raise InvalidInput(f"its last page is {file.pages or 1}")
    # Fewer pages than might fit, so that the latest steps need not give way to them.
    last = min(first - 1 + max(room * 2 // 3 // PAGE_TOKENS, 1), file.pages or 1)
    shown = await _pages(ctx, file, first, last) if (first, last) != (1, file.pages or 1) else file
    if not shown_files.fits([shown], room):
        return Result(status="error", code="cannot_be_shown", message="Your prompt has no room for it.")
    data = {"attachment": shown.id} | ({"pages": f"{first} to {last} of {file.pages}"} if file.pages else {})
    more = (
        f"For more, call open_attachment with id {file.id} and page {last + 1}." if last < (file.pages or 1) else None
    )
    return Result(status="ok", data=data, suggestion=more, attachments=(shown,))


async def _pages(ctx: TaskContext, file: Attachment, first: int, last: int) -> Attachment:
    """Store some pages of a PDF as an attachment of their own, so that a stored prompt always has the same bytes."""
    whole = (await ctx.database.read(attachments.for_model, ctx.key, [file.id]))[file.id]
    part = await media.examine(await asyncio.to_thread(_cut, whole, first, last), f"pages {first} to {last}.pdf")

    async def store(sql: Session) -> Attachment | None:
        await tasks.lock(sql, ctx.key)
        return await attachments.add_from_tool(sql, ctx.key, part)

    if part.attachment.kind is None or not (stored := await ctx.database.write(store)):
        raise InvalidInput(f"those pages cannot be kept: {part.attachment.problem or attachments.TASK_LIMIT}")
    return stored


def _cut(pdf: bytes, first: int, last: int) -> bytes:
    from pypdf import PdfWriter

    try:
        (writer := PdfWriter()).append(BytesIO(pdf), pages=(first - 1, last), import_outline=False)
        writer.write(pages := BytesIO())
    except Exception:  # It raises all kinds for bad input.
        raise InvalidInput("those pages are damaged") from None
    return pages.getvalue()


OPEN_ATTACHMENT = BuiltinTool(
    name="open_attachment",
    parameters=taking("id", id={"type": "string", "maxLength": 100}, page={"type": "integer", "minimum": 1}),
    describe=lambda ctx, shape: (
        "Look at a picture or a PDF by its attachment id. Each stays in view for only a few steps, so note what you "
        "need. Of a long PDF you get a few pages, starting at page."
        if shape.files
        else None
    ),
    run=OnlyReads(_run),
    in_order=False,
)
