"""The messages for a step's large results, which `steps.latest` leaves in Postgres. Each is read by itself."""

import json

from stewardry.records.calls import Result
from stewardry.records.large_values import LARGE, off_loop, parsed
from stewardry.records.messages import PromptMessage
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
        result = await stored_result(ctx, call_id)
        assert result is not None
        return await off_loop(result_message, call_id, result, redactor)


async def stored_result(ctx: TaskContext, call_id: str) -> Result | None:
    """Return a call's result. A large one waits for its turn, and is parsed once the connection is given back."""
    text = await ctx.database.read(calls.result_text, ctx.key, call_id, LARGE)
    if text == "":
        await take_turn()
        text = await ctx.database.read(calls.result_text, ctx.key, call_id)
        return Result(**await off_loop(parsed, text)) if text else None
    return Result(**json.loads(text)) if text else None
