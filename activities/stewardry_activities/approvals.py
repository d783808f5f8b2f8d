"""Requests for approval, and the review of an approver's edit."""

from collections.abc import Set
from dataclasses import replace

from stewardry.agents import ImpactTool
from stewardry.calls import Call, Verdict
from stewardry.errors import InvalidInput
from stewardry.items import Approval
from stewardry.protocol import Reviewed, ReviewRequest
from stewardry.store import calls
from stewardry.validation import suggest
from stewardry.values import JsonObject, as_text, cut
from stewardry_activities.runtime import Runtime
from stewardry_activities.scope import Scope
from stewardry_policies.risk import PLACEHOLDER

_MAX_IMPACT = 2000


async def approval_for(scope: Scope, call: Call, verdict: Verdict) -> Approval:
    impact = await _impact(scope, call)
    return Approval(
        id=call.approval_id(scope.key),
        step=call.step,
        position=call.position,
        tool=call.tool,
        arguments=call.arguments,
        reason=call.reason,
        impact=impact and cut(impact, _MAX_IMPACT),
        rule=verdict.rule,
        terms=scope.version.tools[call.tool].approval,
    )


async def _impact(scope: Scope, call: Call) -> str | None:
    """An impact that cannot be read is said to be so. The person can still decide."""
    impact = scope.version.tools[call.tool].impact
    if not isinstance(impact, ImpactTool):
        return impact and PLACEHOLDER.sub(lambda name: as_text(call.arguments.get(name[1], name[0])), impact)
    reader = scope.tool(impact.tool)
    if reader is None:
        return f"Not known: the tool {impact.tool} is gone."
    context = scope.context(call)
    context = replace(context, idempotency_key=f"{context.idempotency_key}-impact")  # The write's own stays unused.
    result = (await reader.read(reader.relevant(call.arguments), context)).result
    return as_text(result.data) if result.status == "ok" else f"Not known: {impact.tool} failed: {result.message}"


async def review(runtime: Runtime, request: ReviewRequest) -> Reviewed:
    task, call = await runtime.database.read(calls.load, request.task, request.step, request.position)
    scope = await Scope.of(runtime, task)
    if call is None:
        return Reviewed(refusal="the call is not in the journal")
    bound = scope.tool(call.tool)
    if bound is None:
        await scope.leave_to_newer_worker(call.tool)
        return Reviewed(refusal=f"the agent no longer has the tool {call.tool}")
    try:
        _refuse_typos(bound.tool.parameters, request.arguments.keys() - call.arguments.keys())
        arguments = bound.accept(request.arguments)
    except InvalidInput as error:
        return Reviewed(refusal=str(error))
    verdict = await scope.verdict(call.model_copy(update={"arguments": arguments}))
    return Reviewed(refusal=verdict.rule) if verdict.action == "deny" else Reviewed(arguments=arguments)


def _refuse_typos(schema: JsonObject, added: Set[str]) -> None:
    """Most schemas let unknown keys through, and a misspelt edit would then run the very value it was to replace."""
    known = schema.get("properties", {})
    if known and not schema.get("additionalProperties") and (unknown := sorted(added - known.keys())):
        raise InvalidInput(f"{unknown[0]} is not an argument; {suggest(unknown[0], known) or 'remove it'}")
