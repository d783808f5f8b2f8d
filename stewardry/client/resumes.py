"""Resuming many tasks at once, and finding out which of them go on."""

import asyncio
import secrets
import time
from collections.abc import Sequence

from temporalio.client import Client as TemporalClient

from stewardry.records.values import JsonObject
from stewardry.store import audit, holds
from stewardry.store.database import Database
from stewardry.temporal import commands
from stewardry.temporal.protocol import DELIVERY

_PATIENCE_SECONDS = 3.0


async def resume_each(
    temporal: TemporalClient, database: Database, handovers: Sequence[tuple[str, str]], payload: JsonObject
) -> list[str]:
    """Close each handover, given as the ids of its task and of itself, and return the ids of the tasks that go on.

    A task may have another handover, or be held again at once, as by a budget that is still too small. Only the task
    can tell, so this waits a moment for each. One that no worker has taken up by then counts as going on.
    """
    before = await database.read(holds.last_events, [task_id for task_id, _ in handovers])
    requests = [audit.Request(task_id, secrets.token_hex(16), item_id) for task_id, item_id in handovers]
    await database.write(audit.note_senders, "resume", payload.get("by"), requests)
    resumes = [(request.task, payload | {"id": request.item, DELIVERY: request.id}) for request in requests]
    signalled = dict.fromkeys(await commands.signal_each(temporal, "resume", resumes))
    goes_on, give_up = dict[str, bool](), time.monotonic() + _PATIENCE_SECONDS
    while (unsure := {task_id: before[task_id] for task_id in signalled.keys() - goes_on}) and (
        time.monotonic() < give_up
    ):
        await asyncio.sleep(0.05)
        goes_on |= await database.read(holds.going_on, unsure, [item_id for _, item_id in handovers])
    return [task_id for task_id in signalled if goes_on.get(task_id, True)]
