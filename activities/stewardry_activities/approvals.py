"""Requests for approval, and the review of an approver's edit."""

import re

from stewardry.agents import ImpactTool
from stewardry.calls import Call, Verdict
from stewardry.errors import InvalidInput
from stewardry.items import Approval
from stewardry.protocol import Reviewed, ReviewRequest
from stewardry.store import tasks
from stewardry.values import as_text, cut
from stewardry_activities.case import Case
from stewardry_activities.runtime import Runtime

_MAX_IMPACT = 2000


async def approval_for(case: Case, call: Call, verdict: Verdict) -> Approval:
    impact = await _impact(case, call)
    return Approval(
        id=call.approval_id(case.key),
        step=call.step,
        position=call.position,
        tool=call.tool,
        arguments=call.arguments,
        reason=call.reason,
        impact=impact and cut(impact, _MAX_IMPACT),
        rule=verdict.rule,
        terms=case.version.tools[call.tool].approval,
    )


async def _impact(case: Case, call: Call) -> str | None:
    """An impact that cannot be read is said to be so. The person can still decide."""
    impact = case.version.tools[call.tool].impact
    if not isinstance(impact, ImpactTool):
        return impact and re.sub(r"\{(\w+)\}", lambda name: as_text(call.arguments.get(name[1], name[0])), impact)
    reader = case.tool(impact.tool)
    if reader is None:
        return f"Not known: the tool {impact.tool} is gone."
    result = (await reader.read(reader.relevant(call.arguments), case.context(call))).result
    return as_text(result.data) if result.status == "ok" else f"Not known: {impact.tool} failed: {result.message}"


async def review(runtime: Runtime, request: ReviewRequest) -> Reviewed:
    case = await Case.of(runtime, await runtime.database.read(tasks.facts, request.task))
    bound = case.tool(request.tool)
    if bound is None:
        return Reviewed(refusal=f"the agent no longer has the tool {request.tool}")
    try:
        return Reviewed(arguments=bound.final_arguments(request.arguments))
    except InvalidInput as error:
        return Reviewed(refusal=str(error))
