"""Showing a reply while the model writes it."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from stewardry.errors import InvalidInput
from stewardry.records.values import clean
from stewardry.store import tasks
from stewardry_activities.models import leaked_calls
from stewardry_activities.models.reasoning import without_reasoning
from stewardry_activities.plan.endings import MAX_OUTPUT
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.runtime.task_context import TaskContext

_EVERY = 0.05
_UNFINISHED = re.compile(r"\[\w{0,30}$|[\ud800-\udbff]$")
"""The start of a placeholder, or half a character."""


def wanted(ctx: TaskContext) -> bool:
    """Whether to show this task's replies while they are written.

    Not if anything must pass judgement on the whole reply before the user reads a word of it.
    """
    version, task = ctx.version, ctx.task
    judged = version.policy.filters.output or version.policy.grounded_answer is not None or version.output is not None
    reviewed = version.success and not version.conversation
    has_reader = (task.user or version.conversation) and not task.lineage
    return bool(has_reader and not judged and not reviewed and any(model.stream for model in version.chain()))


@asynccontextmanager
async def drafting(
    ctx: TaskContext, redactor: Redactor, tools: Sequence[str]
) -> AsyncIterator[Callable[[str], None] | None]:
    """Yield a callback that takes each piece of a reply's text and publishes the draft, or None if none is wanted.

    The stream never waits for Postgres, and a failed reply is taken back.
    """
    if not wanted(ctx):
        yield None
        return
    pieces: list[str] = []
    step, ended = ctx.task.step + 1, asyncio.Event()

    async def publish() -> None:
        shown = 0
        while not ended.is_set():
            if (count := len(pieces)) > shown:
                shown, draft = count, leaked_calls.before_any(without_reasoning("".join(pieces)), tools)
                draft = _UNFINISHED.sub("", draft)[:MAX_OUTPUT]
                draft = clean(draft.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
                await redactor.look_up(draft)
                with suppress(InvalidInput):
                    await ctx.database.change(tasks.draft, ctx.key, step, redactor.unsealed(redactor.restored(draft)))
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), _EVERY)

    async def take_back() -> None:
        await publishing
        await ctx.database.change(tasks.draft, ctx.key, step, "")

    publishing = ctx.runtime.detach(publish())
    try:
        yield pieces.append
    except BaseException:
        ended.set()
        await asyncio.shield(ctx.runtime.detach(take_back()))
        raise
    ended.set()
    await asyncio.shield(publishing)
