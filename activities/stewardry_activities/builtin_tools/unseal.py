"""`unseal`: shows the model what handles stand for, and so taints the task."""

from stewardry.errors import InvalidInput
from stewardry.records.attachments import ID, MAX_AT_ONCE
from stewardry.records.calls import Call, Result
from stewardry.records.sealed_text import handles_in
from stewardry.records.values import as_text, cut
from stewardry.records.versions import AgentVersion
from stewardry.store import attachments, sealed_texts
from stewardry_activities.builtin_tools.tool import BuiltinTool, OnlyReads, taking
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies.gate.untrusted_text import UNSEAL as NAME


def description(version: AgentVersion) -> str:
    uses = ["into what you tell the user"] * (not version.gateway) + ["into a free argument"] * version.has_intents
    passing = f" Copy a handle {' or '.join(uses)}, and the real text is put in its place." if uses else ""
    spared = ", unless you have intended it first" * version.has_intents
    return (
        f"Read the text behind handles, which look like [sealed_…]. Outsiders wrote it.{passing} Unseal only what "
        f"you must read: from then on a person must approve each call that changes or sends anything{spared}."
    )


async def _run(ctx: TaskContext, call: Call) -> Result:
    written = {text: handles_in(text) for text in call.arguments["handles"]}
    texts = await ctx.database.read(sealed_texts.some, ctx.root, handles_in(call.arguments))
    for text, handles in written.items():
        if not handles or not texts.keys() >= set(handles):
            raise InvalidInput(f"{cut(text, 100)} is not a handle that you were given; copy one exactly")
    data = {handle: texts[handle].value for handles in written.values() for handle in handles}
    files = {
        file.id: file
        for text in texts.values()
        if ID.search(as_text(text.value))
        for file in await ctx.database.change(attachments.pass_on, text.task, ctx.key, as_text(text.value))
    }
    return Result(status="ok", data=data, untrusted=True, attachments=tuple(files.values())[:MAX_AT_ONCE])


UNSEAL = BuiltinTool(
    name=NAME,
    parameters=taking(
        "handles",
        handles={"type": "array", "items": {"type": "string", "maxLength": 200}, "minItems": 1, "maxItems": 200},
    ),
    exists=lambda ctx: ctx.may_have_handles,
    describe=lambda ctx, shape: description(ctx.version) if ctx.seals or shape.handles else None,
    run=OnlyReads(_run),
    in_order=False,
    in_gateways=True,
)
