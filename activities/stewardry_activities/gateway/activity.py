"""The `serve` activity: take a call to a gateway as far as the workflow's `act`, and give its caller the result.

A read that needs nobody is run here, so that it costs one activity.
"""

from stewardry.store import calls, gateway_calls
from stewardry.store.gateway_calls import Received
from stewardry.temporal.protocol import Run, Served, ServeRequest, Wait
from stewardry_activities import tracing
from stewardry_activities.attempt import ActivityAttempt
from stewardry_activities.consent.first_step import AwaitsConsent
from stewardry_activities.crash_guard import counting_crashes
from stewardry_activities.gate import inputs, signatures
from stewardry_activities.gateway import admission, answers, upgrades
from stewardry_activities.plan import local_dispatch, next_action
from stewardry_activities.retries import MAX_CRASHES
from stewardry_activities.runtime import versions
from stewardry_activities.runtime.runtime import Runtime, ToolsUnlisted
from stewardry_activities.runtime.task_context import TaskContext


async def serve(runtime: Runtime, request: ServeRequest, attempt: ActivityAttempt) -> Served:
    try:
        return await _serve(runtime, request, attempt)
    except AwaitsConsent as waiting:
        return Served(next=Wait(item=waiting.item))
    except ToolsUnlisted as error:
        handover = attempt.handover(request.task, request.after, error.why, error.message)
        return Served(next=Wait(item=handover), fault=error.fault)


async def _serve(runtime: Runtime, request: ServeRequest, attempt: ActivityAttempt) -> Served:
    database = runtime.database
    loaded = await database.read(gateway_calls.load, request.task, request.call, attempt.journal.known)
    task, received = loaded.task, loaded.received
    if task.version is None:
        failure = await versions.pin(runtime, task)
        return Served(next=failure) if failure else await _serve(runtime, request, attempt)
    ctx = await TaskContext.of(runtime, task, attempt)
    if received is None or received.step is None:
        ctx = await upgrades.on_deployed_version(ctx)
    standing = Served(step=task.step, idle_timeout=ctx.version.idle_timeout, unfinished=loaded.untaken)
    if request.call is None:
        return standing.model_copy(update={"unfinished": tuple(await database.read(gateway_calls.unfinished, ctx.key))})
    if received is None or received.done:
        return standing
    with tracing.activity_span("serve", task, attempt.number):
        step, following = await (
            _take(ctx, received) if received.step is None else _go_on(ctx, received, received.step)
        )
    return standing.model_copy(update={"step": max(step, task.step), "next": following})


async def _take(ctx: TaskContext, received: Received) -> tuple[int, Run | Wait | None]:
    """Make a call the session's next step, unless something holds the session."""
    if held := await ctx.hold() or await signatures.open_handover(ctx) or await inputs.forced_handover(ctx):
        return 0, Wait(item=held)
    if ctx.attempt.number == 1:
        call = await admission.admit(ctx, received)
    else:
        async with counting_crashes(ctx, (ctx.key, ctx.task.step, -1)) as crashes:
            call = await admission.admit(ctx, received, crashed=crashes.in_activity >= MAX_CRASHES)
    if call is None:  # Another attempt has taken it, or its caller has withdrawn it.
        await ctx.database.read(ctx.attempt.journal.verify, ctx.key)
        return 0, Run(calls=[])
    if call.result is None:
        reference = await next_action.reference(ctx, call, ())
        if not local_dispatch.needs_no_workflow(ctx, [reference], [call.tool]):
            return call.step, Run(calls=[reference])
        if left := await local_dispatch.read_here(ctx.runtime, ctx.key, ctx.attempt, reference):
            return call.step, Run(calls=[left])
    return call.step, await answers.finish(ctx, received.id, call.step)


async def _go_on(ctx: TaskContext, received: Received, step: int) -> tuple[int, Run | Wait | None]:
    loaded = await ctx.database.read(calls.load, ctx.key, step, 0, ctx.attempt.journal.known)
    assert loaded is not None, "a call is given its step by the statement that stores it"
    if loaded.call.result is None:
        return step, Run(calls=[await next_action.reference(ctx, loaded.call, loaded.decisions)])
    return step, await answers.finish(ctx, received.id, step)
