"""Recall: at a task's first step, and whenever a person says something new."""

from stewardry.client.memory import Library
from stewardry.errors import Unavailable
from stewardry.records.events import Recalled
from stewardry.records.memory import Recollection, owner
from stewardry.store import memories
from stewardry.store.steps import LatestStep
from stewardry_activities.memory.embedders import embedder
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.prompt.window import tokens_in
from stewardry_activities.runtime.task_context import TaskContext

FOUND = 8
NEWEST_FACTS = 5
"""Recalled whatever the goal, since "prefers e-mail" has no word in common with most goals that it bears on."""


async def recall(ctx: TaskContext, screen: Redactor, latest: LatestStep) -> list[Recalled]:
    if ctx.version.memory is None or (latest.step and not latest.unread):
        return []
    said = [*reversed(latest.unread.values()), latest.task.goal]
    query = ctx.today.secrets.out_of("\n".join(screen.filtered("input", text) for text in said))
    library, agent, user, error = Library(ctx.database), ctx.task.agent, owner(ctx.task.user), None
    try:
        by = embedder(ctx.version, ctx.runtime.transport, ctx.masking)
        found = await library.search(agent, query, user=user, limit=FOUND, embedder=by)
    except Unavailable as trouble:
        found, error = await library.search(agent, query, user=user, limit=FOUND), str(trouble)
    found += await ctx.database.read(memories.newest, agent, user, "fact", NEWEST_FACTS)
    kept: dict[str, Recollection] = {}
    room = ctx.version.context.share("recall")
    for memory in found:
        memory = memory.model_copy(update={"text": screen.filtered("results", memory.text)})
        size = tokens_in(memory.text + memory.source) + 10
        if memory.id not in kept and size <= room and not (memory.kind == "fact" and memory.source == ctx.task.id):
            kept[memory.id], room = memory, room - size
    changed = list(kept.values()) != latest.state.recalled
    return [Recalled(step=latest.task.step + 1, memories=tuple(kept.values()), error=error)] if changed or error else []
