"""`describe_tool`: gives the parts of a tool's definition that the prompt has shortened."""

import re

from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records import schemas
from stewardry.records.calls import Call, Result
from stewardry.records.values import JsonObject, cut
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool, taking
from stewardry_activities.prompt import short_schemas
from stewardry_activities.prompt.offers import alias, any_shortened, offers
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.prompt.transcript import SHOWN_TO_MODEL
from stewardry_activities.runtime.task_context import TaskContext


async def _run(sql: Session, ctx: TaskContext, call: Call) -> Result:
    name, available = alias(call.arguments["tool"]), [alias(tool.name) for tool in ctx.available]
    if name not in available:
        raise InvalidInput(f"you have no tool named {name}; {suggest(name, available) or 'name one that you have'}")
    offer = offers(ctx.version)[name]
    if fault := schemas.fault(offer.tool.parameters):
        return Result.unavailable(f"The tool is broken: {fault}")
    characters = min(SHOWN_TO_MODEL, Redactor(ctx).room)
    path, root = call.arguments.get("argument", ""), offer.whole_parameters
    schema = short_schemas.shortened(_part(root, path), root, characters // (4 if path else 6))
    about = {} if path else {"description": cut(offer.tool.description, characters // 3)}
    data = {**about, "schema": schema}
    return Result(status="ok", data=data, suggestion="For a part that is still shortened, give its path as argument.")


def _part(root: JsonObject, path: str) -> JsonObject:
    """Return the schema at a path such as `items[0].price`. Raises `InvalidInput`."""
    part, rest = root, re.sub(r"\[\d*\]", "", path)
    while rest:
        fields = short_schemas.fields_of(part, root)
        key, _, rest = (rest, "", "") if rest in fields else rest.partition(".")
        if key not in fields:
            remedy = suggest(key, fields) or f"the keys are {cut(', '.join(fields), 2000) or 'none'}"
            raise InvalidInput(f"{path} is not an argument, since there is no {key}; {remedy}")
        first, *others = fields[key]
        part = first if isinstance(first, dict) and not others else {"anyOf": fields[key]}
    return part


DESCRIBE_TOOL = BuiltinTool(
    name="describe_tool",
    parameters=taking(
        "tool",
        tool={"type": "string"},
        argument={"type": "string", "maxLength": 500, "description": "A path such as items.price. Omit it for all."},
    ),
    exists=lambda ctx: any_shortened(ctx.version),
    describe=lambda ctx, shape: (
        "Read more of a tool that is marked as shortened, before you use an argument whose form you are not shown."
        if shape.shortened
        else None
    ),
    run=_run,
    in_order=False,
)
