"""Running one case once, in a sandbox, and grading it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from uuid import uuid4

from stewardry.errors import InvalidInput, StewardryError, Unavailable
from stewardry.records import events
from stewardry.records.statistics import Figures
from stewardry.records.tenants import full_id
from stewardry.records.trajectories import Trajectory
from stewardry.records.values import as_text, cut, format_duration
from stewardry.testing.model import HttpError, ToolCall, Turn
from stewardry.tools import ToolContext
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.models.replies import ModelReply
from stewardry_activities.prompt.offers import alias
from stewardry_evals.grading import checks
from stewardry_evals.grading.matching import fits, spelt
from stewardry_evals.reports.narrative import outcome, story
from stewardry_evals.reports.results import Attempted, Check, Trial
from stewardry_evals.sets.schema import Case, Look
from stewardry_evals.trials.judge import SupportingModels
from stewardry_evals.trials.sandbox import Sandbox
from stewardry_evals.trials.simulated_people import People
from stewardry_evals.trials.stand_ins import TrialStandIns
from stewardry_policies.cel import expressions
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.gate import access
from stewardry_policies.gate.inputs import RuleVariables

Recorded = Callable[[int], Awaitable[ModelReply | None]]
"""The reply that a step is to have, if the model is not to be asked."""


async def play(
    sandbox: Sandbox,
    task_id: str,
    case: Case,
    supporting_models: SupportingModels | None = None,
    recorded: Recorded | None = None,
) -> list[str]:
    """Run a case as far as it goes. Returns the faults of the trial itself, which are not the agent's."""
    client, version = sandbox.client, sandbox.under_test.version

    async def persona() -> str | None:
        if supporting_models is None:
            return None
        return await supporting_models.next_turn(case.persona or "", await client.archive.get(task_id))

    async def step_hook(asking_task: str, step: int) -> ModelReply | None:
        if asking_task != task_id:
            return None
        await people.interrupt(step)
        return await recorded(step) if recorded else None

    speaker, with_defaults = persona if case.persona else None, sandbox.under_test.with_defaults
    people = People(client, task_id, case, speaker, conversation=version.conversation, with_defaults=with_defaults)
    stand_ins = TrialStandIns(task_id, case, with_defaults)
    sandbox.sources.stand_ins, sandbox.transport.step_hook = stand_ins, step_hook
    if sandbox.scripted:
        turns = _turns(case)
        sandbox.scripted.script = lambda _: next(turns, HttpError(400, "the case's script has no more turns"))
        sandbox.scripted.requests.clear()
    for source, text in case.documents.items() if version.memory else ():
        await client.memory.add(version.name, text, source=source)
    given = case.model_dump(include={"user", "tenant", "input", "instructions"})
    await client.start(version.name, case.goal, id=task_id, attachments=case.attachable(case.attachments), **given)
    try:
        async with asyncio.timeout(case.timeout.total_seconds()):
            await people.play()
    except TimeoutError:
        stand_ins.faults.append(f"It had not stopped after {format_duration(case.timeout)}, the case's timeout.")
    except StewardryError as error:
        stand_ins.faults.append(f"Its people could not be played: {error}")
    return stand_ins.faults


def _turns(case: Case) -> Iterator[Turn]:
    for turn in case.script:
        if isinstance(turn, str):
            yield turn
        else:
            yield [ToolCall(alias(tool), arguments) for call in turn for tool, arguments in call.items()]


async def run_trial(
    sandbox: Sandbox, case: Case, number: int, supporting_models: SupportingModels | None
) -> tuple[Trial, list[Figures]]:
    """Run a case once and grade it. Without `supporting_models`, no persona speaks and no rubric is judged."""
    task_id, started = full_id(case.tenant, f"eval-{uuid4().hex[:12]}"), time.monotonic()
    errors = await play(sandbox, task_id, case, supporting_models)
    trajectory, seconds = await sandbox.client.archive.get(task_id), time.monotonic() - started
    errors += outages(trajectory)
    graded = checks.grade(case.expect, trajectory)
    try:
        graded += [await _check_world(sandbox, look, trajectory) for look in case.expect.world]
        if (rubric := case.expect.judge) and not errors:
            skipped = Check(layer="outcome", expected=rubric, held=None, detail="no model judges a scripted run")
            graded.append(await supporting_models.judged(rubric, trajectory) if supporting_models else skipped)
    except (InvalidInput, Unavailable, Unevaluable) as error:
        errors.append(str(error))
    if not errors and all(check.held is None for check in graded):
        errors.append("Only a model can judge this case.")
    trial = Trial(
        case=case.name,
        case_digest=case.digest,
        number=number,
        tags=case.tags,
        state=trajectory.task.state,
        checks=graded,
        error=" ".join(errors) or None,
        seconds=round(seconds, 3),
        calls=[
            Attempted(tool=call.tool, arguments=call.arguments, verdict=call.verdict.action, ran=call.cleared)
            for call in trajectory.all_calls
        ],
        story=story(trajectory),
    )
    # A sandbox changes where a model or a tool is reached, and figures name the version that production would have.
    figures, deployed = (await sandbox.client.controls.overview()).versions, sandbox.under_test.deployed
    return trial, [entry.model_copy(update={"version": deployed[entry.agent or ""].version.id}) for entry in figures]


def outages(trajectory: Trajectory) -> Iterator[str]:
    """Why the task, or any sub-task, is paused on a failure of its model."""
    for member in trajectory.family:
        failed = (event.step for event in member.events if isinstance(event, events.ModelFailed))
        if member.task.state == "paused" and max(failed, default=0) > member.task.step:
            yield member.task.reason or ""


async def _check_world(sandbox: Sandbox, look: Look, trajectory: Trajectory) -> Check:
    """Check one entry of `expect.world` by reading with its tool.

    It always uses the real tool, since a stand-in would only say what the case has told it to.
    """
    deployed = next(agent for agent in sandbox.under_test.deployed.values() if look.tool in agent.version.tools)
    tool, user = deployed.version.tools[look.tool], trajectory.task.user or {}
    runner = deployed.bind(tool, CallCredentials(sandbox.sources.real.credentials))
    assert runner is not None
    await sandbox.sources.real.ready(runner.source)
    task = trajectory.task
    given = RuleVariables(user=user, input=task.terms.input or {}, tenant=task.tenant)
    context = ToolContext[None](
        idempotency_key=str(uuid4()),
        task_id=task.id,
        agent=deployed.version.name,
        user=user,
        tenant=task.tenant,
        input=given.input,
    )
    read = await runner.read(runner.accept(look.arguments | access.bound_arguments(tool, given)), context)
    if read.outcome in ("unsent", "unknown"):
        raise Unavailable(f"The world could not be read with {look.tool}: {read.result.message}")
    held, wanted = read.result.status == "ok", [look.holds] if look.holds else []
    if "result" in look.model_fields_set:
        held, wanted = held and fits(look.result, read.result.data), [as_text(look.result), *wanted]
    held = held and (not look.holds or expressions.holds(look.holds, {"result": read.result.data}))
    expected = f"afterwards {spelt(look.tool, look.arguments)} gives {' and '.join(wanted)}"
    detail = None if held else cut(f"it gave {outcome(read.result)}", 1000)
    return Check(layer="outcome", expected=expected, held=held, detail=detail)
