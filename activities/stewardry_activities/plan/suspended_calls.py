"""Answering a message while a call waits for approval.

The step's unfinished calls are parked: the model is shown them as waiting, and takes ordinary steps in which it can
only read, answer and withdraw. Once it has answered the task goes back to them, and later tells it their results.
"""

from stewardry.records.calls import Call, Verdict
from stewardry.records.versions import Tool
from stewardry.store import calls
from stewardry.store.steps import LatestStep
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import voting
from stewardry_policies.gate.inputs import deny

ONLY_READS = deny(
    "waiting",
    "an earlier call still waits for approval, and until then only reads that need none can run",
    "Answer the user, or withdraw that call first.",
)


def usable(tool: Tool) -> bool:
    return not (tool.writes or tool.subagent or tool.sleeps)


async def due_calls(ctx: TaskContext, latest: LatestStep) -> list[Call]:
    """The calls to run now. There are none while the model is to have the word."""
    own = [call for call in latest.calls if call.result is None]
    if own and (own[0].meanwhile or not latest.unread):
        return own
    ending = latest.step and latest.step.ending
    if not own and not (ending and ending.kind == "question"):
        return []
    waiting = own or latest.waiting
    for index, call in enumerate(waiting if latest.unread else []):
        if await _can_wait(ctx, latest, call):
            return waiting[:index]
    return waiting


async def _can_wait(ctx: TaskContext, latest: LatestStep, call: Call) -> bool:
    tool = ctx.version.tools.get(call.tool)
    if not (ctx.version.conversation and call.verdict.asks) or (tool and (tool.subagent or tool.sleeps)):
        return False
    decision = voting.standing(call.approval_id(ctx.key), call.arguments, latest.decisions).decision
    if decision and decision.outcome != "approved":
        return False
    return await ctx.database.read(calls.unsent, ctx.key, call.id, call.step + 1) is not None


def restricted(ctx: TaskContext, call: Call, verdict: Verdict) -> Verdict:
    """The verdict on a call to one of the agent's tools, if it was made meanwhile."""
    barred = verdict.asks or (verdict.action in ("allow", "shadow") and not usable(ctx.version.tools[call.tool]))
    return ONLY_READS if call.meanwhile and barred else verdict
