"""Recall: at a task's first step, and whenever a person says something new."""

from functools import partial

from stewardry.client.memory import Memories
from stewardry.errors import Unavailable
from stewardry.records.events import Recalled
from stewardry.records.memory import Recollection, owner
from stewardry.store import memories
from stewardry.store.steps import LatestStep
from stewardry_activities.memory.embedders import embedder
from stewardry_activities.memory.embedding_costs import send_for_task
from stewardry_activities.models.budget import BudgetGuard
from stewardry_activities.models.tokens import tokens_in
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.runtime.task_context import TaskContext

FOUND = 8
NEWEST_FACTS = 5
"""How many of the newest facts are recalled whatever the goal.

A fact such as "prefers e-mail" has no word in common with most of the goals that it bears on.
"""


async def recall(ctx: TaskContext, redactor: Redactor, latest: LatestStep, budget: BudgetGuard) -> list[Recalled]:
    """Search memory for the goal and the unread messages, and keep as much as fits the prompt's share for it.

    Returns an event if what is recalled has changed, or if the search by meaning failed. Otherwise the list is empty.
    """
    if ctx.version.memory is None or (latest.step and not latest.unread):
        return []
    texts = [*reversed(latest.unread.values()), latest.task.goal]
    query = ctx.deployed.secrets.out_of("\n".join(redactor.filtered("input", text) for text in texts))
    database = ctx.database.for_tenant(ctx.task.tenant)
    memory_store, agent, user, error = Memories(database), ctx.task.agent, owner(ctx.task.user), None
    try:
        embedding_model = embedder(ctx.version, partial(send_for_task, ctx, budget), ctx.masking)
        found = await memory_store.search(agent, query, user=user, limit=FOUND, embedder=embedding_model)
    except Unavailable as failure:
        found, error = await memory_store.search(agent, query, user=user, limit=FOUND), str(failure)
    found += await database.read(memories.newest, agent, user, "fact", NEWEST_FACTS)
    kept: dict[str, Recollection] = {}
    room = ctx.version.context.share("recall")
    for memory in found:
        memory = memory.model_copy(update={"text": redactor.filtered("results", memory.text)})
        size = tokens_in(memory.text + memory.source) + 10
        if memory.id not in kept and size <= room and not (memory.kind == "fact" and memory.source == ctx.task.id):
            kept[memory.id], room = memory, room - size
    changed = list(kept.values()) != latest.state.recalled
    return [Recalled(step=latest.task.step + 1, memories=tuple(kept.values()), error=error)] if changed or error else []
