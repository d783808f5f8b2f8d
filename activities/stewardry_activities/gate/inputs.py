"""Gathering from the journal what the gate needs to know of a call. Only what some check will look at is read."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal

from stewardry.items import Handover, item_id
from stewardry.records.argument_defaults import with_defaults
from stewardry.records.calls import Call, Verdict, idempotency_key, sameness
from stewardry.records.sealed_text import handles_in
from stewardry.records.values import JsonObject
from stewardry.records.versions import AgentVersion, Tool
from stewardry.records.working_state import WorkingState
from stewardry.store import calls, earlier_writes, gateway_sessions, items, knowledge, restores, steps
from stewardry.store.session import Lookups, Session
from stewardry_activities.builtin_tools.catalogue import builtin_tools
from stewardry_activities.gate import undo_approval
from stewardry_activities.gate.intents import IntentLookups
from stewardry_activities.plan import suspended_calls
from stewardry_activities.runtime.task_context import PolicyLevel, TaskContext
from stewardry_policies import gate
from stewardry_policies.gate import grounding, rules
from stewardry_policies.gate.earlier_writes import counted_as_repeats, looks_back, total_queries
from stewardry_policies.gate.inputs import GateInputs, deny


def policies(ctx: TaskContext, name: str) -> list[tuple[PolicyLevel, AgentVersion]]:
    """Return the policies on a tool: the task's own, and those above it that bind it.

    Each counts as pinned, and as deployed too if the tool acts on the world.
    """
    found = []
    for level in (level for level in reversed(ctx.levels) if level.binds):
        version = level.version
        if ctx.task.terms.undoes and name not in version.tools:  # A sub-agent's own compensation is under its mode.
            borrowed = ctx.version.tools[name].model_copy(update={"mode": None})
            version = version.model_copy(update={"tools": {**version.tools, name: borrowed}})
        pinned, deployed = version.tools[name], level.deployed.tools.get(name) if level.deployed else None
        found.append((level, version))
        acts = deployed and any(tool.acts for tool in (pinned, deployed))
        if level.deployed and acts and level.deployed.id != (level.above or ctx.task).version:
            found.append((level, level.deployed))
    return found


def depends_on_other_tasks(ctx: TaskContext, call: Call) -> bool:
    """Whether other tasks' writes can change a write's verdict. Sub-tasks may repeat each other's.

    So may the writes of a gateway's session, which run side by side.
    """
    tools = [version.tools[call.tool] for _, version in policies(ctx, call.tool)]
    return bool(call.undoes or ctx.ancestors or ctx.task.terms.session) or any(map(looks_back, tools))


def depends_on_earlier_calls(ctx: TaskContext, call: Call) -> bool:
    """Whether a call must wait for those before it in its reply."""
    if builtin := builtin_tools(ctx).get(call.tool):
        return builtin.in_order
    tools = [version.tools[call.tool] for _, version in policies(ctx, call.tool)]
    return any(tool.rules or tool.requires or tool.sends for tool in tools)


async def judge(
    sql: Session, ctx: TaskContext, call: Call, edited: JsonObject | None = None, *, resend: bool = False
) -> Verdict:
    """The gate's verdict on a call, as things stand now. What its checks look at is read in one round trip.

    `edited` are an approver's arguments, which replace the model's. A `resend` is under the call's idempotency key,
    and so is no new write.
    """
    judged = call if edited is None else call.model_copy(update={"arguments": edited})
    if builtin := builtin_tools(ctx).get(call.tool):
        if builtin.judge is None:
            return call.verdict
        return suspended_calls.ONLY_READS if call.meanwhile else await builtin.judge(sql, ctx, judged)
    vouched = [name for name, value in judged.arguments.items() if call.undoes or value != call.arguments.get(name)]
    lookups, binding = Lookups(), policies(ctx, call.tool)
    tools = [version.tools[call.tool] for _, version in binding]
    common = _task_inputs(lookups, ctx, judged, tools, vouched, resend)
    by_policy = [_policy_inputs(lookups, ctx, *policy, judged, resend) for policy in binding]
    in_session = ctx.task.terms.session and call.writes and not resend
    superseded = lookups.add(gateway_sessions.superseded(ctx.key, call.id)) if in_session else None
    intents = IntentLookups.if_needed(lookups, ctx, judged, tools)
    await sql.look_up(lookups)
    if superseded and superseded.value:
        return deny("session", "its session had ended, and its caller may have made it again since")
    shared = await intents.added_to(common()) if intents else common()
    findings = [verdict for complete in by_policy for verdict in gate.findings(complete(shared))]
    strictest = gate.strictest(*findings, *await undo_approval.findings(sql, ctx, call))
    return suspended_calls.restricted(ctx, call, strictest)


def _task_inputs(
    lookups: Lookups, ctx: TaskContext, call: Call, tools: Sequence[Tool], vouched: Collection[str], resend: bool
) -> Callable[[], GateInputs]:
    """Ask for what is the same under every policy. Returns what makes the inputs, once that has been looked up."""
    task, root = ctx.task, ctx.root
    reads_facts = any("facts" in (applied.rule.when or "") for tool in tools for applied in tool.rules)
    facts = lookups.add(knowledge.facts(task.key)) if reads_facts else None
    undone = lookups.add(earlier_writes.undone([call.undoes], task.key)) if call.undoes else None
    state = lookups.add(steps.working(task.key)) if ctx.version.strategy == "plan" and not call.undoes else None
    lost = [lookups.add(restores.lost(root))] if call.writes else []
    if call.writes and task.terms.session:
        digest = sameness(call.tool, with_defaults(tools[0], call.arguments))
        lost.append(lookups.add(restores.lost_by_caller(task.key, digest)))
    same_writes = []
    if call.writes and not resend and (outcomes := _repeated_outcomes(ctx, call, tools)):
        arguments = with_defaults(tools[0], call.arguments)
        same_writes.append(lookups.add(earlier_writes.same_write(task.key, root, call, arguments, outcomes)))
        if task.terms.session:
            same_writes.append(lookups.add(gateway_sessions.same_write(task.key, call.id, outcomes)))
    return lambda: GateInputs(
        tool=ctx.version.tools[call.tool],
        mode=ctx.version.mode,
        arguments=call.arguments,
        variables=ctx.rule_variables((facts.value if facts else {}) | call.facts),
        granted=bool(call.undoes) or task.has_grant(call.tool),
        taint=ctx.taint_before(call.step),
        sealed=[name for name, value in call.with_handles.items() if handles_in([name, value])],
        unmasked=call.unmasked,
        same_write=next((found.value for found in same_writes if found.value), None),
        key=idempotency_key(task.key, call.step, call.position),
        lost=[write for found in lost for write in found.value],
        resend=resend,
        vouched=vouched,
        undone_by=next(iter(undone.value.values()), None) if undone else None,
        plan=_plan_status(state.value) if state else "needless",
    )


def _plan_status(state: WorkingState) -> Literal["none", "stale", "good"]:
    return "none" if not state.plan else "stale" if state.replan else "good"


def _repeated_outcomes(ctx: TaskContext, call: Call, tools: Sequence[Tool]) -> list[str]:
    """The outcomes of an earlier write after which the same write asks.

    A repeat is free only if every policy says so. `errors` is a claim about the deployed code.
    """
    deployed = ctx.deployed.version.tools.get(call.tool, tools[0])
    repeatable = bool(call.undoes) or all(tool.repeatable for tool in tools)  # An undo has a check of its own.
    return counted_as_repeats(repeatable=repeatable, errors_final=deployed.errors == "final")


def _policy_inputs(
    lookups: Lookups, ctx: TaskContext, level: PolicyLevel, version: AgentVersion, call: Call, resend: bool
) -> Callable[[GateInputs], GateInputs]:
    """Ask for what one policy looks at. Returns what adds it to the task's inputs, once it has been looked up."""
    task, tool = ctx.key, version.tools[call.tool]
    phase = call.phase or level.phase
    if phase not in version.policy.phases:  # Phases that a task cannot move through do not bind it.
        tool = tool.model_copy(update={"phases": None})
    call = call.model_copy(update={"arguments": with_defaults(tool, call.arguments)})
    trusted = grounding.sources(version) if tool.grounded else []
    cited = {name for named in tool.grounded.values() for name in grounding.tools_of(named, version.tools) or trusted}
    evidence = lookups.add(calls.evidence(task, call.step, list(cited))) if cited else None
    made_before = lookups.add(calls.made_before(task, call, level.key)) if tool.max_calls and not call.undoes else None
    shadowed = gate.at_least(tool, version.mode).action == "shadow"
    met = [
        (required, lookups.add(calls.succeeded_before(task, call, required, version, or_shadow=shadowed)))
        for required in (() if call.undoes else tool.requires)
    ]
    final, under = [name for name, other in version.tools.items() if other.errors == "final"], (level.key, version.name)
    totals = {
        name: lookups.add(earlier_writes.total(ctx.task, call, query, final, under=under, resend=resend))
        for name, query in total_queries(tool, call.arguments, ctx.user).items()
    }
    return lambda common: replace(
        common,
        tool=tool,
        arguments=call.arguments,
        mode=version.mode,
        variables=replace(common.variables, phase=phase),
        granted=common.granted and (level.above is None or bool(call.undoes)),
        made_before=made_before.value if made_before else 0,
        missing=[required for required, succeeded in met if not succeeded.value],
        evidence=evidence.value if evidence else (),
        sources=trusted,
        earlier={name: total.value for name, total in totals.items()},
    )


async def forced_handover(ctx: TaskContext) -> Handover | None:
    """The handover that a rule about the whole task demands. Each fires once, for a task and its sub-tasks together."""
    for level in ctx.levels:
        if not level.binds or all(rule.tool for rule in level.version.policy.rules):
            continue
        variables = replace(await ctx.database.read(ctx.load_rule_variables), phase=level.phase)
        for name, reason in rules.handovers(level.version.policy.rules, variables).items():
            item = item_id(level.key, "rule", name)
            if not any([await ctx.database.read(items.decisions, other.key, [item]) for other in ctx.levels]):
                return Handover(
                    id=item, step=ctx.task.step, cause="rule", reason=f"A rule hands the task over: {reason}"
                )
    return None
