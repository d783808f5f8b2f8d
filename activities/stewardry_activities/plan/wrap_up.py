"""The `wrap_up` activity: what is judged and remembered once a turn or a task is over."""

from dataclasses import replace
from typing import Literal

from stewardry.records.steps import Allowance
from stewardry.store import steps
from stewardry.store.steps import LatestStep
from stewardry.temporal.protocol import WrapUpRequest
from stewardry_activities.attempt import ActivityAttempt
from stewardry_activities.memory.extraction import MemoryExtractor
from stewardry_activities.models.budget import BudgetGuard
from stewardry_activities.models.side_requests import SideRequests
from stewardry_activities.plan import reviews
from stewardry_activities.prompt import transcript
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import TaskContext


def wrap_up_schedule(ctx: TaskContext) -> Literal["end", "turns"] | None:
    """Return when `wrap_up` has work: at the task's end, after each turn too, or never."""
    memory = ctx.version.memory
    if ctx.task.terms.undoes:
        return None
    if memory and memory.facts and ctx.task.user:
        return "turns"
    return "end" if (memory and memory.lessons) or (ctx.version.success and ctx.version.conversation) else None


def _side_requests(ctx: TaskContext, latest: LatestStep) -> SideRequests:
    return SideRequests(ctx, BudgetGuard(ctx, latest.step.allowance if latest.step else Allowance(), latest.decisions))


async def may_complete(ctx: TaskContext, latest: LatestStep) -> bool:
    """Judge a final answer by the agent's criteria. False if it has been sent back."""
    if not ctx.version.success or ctx.task.halt:
        return True
    window = transcript.window(latest, Redactor(ctx))
    return await reviews.on_goal(_side_requests(ctx, latest), latest, window, may_go_on=True)


async def wrap_up(runtime: Runtime, request: WrapUpRequest, attempt: ActivityAttempt) -> None:
    latest = await runtime.database.read(steps.latest, request.task)
    if latest.step is None or latest.task.halt:
        return
    ctx = await TaskContext.of(runtime, latest.task, attempt)
    redactor, side_requests, memory = Redactor(ctx), _side_requests(ctx, latest), ctx.version.memory
    window = transcript.window(latest, redactor)
    if redactor.handovers:  # No model is to read that text before a person has.
        window = replace(window, messages=latest.transcript)
    extractor = MemoryExtractor(side_requests, redactor, latest, window)
    if request.ending == "completed" and ctx.version.conversation:
        await reviews.on_goal(side_requests, latest, window, may_go_on=False)
    if memory and memory.facts and ctx.task.user:  # Those of one anonymous visitor would reach the next.
        await extractor.facts(memory)
    if memory and memory.lessons and request.ending:
        await extractor.lesson(memory, request.ending)
