"""`set_plan` and `update_state`: the model proposes changes to its working state, and the runtime checks them."""

from stewardry.errors import InvalidInput
from stewardry.records.calls import Call, Result, Verdict
from stewardry.records.events import Cited, StateUpdated
from stewardry.records.values import JsonObject, as_text
from stewardry.records.working_state import WorkingState
from stewardry.store import calls, events, steps
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool, taking
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies.gate import grounding
from stewardry_policies.gate.inputs import ask

_LINE = {"type": "string", "minLength": 1, "maxLength": 300}
_LINES = {"type": "array", "items": _LINE, "maxItems": 10}


async def _judge_plan(sql: Session, ctx: TaskContext, call: Call) -> Verdict:
    terms = ctx.version.plan_approval
    return ask("approve_plan", "each plan is approved first", terms) if terms else call.verdict


async def _set_plan(sql: Session, ctx: TaskContext, call: Call) -> Result:
    await events.append(sql, ctx.key, [StateUpdated(step=call.step, plan=call.arguments["steps"])])
    return Result(status="ok", message="The plan is stored. Tick its steps off with update_state.")


SET_PLAN = BuiltinTool(
    name="set_plan",
    parameters=taking("steps", steps=_LINES | {"minItems": 1, "maxItems": 30}),
    exists=lambda ctx: ctx.version.strategy == "plan",
    describe=lambda ctx, shape: "Store your plan, in place of any earlier one. A step that is done stays done.",
    judge=_judge_plan,
    run=_set_plan,
)


async def _update(sql: Session, ctx: TaskContext, call: Call) -> Result:
    """Check and store changes to the working state: all of them, or none."""
    state, changes = await steps.working(ctx.key).run(sql), call.arguments
    if beyond := [number for number in changes.get("done", []) if not 0 < number <= len(state.plan)]:
        raise InvalidInput(f"done has {beyond[0]}, and the plan has {len(state.plan)} steps, numbered from 1")
    facts = [await _cited(sql, ctx, state, fact) for fact in changes.get("facts", [])]
    await events.append(sql, ctx.key, [StateUpdated(step=call.step, **changes | {"facts": facts})])
    return Result(status="ok", message="Stored.")


async def _cited(sql: Session, ctx: TaskContext, state: WorkingState, fact: JsonObject) -> Cited:
    """Return a noted value with the event that it comes from. Raises `InvalidInput` if its source lacks it."""
    name, value, source = fact["name"], fact["value"], fact["source"]
    if name in state.facts and state.facts[name].by == "rule":
        raise InvalidInput(f"the fact {name} is the runtime's, and cannot be changed")
    redactor = Redactor(ctx)
    if source == "user":
        messages = await calls.said(sql, ctx.key, value if isinstance(value, str) else "", 200)
        sources = [(seq, redactor.filtered("input", text)) for seq, text in messages]
    elif found := await calls.result_event(sql, ctx.key, source):
        sources = [(found[0], redactor.filtered("results", [found[1].data, found[1].message]))]
    else:
        raise InvalidInput(
            f'the fact {name} cites {source}, which is neither "user" nor the id of a call with a result'
        )
    if (seq := next((seq for seq, data in sources if grounding.appears(value, data)), None)) is None:
        raise InvalidInput(
            f"the fact {name} is {as_text(value)}, which is not in its source; copy it, or make it a note"
        )
    return Cited(name=name, value=value, event=seq)


_FACT = taking(
    "name",
    "value",
    "source",
    name=_LINE | {"maxLength": 60},
    value={"anyOf": [_LINE, {"type": "number"}, {"type": "boolean"}]},
    source={"type": "string", "description": 'The id of the call whose result has the value, or "user".'},
)
UPDATE_STATE = BuiltinTool(
    name="update_state",
    parameters=taking(
        facts=_LINES | {"items": _FACT},
        notes=_LINES,
        failed=_LINES | {"description": "Approaches not to try again."},
        done=_LINES | {"items": {"type": "integer"}, "maxItems": 30, "description": "Numbers of the plan's steps."},
        forget=_LINES | {"description": "Names of facts, or notes."},
    ),
    exists=lambda ctx: ctx.version.context.state != "never",
    describe=lambda ctx, shape: (
        "Keep what you will need later in your working state, as older steps fade." if shape.with_state else None
    ),
    run=_update,
)
