"""Gathering from the journal what the gate needs to know of a call. Only what some check will look at is read."""

from collections.abc import Collection
from dataclasses import replace

from stewardry.items import Handover, item_id
from stewardry.records.calls import Call, EarlierWrite, Verdict, idempotency_key
from stewardry.records.defaults import with_defaults
from stewardry.records.values import JsonObject
from stewardry.records.versions import AgentVersion
from stewardry.store import calls, earlier_writes, items, restores, steps
from stewardry.store.database import Session
from stewardry_activities.builtin_tools import catalogue
from stewardry_activities.gate import undo_approval
from stewardry_activities.plan import suspended_calls
from stewardry_activities.runtime.task_context import PolicyLevel, TaskContext
from stewardry_policies import gate
from stewardry_policies.gate import grounding, rules
from stewardry_policies.gate.earlier_writes import buckets, counted_as_repeats, looks_back
from stewardry_policies.gate.inputs import GateInputs


def policies(ctx: TaskContext, name: str) -> list[tuple[PolicyLevel, AgentVersion]]:
    """Those of the task and of the tasks that bind it: as pinned, and as of today if the tool acts on the world."""
    found = []
    for level in (level for level in reversed(ctx.levels) if level.binds):
        pinned, current = level.version.tools[name], level.today.tools.get(name) if level.today else None
        found.append((level, level.version))
        acts = current and any(tool.acts for tool in (pinned, current))
        if level.today and acts and level.today.id != (level.above or ctx.task).version:
            found.append((level, level.today))
    return found


def depends_on_other_tasks(ctx: TaskContext, call: Call) -> bool:
    """Sub-tasks run side by side, and one may repeat another's write."""
    tools = [version.tools[call.tool] for _, version in policies(ctx, call.tool)]
    return bool(call.undoes or ctx.ancestors) or any(map(looks_back, tools))


def depends_on_earlier_calls(ctx: TaskContext, call: Call) -> bool:
    if inner := catalogue.of(ctx).get(call.tool):
        return inner.in_order
    tools = [version.tools[call.tool] for _, version in policies(ctx, call.tool)]
    return any(tool.rules or tool.requires or tool.sends for tool in tools)


async def verdict(
    sql: Session, ctx: TaskContext, call: Call, edited: JsonObject | None = None, *, same: bool = False
) -> Verdict:
    """As things stand now. `edited` are an approver's arguments, which replace the model's.

    `same`: it is a resend under the call's idempotency key, and so no new write.
    """
    judged = call if edited is None else call.model_copy(update={"arguments": edited})
    if inner := catalogue.of(ctx).get(call.tool):
        if inner.judge is None:
            return call.verdict
        return suspended_calls.ONLY_READS if call.meanwhile else await inner.judge(sql, ctx, judged)
    vouched = [name for name, value in judged.arguments.items() if call.undoes or value != call.arguments.get(name)]
    common = await _task_inputs(sql, ctx, judged, vouched, same)
    proposals = [await _policy_inputs(sql, ctx, *each, judged, common, same) for each in policies(ctx, call.tool)]
    findings = [found for proposal in proposals for found in gate.findings(proposal)]
    strictest = gate.strictest(*findings, *await undo_approval.findings(sql, ctx, call))
    return suspended_calls.restricted(ctx, call, strictest)


async def _task_inputs(sql: Session, ctx: TaskContext, call: Call, vouched: Collection[str], same: bool) -> GateInputs:
    """What is the same under every policy."""
    task, tool = ctx.task, ctx.version.tools[call.tool]
    undone = await earlier_writes.undone(sql, [call.undoes], task.key) if call.undoes else {}
    planning = ctx.version.strategy == "plan" and not call.undoes
    state = await steps.working(sql, task.key) if planning else None
    return GateInputs(
        tool=tool,
        mode=ctx.version.mode,
        arguments=call.arguments,
        granted=bool(call.undoes) or task.has_grant(call.tool),
        taint=task.taint if (task.tainted_in or 0) < call.step else None,
        same_write=await _same_write(sql, ctx, call) if call.writes and not same else None,
        key=idempotency_key(task.key, call.step, call.position),
        lost=await restores.lost(sql, ctx.levels[0].key) if call.writes else (),
        resend=same,
        vouched=vouched,
        undone_by=next(iter(undone.values()), None),
        plan="needless" if state is None else "none" if not state.plan else "stale" if state.replan else "good",
    )


async def _same_write(sql: Session, ctx: TaskContext, call: Call) -> EarlierWrite | None:
    """`errors` is a claim about today's code. A repeat is free only if every policy says so."""
    tools = [version.tools[call.tool] for _, version in policies(ctx, call.tool)]
    today = ctx.today.version.tools.get(call.tool, tools[0])
    repeatable = bool(call.undoes) or all(tool.repeatable for tool in tools)  # An undo has a check of its own.
    if not (outcomes := counted_as_repeats(repeatable=repeatable, errors_final=today.errors == "final")):
        return None
    arguments = with_defaults(tools[0], call.arguments)
    return await earlier_writes.same_write(sql, ctx.key, ctx.levels[0].key, call, arguments, outcomes)


async def _policy_inputs(
    sql: Session,
    ctx: TaskContext,
    level: PolicyLevel,
    version: AgentVersion,
    call: Call,
    common: GateInputs,
    same: bool,
) -> GateInputs:
    task, tool = ctx.key, version.tools[call.tool]
    if level.phase not in version.policy.phases:  # Phases that a task cannot move through do not bind it.
        tool = tool.model_copy(update={"phases": None})
    sources = grounding.sources(version) if tool.grounded else []
    cited = {name for named in tool.grounded.values() for name in grounding.tools_of(named, version.tools) or sources}
    shadowed = gate.at_least(tool, version.mode).action == "shadow"
    final = [name for name, each in version.tools.items() if each.errors == "final"]
    situation = await ctx.situation(sql, with_facts=any("facts" in (each.rule.when or "") for each in tool.rules))
    call = call.model_copy(update={"arguments": with_defaults(tool, call.arguments)})
    return replace(
        common,
        tool=tool,
        arguments=call.arguments,
        mode=version.mode,
        situation=replace(situation, phase=level.phase),
        granted=common.granted and (level.above is None or bool(call.undoes)),
        made_before=await calls.made_before(sql, task, call, level.key) if tool.max_calls and not call.undoes else 0,
        missing=[
            required
            for required in (() if call.undoes else tool.requires)
            if not await calls.succeeded_before(sql, task, call, required, version, or_shadow=shadowed)
        ],
        evidence=await calls.evidence(sql, task, call.step, list(cited)) if cited else (),
        sources=sources,
        earlier={
            name: await earlier_writes.tally(
                sql, ctx.task, call, bucket, final, under=(level.key, version.name), same=same
            )
            for name, bucket in buckets(tool, call.arguments, ctx.user).items()
        },
    )


async def forced_handover(ctx: TaskContext) -> Handover | None:
    """Each rule about a task hands it over once. It holds in a sub-task too, unless it has fired above."""
    for level in ctx.levels:
        if not level.binds or all(rule.tool for rule in level.version.policy.rules):
            continue
        situation = replace(await ctx.database.read(ctx.situation), phase=level.phase)
        for name, reason in rules.handovers(level.version.policy.rules, situation).items():
            item = item_id(level.key, "rule", name)
            if not any([await ctx.database.read(items.decisions, each.key, [item]) for each in ctx.levels]):
                return Handover(id=item, step=ctx.task.step, reason=f"A rule hands the task over: {reason}")
    return None
