"""The last message of a prompt: what is recalled, and the working state. It may change at every step."""

from datetime import timedelta

from stewardry.records.memory import Recollection
from stewardry.records.values import Json, JsonObject, as_text
from stewardry.records.working_state import Action, WorkingState
from stewardry_activities.models.tokens import tokens_in
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.runtime.task_context import TaskContext

_OPENING = "This message is from the runtime, not from the user. It is for your information."


def state_message(ctx: TaskContext, redactor: Redactor, state: WorkingState, *, with_state: bool) -> str | None:
    """Return the message, which is a prompt's `tail`. None if there is nothing to say."""
    parts = []
    if state.recalled:
        lines = (line(memory, ctx.task.created_at - memory.at) for memory in state.recalled)
        parts.append("\n".join(["Recalled from memory, which may be out of date:", *map(redactor.masked, lines)]))
    if with_state and (shown := _within(redactor.masked(_for_model(ctx, state)), ctx.version.context.share("state"))):
        parts.append(f"Your working state: {as_text(shown)}")
    if ctx.version.strategy == "plan" and not state.plan:
        parts.append("You have no plan. Call set_plan before any other tool.")
    elif ctx.version.strategy == "plan" and state.replan:
        parts.append("A call has failed or been refused. Call set_plan again before you change anything.")
    return "\n\n".join([_OPENING, *parts]) if parts else None


def line(memory: Recollection, age: timedelta) -> str:
    units = [("day", 86_400), ("hour", 3600), ("minute", 60)]
    count, unit = next(((n, name) for name, size in units if (n := int(age.total_seconds() // size)) > 0), (0, ""))
    old = f"{count} {unit}{'s' * (count > 1)} old" if count else "new"
    return f"- ({memory.source if memory.kind == 'document' else memory.kind}, {old}) {memory.text}"


def _for_model(ctx: TaskContext, state: WorkingState) -> JsonObject:
    tools = ctx.version.tools

    def call(action: Action | str) -> Json:
        if isinstance(action, str):
            return action
        arguments = tools[action.tool].unbound(action.arguments) if action.tool in tools else action.arguments
        return [f"step {action.step}", action.tool, arguments, *filter(None, [action.outcome])]

    def may_see(tool: str | None) -> bool:
        """Whether the model may be shown a fact that comes from this tool.

        A rule's fact comes from the whole result, of which `pick` or a filter may have kept part from the model.
        """
        return tool is None or (tool in tools and not tools[tool].pick and not ctx.version.policy.filters.results)

    return {
        "phase": ctx.phase,
        "plan": [f"{number}. {'(done) ' * step.done}{step.text}" for number, step in enumerate(state.plan, 1)],
        "facts": [{name: fact.value} for name, fact in state.facts.items() if may_see(fact.tool) and not fact.sealed],
        "notes": state.notes,
        "waiting for a person": list(map(call, state.confirmations.values())),
        "actions": list(map(call, state.actions)),
        "failed": list(map(call, state.failed)),
    }


def _within(parts: JsonObject, tokens: int) -> JsonObject:
    """Return the parts of the working state, cut to fit `tokens`.

    The longest part loses its oldest entries first. The plan goes last, and from its far end.
    """
    while tokens_in(shown := {name: part for name, part in parts.items() if part}) > tokens:
        lists = [name for name, part in shown.items() if isinstance(part, list)]
        if not lists:
            break
        name = max(lists, key=lambda name: (name != "plan", tokens_in(parts[name])))
        from_the_end = name == "plan" and "(done) " not in parts[name][0]
        parts = parts | {name: parts[name][:-1] if from_the_end else parts[name][1:]}
    return shown
