"""`set_phase`: moves the task to another of its policy's phases."""

from stewardry.records.calls import Call, Result, Verdict
from stewardry.records.events import StateUpdated
from stewardry.records.versions import AgentVersion
from stewardry.store import events, knowledge
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool, taking
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies.gate import access


def description(version: AgentVersion, phase: str) -> str | None:
    """None in a phase that leads to no other."""
    lines = []
    for name in version.policy.phases[phase].next:
        tools = [tool.name for tool in version.tools.values() if not access.unavailable(tool, name)]
        lines.append(f"- {name}, with {', '.join(tools[: version.context.tools]) or 'no tools'}")
    opening = f"Move on to another phase, which has other tools. You are in {phase}, and can go to:"
    return "\n".join([opening, *lines]) if lines else None


async def _judge(sql: Session, ctx: TaskContext, call: Call) -> Verdict:
    return access.move(ctx.version.policy.phases, await ctx.load_rule_variables(sql), call.arguments["phase"])


async def _run(sql: Session, ctx: TaskContext, call: Call) -> Result:
    await knowledge.set_phase(sql, ctx.key, phase := call.arguments["phase"])
    await events.append(sql, ctx.key, [StateUpdated(step=call.step, phase=phase)])
    return Result(status="ok", message=f"The phase is now {phase}.")


SET_PHASE = BuiltinTool(
    name="set_phase",
    parameters=taking("phase", phase={"type": "string", "maxLength": 200}),
    exists=lambda ctx: ctx.phase,
    describe=lambda ctx, shape: description(ctx.version, ctx.phase or ""),
    judge=_judge,
    run=_run,
    in_gateways=True,
)
