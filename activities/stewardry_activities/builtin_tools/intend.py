"""`intend`: declares calls while the task is clean. The gate holds later calls against its result."""

from contextlib import suppress

from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records import coercion, schemas
from stewardry.records.calls import Call, Result, Verdict
from stewardry.records.sealed_text import handles_in
from stewardry.records.values import JsonObject, cut
from stewardry.records.versions import Tool
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool, OnlyReads, taking
from stewardry_activities.prompt.offers import Offer, alias, offers
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate import access
from stewardry_policies.gate.inputs import deny
from stewardry_policies.gate.untrusted_text import INTEND as NAME

DESCRIPTION = (
    "Declare calls that you expect to make, before you read any untrusted or sealed text. Give every argument but the "
    "free ones. Nothing runs. Each can then be made once, exactly as declared, without the approval that such text "
    "brings on. So look up ids, addresses and amounts first. Afterwards nothing can be declared."
)
_NOT_YET_WRITTEN = "To be written."


async def _judge(sql: Session, ctx: TaskContext, call: Call) -> Verdict:
    if taint := ctx.taint_before(call.step):
        rule = f"the task has read untrusted text ({taint}), and so can declare nothing"
        return deny(NAME, rule, "Make the call itself. A person will be asked.")
    return Verdict(action="allow", checks=(NAME,), rule="the task is clean")


async def _run(ctx: TaskContext, call: Call) -> Result:
    possible = {name: offer for name, offer in offers(ctx.version).items() if offer.tool.intent}
    declared = []
    for number, intent in enumerate(call.arguments["calls"]):
        try:
            if (offer := possible.get(alias(intent["tool"]))) is None:
                remedy = suggest(intent["tool"], possible) or f"those that can are {cut(', '.join(possible), 500)}"
                raise InvalidInput(f"{cut(intent['tool'], 100)} cannot be intended; {remedy}")
            declared.append({"tool": offer.tool.name, "arguments": _fixed(ctx, offer, intent.get("arguments", {}))})
        except InvalidInput as error:
            raise InvalidInput(f"Nothing is declared. In calls[{number}], {error}") from None
    return Result(status="ok", data=declared, message="These are declared, and none has run.")


def _fixed(ctx: TaskContext, offer: Offer, written: JsonObject) -> JsonObject:
    """The arguments that decide a call, as the gate will see them when it is made. Raises `InvalidInput`."""
    tool = offer.tool
    others = [*tool.hidden, *(tool.intent.free if tool.intent else ())]
    fixed = {name: value for name, value in offer.split(written)[0].items() if name not in others}
    if handles_in(fixed):
        raise InvalidInput("a handle stands for untrusted text, and so can go only in a free argument")
    final = coercion.coerce(fixed, schema := schemas.without(tool.parameters, others))
    with suppress(InvalidInput, Unevaluable):
        final = _as_its_tool_takes_them(ctx, tool, fixed)
        return {name: value for name, value in final.items() if name not in others}
    schemas.validate(schema, final)
    schemas.refuse_unknown_keys(schema, final, unless_in={})
    return dict(schemas.plain(final))


def _as_its_tool_takes_them(ctx: TaskContext, tool: Tool, fixed: JsonObject) -> JsonObject:
    """A tool may tidy its arguments, such as a date, but only a whole call's. So the free ones get a stand-in."""
    if (runner := ctx.deployed.bind(tool)) is None:
        raise InvalidInput(f"the agent no longer has {tool.name}")
    free = [name for name in tool.parameters.get("required", []) if tool.intent and name in tool.intent.free]
    bound = access.bound_arguments(tool, ctx.rule_variables({}))
    return runner.accept(fixed | dict.fromkeys(free, _NOT_YET_WRITTEN) | bound)


_CALL = taking("tool", tool={"type": "string", "maxLength": 200}, arguments={"type": "object"})
INTEND = BuiltinTool(
    name=NAME,
    parameters=taking("calls", calls={"type": "array", "items": _CALL, "minItems": 1, "maxItems": 64}),
    exists=lambda ctx: ctx.version.has_intents,
    describe=lambda ctx, shape: DESCRIPTION,
    judge=_judge,
    run=OnlyReads(_run),
    in_gateways=True,
)
