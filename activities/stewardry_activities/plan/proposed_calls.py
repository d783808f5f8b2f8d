"""Reading a call that a model has proposed, be that the task's own or one that calls a gateway."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records import coercion
from stewardry.records.calls import MAX_ARGUMENTS, Call, Result, Verdict
from stewardry.records.values import JsonObject, as_text, cut
from stewardry_activities.prompt.offers import Offer, alias
from stewardry_activities.prompt.redaction import Redactor, checked_unquoted
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate import access

_LONGEST_REASON = 4000
"""Characters, with any sealed text that it quotes."""


def blank(step: int, position: int, call_id: str, name: str, offer: Offer | None) -> Call:
    """A call whose arguments have yet to be read."""
    return Call(
        step=step,
        position=position,
        id=call_id,
        tool=offer.tool.name if offer else cut(name, 200),
        arguments={},
        writes=offer is not None and offer.tool.writes,
        verdict=Verdict(action="allow", rule="a built-in tool"),
    )


def parse(text: str, *, exact: bool = False) -> JsonObject:
    try:
        arguments = coercion.parse(text.strip() or "{}", MAX_ARGUMENTS, exact=exact)
        if isinstance(arguments, str):  # Some models encode the object twice.
            arguments = coercion.parse(arguments, MAX_ARGUMENTS, exact=exact)
    except InvalidInput as error:
        raise InvalidInput(f"the arguments cannot be read, since {error}") from None
    if not isinstance(arguments, dict | None):
        raise InvalidInput(f"the arguments should be a JSON object, not {cut(text, 200)}")
    return arguments or {}


def with_arguments(call: Call, redactor: Redactor, written: JsonObject) -> Call:
    """The call with what the model wrote, and its masks' placeholders filled in. Raises `InvalidInput`."""
    restored = redactor.restored(written)
    unmasked = tuple(name for name, value in restored.items() if name not in written or value != written[name])
    return call.model_copy(update={"arguments": restored, "unmasked": unmasked})


def accepted(ctx: TaskContext, redactor: Redactor, call: Call, offer: Offer, said: str = "") -> Call:
    """The call with its final arguments and its reason, which by default is what was `said` beside it.

    Raises `InvalidInput`.
    """
    arguments, stated = offer.split(call.arguments)
    reason, own = stated or said or arguments.get("reason"), offer.tool.unbound(arguments)
    try:
        arguments |= access.bound_arguments(offer.tool, ctx.rule_variables({}))
    except Unevaluable as error:
        verdict = access.unbindable(offer.tool, error)
        result = Result(status="not_run", code="deny", message=f"Not run: {verdict.rule}.")
        return call.model_copy(update={"verdict": verdict, "result": result})
    # A tool that is gone is still gated as the task's version has it. `act` then hands it over.
    runner = ctx.deployed.bind(offer.tool)
    accept = runner.accept if runner else partial(coercion.coerce, schema=offer.tool.parameters)
    with_handles = own if redactor.handles_in(own) else {}
    if with_handles:
        unsealed = arguments | redactor.unsealed(own, as_arguments=True)
        # A sub-agent is a model too, so it gets the handles.
        final = accept(arguments) if offer.tool.subagent else checked_unquoted(accept, unsealed, arguments)
    else:
        final = accept(arguments)
    shown = for_user(redactor, cut(as_text(reason), 2000)) if reason else None
    changes = {"arguments": final, "with_handles": with_handles, "reason": shown and cut(shown, _LONGEST_REASON)}
    return call.model_copy(update=changes | {"unmasked": tuple(name for name in call.unmasked if name in own)})


def unknown(ctx: TaskContext, call: Call, built_in: Iterable[str] = ()) -> Call:
    """The call with the error for a tool that the agent does not have."""
    remedy = (
        suggest(call.tool, [*(alias(tool.name) for tool in ctx.available), *built_in], most=3)
        or "Use one of the tools that you were given."
    )
    message = f"This agent has no tool named {call.tool}."
    return denied(call, Result(status="error", code="unknown_tool", fault="model", message=message, suggestion=remedy))


def denied(call: Call, result: Result) -> Call:
    return call.model_copy(update={"verdict": Verdict(action="deny", rule=result.message or ""), "result": result})


def for_user(redactor: Redactor, text: str) -> str | None:
    """The text beside a reply's calls, or a call's reason, unless a filter keeps it back."""
    with suppress(InvalidInput):
        return redactor.outgoing(text) if text else None
    return None
