"""A call that changes nothing."""

from datetime import UTC, datetime

from stewardry.items import Item
from stewardry.records.calls import Call, Result
from stewardry.store import calls
from stewardry_activities.act.execution import Execution
from stewardry_activities.retries import Stopwatch
from stewardry_activities.runtime.halt_watch import Halted
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import Unsent


async def run(execution: Execution) -> Result | Item:
    runner = await execution.authorize()
    if not isinstance(runner, ToolRunner):
        return runner
    if earlier := await _cached(execution.ctx, execution.call):
        return earlier
    return await send(execution, runner)


async def send(execution: Execution, runner: ToolRunner) -> Result | Item:
    """Make a read that the gate has allowed."""
    await execution.wait_for_turn(runner)
    stopwatch = Stopwatch()
    try:
        async with execution.ctx.unless_halted(), execution.guard.around(runner) as guarded:
            stopwatch.restart()
            settlement = await guarded.read(execution.call.arguments, execution.tool_context)
    except Halted as halted:
        return execution.ctx.halted(halted.halt, execution.call)
    except Unsent as error:
        settlement = runner.failed(error)
    await execution.report(settlement)
    if settlement.outcome in ("unsent", "unknown"):
        return await execution.fail(settlement, stopwatch.ms)
    execution.latency_ms = stopwatch.ms
    return settlement.result


async def _cached(ctx: TaskContext, call: Call) -> Result | None:
    """This task's earlier result of the same call, if it is fresh and the task has sent no write since."""
    tool = ctx.version.tools[call.tool]
    # A fact with no key is the latest call's, and only the whole result, which is not kept, can give it again.
    lifetime = tool.cache if all(lift.key for lift in tool.facts.values()) else None
    earlier = await ctx.database.read(calls.same_since_last_write, ctx.key, call) if lifetime else None
    if lifetime and earlier and earlier.fetched_at and datetime.now(UTC) - earlier.fetched_at < lifetime:
        return earlier.model_copy(update={"cached": True})
    return None
