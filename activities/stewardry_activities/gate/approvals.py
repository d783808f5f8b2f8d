"""Requests for approval, and the review of an approver's edit or of a grant."""

from dataclasses import replace

from stewardry.config.policy import ImpactTool
from stewardry.config.validation import key_path, suggest
from stewardry.errors import InvalidInput, Refused
from stewardry.items import Approval
from stewardry.records import coercion, schemas
from stewardry.records.argument_defaults import defaults_for, with_defaults
from stewardry.records.ballots import Ballot, Demand, Needs
from stewardry.records.calls import Call, Verdict
from stewardry.records.values import Json, JsonObject, as_text, cut
from stewardry.store import calls, tasks
from stewardry.temporal.protocol import GrantRequest, Reviewed, ReviewRequest
from stewardry_activities.builtin_tools.catalogue import builtin_tools
from stewardry_activities.crash_guard import CrashGuard
from stewardry_activities.gate import inputs
from stewardry_activities.gate.given_text import origins_of
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import voting
from stewardry_policies.tool_policy import PLACEHOLDER

_MAX_IMPACT = 2000


async def approval_for(ctx: TaskContext, call: Call, verdict: Verdict, approval_id: str) -> Approval:
    """Build the approval that a verdict asks for, with its impact and an empty ballot."""
    impact, terms = await _impact(ctx, call), verdict.terms or ctx.version.tools[call.tool].approval
    approval = Approval(
        id=approval_id,
        step=call.step,
        position=call.position,
        tool=call.tool,
        arguments=call.arguments,
        defaults=defaults_for(tool, call.arguments) if (tool := ctx.version.tools.get(call.tool)) else {},
        origins=tuple(await origins_of(ctx, call)),
        reason=call.reason,
        impact=impact and cut(impact, _MAX_IMPACT),
        rule=verdict.rule,
        terms=terms,
        undoes=call.undoes,
    )
    needs = verdict.needs or Needs(demands=(Demand.of(terms),))
    return voting.with_ballot(approval, Ballot(needs=needs, user=voting.names_of(ctx.user)))


async def _impact(ctx: TaskContext, call: Call) -> str | None:
    """Describe a call's impact for its approver, from the tool's template or by a read.

    An impact that cannot be read is said to be so. The person can still decide.
    """
    tool = ctx.version.tools.get(call.tool)
    if tool is None:
        return None
    impact, arguments = tool.impact, with_defaults(tool, call.arguments)
    if not isinstance(impact, ImpactTool):
        return impact and PLACEHOLDER.sub(lambda name: as_text(arguments.get(name[1], name[0])), impact)
    context = ctx.context(call)
    context = replace(context, idempotency_key=f"{context.idempotency_key}-impact")  # The write's own stays unused.
    async with CrashGuard.of(ctx, call, tried_before=False) as guard:
        result = (await ctx.side_read(impact.tool, arguments, context, guard.around)).result
    return as_text(result.data) if result.status == "ok" else f"Not known: {impact.tool} failed: {result.message}"


async def review(runtime: Runtime, request: ReviewRequest) -> Reviewed:
    """The `review` activity: validate and gate an approver's edit, like the model's own call."""
    loaded = await runtime.database.read(calls.load, request.task, request.step, request.position)
    if loaded is None:
        return Reviewed(refusal="the call is not in the journal")
    ctx, call = await TaskContext.of(runtime, loaded.task), loaded.call
    if call.undoes and request.arguments != call.arguments:
        return Reviewed(refusal="a compensation that is changed would not undo its write, so approve or reject it")
    try:
        arguments = await accepted_edit(ctx, call, request.arguments)
        if tool := ctx.version.tools.get(call.tool):
            shown = voting.standing(call.approval_id(ctx.key), call.arguments, loaded.decisions, loaded.asked)
            _ensure_none_reset(shown.arguments, defaults_for(tool, request.arguments))
    except InvalidInput as error:
        return Reviewed(refusal=str(error))
    verdict = await ctx.database.read(inputs.judge, ctx, call, arguments)
    if verdict.action in ("deny", "handover"):
        return Reviewed(refusal=verdict.rule)
    if not verdict.asks:
        return Reviewed(arguments=arguments)
    approval_id = voting.next_id(request.approval or call.approval_id(ctx.key), arguments)
    edited = call.model_copy(update={"arguments": arguments})
    return Reviewed(arguments=arguments, approval=await approval_for(ctx, edited, verdict, approval_id))


async def accepted_edit(ctx: TaskContext, call: Call, edit: JsonObject) -> JsonObject:
    """Return the final arguments of an edit. Raises `InvalidInput`."""
    if builtin := builtin_tools(ctx).get(call.tool):
        return builtin.accept(edit)
    runner = ctx.tool(call.tool)
    if runner is None:
        await ctx.retry_if_worker_is_stale(call.tool)
        raise InvalidInput(f"the agent no longer has the tool {call.tool}")
    # A misspelt key would be dropped by the tool, which would then run the very value that the edit was to replace.
    schema = runner.listed.parameters
    meant = coercion.coerce(edit, schema, long_numbers=runner.listed.long_numbers)
    schemas.refuse_unknown_keys(schema, meant, unless_in=call.arguments)
    return runner.accept({name: value for name, value in call.arguments.items() if name in runner.tool.bind} | edit)


def _ensure_none_reset(shown: Json, defaults: Json, place: tuple[str, ...] = ()) -> None:
    """Raise `InvalidInput` if a default would replace a different value that the approver was shown.

    An edit that leaves a value out must not thereby run with another, which its approver has never seen.
    """
    if isinstance(shown, dict) and isinstance(defaults, dict):
        for name in [name for name in shown if name in defaults]:
            _ensure_none_reset(shown[name], defaults[name], (*place, name))
    elif defaults is not None and defaults != shown and not isinstance(defaults, dict | list):
        was, default = cut(as_text(shown), 200), cut(as_text(defaults), 200)
        raise InvalidInput(
            f"{key_path(place)} was {was}, and if left out would be {default}; give the one that you mean"
        )


async def review_grant(runtime: Runtime, request: GrantRequest) -> Reviewed:
    """The `grant` activity: refuse a grant unless its tool can be granted, and by this person.

    A grant takes the roles that approving a call to the tool would.
    """
    task, grant = await runtime.database.read(tasks.row, request.task), request.grant
    version = await runtime.pinned(task.version) if task.version else (await runtime.deployed_for(task)).version
    grantable = [name for name, tool in version.tools.items() if tool.withheld or tool.phases is not None]
    if grant.tool not in grantable:
        others = f"those that can be are {cut(', '.join(grantable), 500)}" if grantable else "this agent withholds none"
        remedy = suggest(grant.tool, grantable) or f"{others}. A tool needs a risk and withheld: true"
        return Reviewed(refusal=f"{grant.tool} is not a tool that can be granted; {remedy}")
    ballot = voting.ballot_for(version.tools[grant.tool].approval, task.user)
    try:
        voting.ensure_entitled(ballot, voting.vote_of(ballot, grant.by, grant.roles), f"grant {grant.tool}")
    except Refused as refusal:
        return Reviewed(refusal=str(refusal))
    return Reviewed()
