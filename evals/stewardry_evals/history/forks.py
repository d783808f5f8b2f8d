"""Continuing past tasks under another version. Nothing is sent, and each fork is stored beside its original."""

import os
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Literal
from uuid import uuid4

from pydantic import computed_field

from stewardry.agent import AgentOrPath
from stewardry.client.client import Client
from stewardry.errors import InvalidInput
from stewardry.records import events
from stewardry.records.tasks import Origin
from stewardry.records.trajectories import Trajectory
from stewardry.records.values import Record, as_text
from stewardry.settings import Settings
from stewardry.store import archive
from stewardry_activities.models.replies import ModelReply, ProposedCall, TokenUsage
from stewardry_activities.prompt.offers import alias
from stewardry_evals.history.case_parts import resumes, rulings, scene
from stewardry_evals.history.diffs import Diff, diff
from stewardry_evals.sets.schema import Case
from stewardry_evals.trials.agent_under_test import AgentUnderTest, acting_in
from stewardry_evals.trials.sandbox import Sandbox, closing, host, open_sandboxes, together
from stewardry_evals.trials.stand_ins import RealSources
from stewardry_evals.trials.trial import outages, play
from stewardry_policies import masking


class Fork(Record):
    id: str
    diff: Diff
    """How it differs from the original."""
    error: str | None
    """Why it says nothing of the new version, such as an outage of its model."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Literal["error", "other writes", "other path", "same"]:
        if self.error:
            return "error"
        if self.diff.writes_only_a or self.diff.writes_only_b:
            return "other writes"
        return "other path" if self.diff.parts_at else "same"


async def fork(
    client: Client,
    originals: Sequence[Trajectory],
    agent: AgentOrPath,
    *,
    at: int = 1,
    model: str | None = None,
    parallel: int = 4,
    servers: Settings | None = None,
    progress: Callable[[int], None] = lambda total: None,
) -> list[Fork]:
    """Run each original again under the version in the file `agent`, and store the forks.

    Before step `at`, the recorded replies go through the new version's gate and context. From then on its model is
    asked. A call that was made before gets its recorded result, a new read runs, and a new write is shadowed.
    """
    for task in (original.task for original in originals):
        if task.terms.undoes or not 1 <= at <= task.step + 1:
            why = "is an undo, which asks no model" if task.terms.undoes else f"has taken {task.step} steps"
            raise InvalidInput(f"{task.id} cannot be forked at step {at}: it {why}. Steps count from 1.")
    async with AsyncExitStack() as stack:
        real_sources = await stack.enter_async_context(closing(RealSources(os.environ)))
        under_test = await AgentUnderTest.load(agent, real_sources, model)
        under_test.ensure_credentials()
        acting = acting_in(member.version for original in originals for member in original.family if member.version)
        hosting, count = await stack.enter_async_context(host(servers)), min(parallel, len(originals))
        sandboxes = await stack.enter_async_context(
            open_sandboxes(count, hosting, under_test, real_sources, acting=acting)
        )

        async def one(original: Trajectory) -> Fork:
            async with sandboxes.one() as sandbox:
                forked = await _fork(client, sandbox, original, at)
            progress(len(originals))
            return forked

        return await together(map(one, originals))


async def _fork(client: Client, sandbox: Sandbox, original: Trajectory, at: int) -> Fork:
    task_id = f"fork-{uuid4().hex[:12]}"
    decisions = [*rulings(original), *resumes(original), {"then": "approve", "always": True}]
    state = "waiting_input" if original.task.state == "waiting_input" else None
    case = Case.model_validate(scene(original) | {"name": task_id, "decisions": decisions, "expect": {"state": state}})

    async def recorded(step: int) -> ModelReply | None:
        if step >= at:
            return None
        mask, salt = sandbox.under_test.version.policy.mask, str((await sandbox.client.get(task_id)).key)
        return _reply(original, step, lambda text: masking.mask(text, mask, salt)[0])

    errors = await play(sandbox, task_id, case, recorded=recorded)
    forked = await sandbox.client.archive.get(task_id)
    errors += outages(forked)
    await sandbox.stop()
    origin = Origin(kind="fork", source=original.task.id, at=at)
    await client.archive.keep_fork(await sandbox.database.write(archive.dump, origin))
    return Fork(id=task_id, diff=diff(original, forked), error=" ".join(errors) or None)


def _reply(original: Trajectory, step: int, masked: Callable[[str], str]) -> ModelReply:
    """The model's recorded reply at a step.

    It is masked as the new task masks, since the model is shown its own earlier replies.
    """
    text = next((e.text for e in original.events if isinstance(e, events.Planned) and e.step == step), None)
    calls = [
        ProposedCall(
            id="",
            name=alias(call.tool),
            arguments=masked(as_text(call.terms.unbound(call.proposed) if call.terms else call.proposed)),
        )
        for call in original.calls
        if call.step == step
    ]
    return ModelReply(
        text=text and masked(text), calls=calls, finish_reason="stop", tokens=TokenUsage(input=0, output=0)
    )
