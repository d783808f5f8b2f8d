"""Continuing past tasks under another version. Nothing is sent, and each fork is stored beside its original."""

import base64
import os
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Literal
from uuid import uuid4

from pydantic import computed_field

from stewardry import media
from stewardry.agent import AgentOrPath, load_agents
from stewardry.client.client import Client
from stewardry.errors import InvalidInput
from stewardry.records import events
from stewardry.records.credentials import Owner
from stewardry.records.messages import CallPart, TextPart
from stewardry.records.sealed_text import moved
from stewardry.records.tasks import Origin, asks_no_model, user_id
from stewardry.records.tenants import full_id
from stewardry.records.trajectories import Trajectory
from stewardry.records.values import Record, as_text
from stewardry.settings import Settings
from stewardry.store import archive, uploads
from stewardry.tools import File
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.models.replies import ModelReply, TokenUsage
from stewardry_activities.prompt.offers import alias
from stewardry_evals.history.case_parts import resumes, rulings, scene
from stewardry_evals.history.diffs import Diff, diff
from stewardry_evals.sets.schema import Case
from stewardry_evals.trials.agent_under_test import AgentUnderTest, acting_in
from stewardry_evals.trials.sandbox import Sandbox, Sandboxes, closing, host, open_sandboxes, together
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
        if task.terms.session:
            raise InvalidInput(asks_no_model(task.id, "fork can be made of it; `check --replay` tries a policy on it"))
        if task.terms.undoes or not 1 <= at <= task.step + 1:
            why = "is an undo, which asks no model" if task.terms.undoes else f"has taken {task.step} steps"
            raise InvalidInput(f"{task.id} cannot be forked at step {at}: it {why}. Steps count from 1.")
    acting = acting_in(member.version for original in originals for member in original.family if member.version)
    credentials, forks = CredentialReader.beside(client), {}

    async def one(sandboxes: Sandboxes, original: Trajectory) -> None:
        async with sandboxes.one() as sandbox:
            forks[original.task.key] = await _fork(client, sandbox, original, at)
        progress(len(originals))

    async with AsyncExitStack() as stack:
        hosting: Settings | None = None
        for owner, group in _by_listing(agent, originals).items():
            async with closing(RealSources(os.environ, credentials, owner)) as real_sources:
                under_test = await AgentUnderTest.load(agent, real_sources, model)
                under_test.ensure_credentials()
                hosting, count = hosting or await stack.enter_async_context(host(servers)), min(parallel, len(group))
                async with open_sandboxes(count, hosting, under_test, real_sources, acting=acting) as sandboxes:
                    await together(one(sandboxes, original) for original in group)
    return [forks[original.task.key] for original in originals]


def _by_listing(agent: AgentOrPath, originals: Sequence[Trajectory]) -> dict[Owner | None, list[Trajectory]]:
    """The tasks that can share one list of tools: all, unless a server shows each credential its own."""
    sources = (source for each in load_agents([agent]) for source in each.settings.tools)
    apart = any(source.mcp and source.mcp.listed_per_task for source in sources)
    groups: dict[Owner | None, list[Trajectory]] = {}
    for original in originals:
        owner = Owner(tenant=original.task.tenant, user=user_id(original.task.user) or None)
        groups.setdefault(owner if apart else None, []).append(original)
    return groups


async def _fork(client: Client, sandbox: Sandbox, original: Trajectory, at: int) -> Fork:
    task_id = full_id(original.task.tenant, f"fork-{uuid4().hex[:12]}")
    decisions = [*rulings(original), *resumes(original), {"then": "approve", "always": True}]
    state = "waiting_input" if original.task.state == "waiting_input" else None
    own = {"name": task_id, "decisions": decisions, "expect": {"state": state}}
    case = await _with_files(
        client, sandbox, original, Case.model_validate(scene(original, with_attachments=True) | own)
    )

    async def recorded(step: int) -> ModelReply | None:
        if step >= at:
            return None
        mask, key = sandbox.under_test.version.policy.mask, (await sandbox.client.get(task_id)).key
        return _reply(original, step, lambda text: moved(masking.mask(text, mask, str(key))[0], original.task.key, key))

    errors = await play(sandbox, task_id, case, recorded=recorded)
    forked = await sandbox.client.archive.get(task_id)
    errors += outages(forked)
    await sandbox.stop()
    origin = Origin(kind="fork", source=original.task.id, at=at)
    await client.archive.keep_fork(await sandbox.database.write(archive.dump, origin))
    return Fork(id=task_id, diff=diff(original, forked), error=" ".join(errors) or None)


async def _with_files(client: Client, sandbox: Sandbox, original: Trajectory, case: Case) -> Case:
    """Give a case the original's files. People's keep their ids, since the recorded replies may name them."""
    files = {}
    for task, attachment in {attachment.id: (task, attachment) for task, attachment in original.attachments}.values():
        content = base64.b64decode(attachment.base64) or await client.attachments.read(task.id, attachment.id)
        if attachment.id in case.peoples_attachments:
            examined = await media.examine(content, attachment.name)
            await sandbox.database.write(uploads.add_under_id, examined, attachment.id)
        else:
            files[attachment.id] = File(content, attachment.name)
    return case.with_files(files)


def _reply(original: Trajectory, step: int, masked: Callable[[str], str]) -> ModelReply:
    """The model's recorded reply at a step.

    It is masked as the new task masks, and has that one's handles, since the model is shown its own earlier replies.
    """
    text = next((e.text for e in original.events if isinstance(e, events.Planned) and e.step == step), None)
    calls = [
        CallPart(
            id="",
            name=alias(call.tool),
            arguments=masked(
                as_text(call.with_handles or (call.terms.unbound(call.proposed) if call.terms else call.proposed))
            ),
        )
        for call in original.calls
        if call.step == step
    ]
    said = [TextPart(text=masked(text))] if text else []
    return ModelReply(parts=[*said, *calls], finish_reason="stop", tokens=TokenUsage(input=0, output=0))
