"""Gathering from the journal what the gate needs to know of a call. Only what some check will look at is read."""

from collections.abc import Collection
from dataclasses import replace

from stewardry.calls import Call, Verdict
from stewardry.items import Handover, item_id
from stewardry.store import calls, items, ledger, precedents
from stewardry.store.database import Session
from stewardry.values import JsonObject
from stewardry.versions import AgentVersion
from stewardry_activities.scope import Scope
from stewardry_activities.tools.builtins import SET_PHASE
from stewardry_policies import access, gate, grounding, rules
from stewardry_policies.precedents import buckets, looks_back
from stewardry_policies.proposal import Proposal


def policies(scope: Scope, name: str) -> list[AgentVersion]:
    """The task's own version; and today's as well, if it differs and the tool acts on the world."""
    pinned, today = scope.version, scope.today.version
    current = today.tools.get(name)
    acts = current and any(tool.writes or tool.sends for tool in (pinned.tools[name], current))
    return [pinned, today] if acts and today.id != scope.task.version else [pinned]


def depends_on_other_tasks(scope: Scope, call: Call) -> bool:
    return bool(call.undoes) or any(looks_back(version.tools[call.tool]) for version in policies(scope, call.tool))


def depends_on_earlier_calls(scope: Scope, call: Call) -> bool:
    if (tool := scope.version.tools.get(call.tool)) is None:
        return call.tool == SET_PHASE
    return bool(tool.rules or tool.requires or tool.sends)


async def verdict(
    sql: Session, scope: Scope, call: Call, edited: JsonObject | None = None, *, same: bool = False
) -> Verdict:
    """As things stand now. `edited` are an approver's arguments, which replace the model's.

    `same`: it is a resend under the call's idempotency key, and so no new write.
    """
    if call.tool not in scope.version.tools:
        if call.tool != SET_PHASE:
            return call.verdict
        return access.move(scope.version.policy.phases, await scope.situation(sql), call.arguments["phase"])
    judged = call if edited is None else call.model_copy(update={"arguments": edited})
    vouched = [name for name, value in judged.arguments.items() if call.undoes or value != call.arguments.get(name)]
    proposals = [await _proposal(sql, scope, version, judged, vouched, same) for version in policies(scope, call.tool)]
    proposals[:-1] = [replace(each, reported_in=None) for each in proposals[:-1]]  # `errors` is about today's code.
    return gate.strictest(*(found for proposal in proposals for found in gate.findings(proposal)))


async def _proposal(
    sql: Session, scope: Scope, version: AgentVersion, call: Call, vouched: Collection[str], same: bool
) -> Proposal:
    task, tool = scope.task, version.tools[call.tool]
    if scope.phase not in version.policy.phases:  # Phases that a task cannot move through do not bind it.
        tool = tool.model_copy(update={"phases": None})
    sources = grounding.sources(version) if tool.grounded else []
    cited = {name for named in tool.grounded.values() for name in grounding.tools_of(named, version.tools) or sources}
    shadowed = gate.at_least(tool, version.mode).action == "shadow"
    undone = await precedents.undone(sql, [call.undoes], task.key) if call.undoes else {}
    final = [name for name, each in version.tools.items() if each.errors == "final"]
    return Proposal(
        tool=tool,
        mode=version.mode,
        arguments=call.arguments,
        situation=await scope.situation(sql, with_facts=any("facts" in (each.rule.when or "") for each in tool.rules)),
        granted=bool(call.undoes) or task.has_grant(call.tool),
        taint=task.taint if (task.tainted_in or 0) < call.step else None,
        reported_in=await ledger.reported_in(sql, task.key, call) if call.writes else None,
        made_before=await calls.made_before(sql, task.key, call) if tool.max_calls and not call.undoes else 0,
        missing=[
            required
            for required in (() if call.undoes else tool.requires)
            if not await calls.succeeded_before(sql, task.key, call, required, or_shadow=shadowed)
        ],
        evidence=await calls.evidence(sql, task.key, call.step, list(cited)) if cited else (),
        sources=sources,
        vouched=vouched,
        earlier={
            name: await precedents.tally(sql, task, call, bucket, final, same=same)
            for name, bucket in buckets(tool, call.arguments, scope.user).items()
        },
        undone_by=next(iter(undone.values()), None),
    )


async def forced_handover(scope: Scope) -> Handover | None:
    """Each rule about the task hands it over once."""
    if all(rule.tool for rule in scope.version.policy.rules):
        return None
    found = rules.handovers(scope.version.policy.rules, await scope.database.read(scope.situation))
    reasons = {item_id(scope.key, "rule", name): reason for name, reason in found.items()}
    resumed = await scope.database.read(items.decisions, scope.key, list(reasons)) if reasons else {}
    for name, reason in reasons.items():
        if name not in resumed:
            return Handover(id=name, step=scope.task.step, reason=f"A rule hands the task over: {reason}")
    return None
