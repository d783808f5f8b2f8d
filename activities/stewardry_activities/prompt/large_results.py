"""The messages for a step's large results, which `steps.latest` leaves in Postgres. Each is read by itself."""

from stewardry.records.large_values import off_loop
from stewardry.records.steps import PromptMessage
from stewardry.store import calls
from stewardry.store.steps import LatestStep
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.prompt.transcript import result_message
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.large_results import holding_turn, take_turn


async def messages(ctx: TaskContext, latest: LatestStep, redactor: Redactor) -> dict[str, PromptMessage]:
    """Return each one's message, by the id of its call."""
    return {call_id: await _message(ctx, call_id, redactor) for call_id in latest.large}


async def _message(ctx: TaskContext, call_id: str, redactor: Redactor) -> PromptMessage:
    async with holding_turn():
        await take_turn()
        result = await ctx.database.read(calls.result_by_id, ctx.key, call_id)
        assert result is not None
        return await off_loop(result_message, call_id, result, redactor)
