"""`set_phase`."""

from stewardry.records.calls import Call, Result, Verdict
from stewardry.records.events import StateUpdated
from stewardry.store import events, knowledge
from stewardry.store.database import Session
from stewardry_activities.builtin_tools.tool import Inner, Occasion, taking
from stewardry_activities.runtime.task_context import Scope
from stewardry_policies.gate import access


def _describe(scope: Scope, occasion: Occasion) -> str | None:
    version, lines = scope.version, []
    for name in version.policy.phases[scope.phase or ""].next:
        tools = [tool.name for tool in version.tools.values() if not access.unavailable(tool, name)]
        lines.append(f"- {name}, with {', '.join(tools[: version.context.tools]) or 'no tools'}")
    opening = f"Move on to another phase, which has other tools. You are in {scope.phase}, and can go to:"
    return "\n".join([opening, *lines]) if lines else None


async def _judge(sql: Session, scope: Scope, call: Call) -> Verdict:
    return access.move(scope.version.policy.phases, await scope.situation(sql), call.arguments["phase"])


async def _run(sql: Session, scope: Scope, call: Call) -> Result:
    await knowledge.enter(sql, scope.key, phase := call.arguments["phase"])
    await events.append(sql, scope.key, [StateUpdated(step=call.step, phase=phase)])
    return Result(status="ok", message=f"The phase is now {phase}.")


SET_PHASE = Inner(
    name="set_phase",
    parameters=taking("phase", phase={"type": "string", "maxLength": 200}),
    exists=lambda scope: scope.phase,
    describe=_describe,
    judge=_judge,
    run=_run,
)
