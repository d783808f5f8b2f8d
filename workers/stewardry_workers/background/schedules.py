"""Keeping Temporal's Schedules in step with agents' cron triggers."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleUpdate,
)

from stewardry.config.agent import AgentSettings
from stewardry.config.triggers import Trigger
from stewardry.errors import TaskNotFound
from stewardry.records.tasks import SCHEDULED
from stewardry.records.tenants import full_id
from stewardry.store import agents
from stewardry.store.database import Database
from stewardry.temporal import fairness, protocol
from stewardry.temporal.commands import explained
from stewardry_policies import triggers
from stewardry_workers.background.clock_changes import schedule_spec

_CATCH_UP = timedelta(hours=1)
"""A run that Temporal was down for is made up this long after its time."""


async def sync(temporal: Client, database: Database, queue: str, settings: AgentSettings) -> None:
    """Create, update and delete Schedules, so that they match an agent's cron triggers.

    Postgres knows of a schedule before it is made and until it is gone, so a crash leaves none behind.
    """
    agent = settings.name
    crons = {f"{queue}/{agent}/{name}": name for name, trigger in settings.triggers.items() if trigger.cron}
    for stale_id in await database.write(agents.add_schedules, agent, list(crons)):
        await _delete(temporal, database, stale_id)
    for schedule_id, name in crons.items():
        schedule = await asyncio.to_thread(_schedule, queue, agent, name, settings.triggers[name])
        with explained(schedule_id):
            await _put(temporal, schedule_id, schedule)


async def retire(temporal: Client, database: Database, agent: str) -> list[str]:
    """Delete the Schedules of an agent that is gone, and return their ids.

    One that an operator has paused is left, so that it is still paused if the agent comes back.
    """
    deleted = []
    for schedule_id in await database.write(agents.add_schedules, agent, []):
        with suppress(TaskNotFound), explained(schedule_id):
            if (await temporal.get_schedule_handle(schedule_id).describe()).schedule.state.paused:
                continue
        await _delete(temporal, database, schedule_id)
        deleted.append(schedule_id)
    return deleted


async def _delete(temporal: Client, database: Database, schedule_id: str) -> None:
    with suppress(TaskNotFound), explained(schedule_id):
        await temporal.get_schedule_handle(schedule_id).delete()
    await database.write(agents.drop_schedule, schedule_id)


def _schedule(queue: str, agent: str, name: str, trigger: Trigger) -> Schedule:
    overlap = ScheduleOverlapPolicy.SKIP if trigger.overlap == "skip" else ScheduleOverlapPolicy.ALLOW_ALL
    task_input = triggers.task_input(agent, name, trigger, {})
    return Schedule(
        action=ScheduleActionStartWorkflow(
            protocol.WORKFLOW,
            task_input.model_dump(exclude_none=True),
            id=full_id(task_input.tenant, f"{SCHEDULED}{agent}-{name}"),
            task_queue=queue,
            priority=fairness.of_workflow(task_input, trigger.priority),
        ),
        spec=schedule_spec(trigger.cron or "", trigger.time_zone),
        policy=SchedulePolicy(overlap=overlap, catchup_window=_CATCH_UP),
    )


async def _put(temporal: Client, schedule_id: str, schedule: Schedule) -> None:
    """Create a schedule, or update it. One that an operator has paused stays paused."""
    try:
        await temporal.create_schedule(schedule_id, schedule)
    except ScheduleAlreadyRunningError:
        await temporal.get_schedule_handle(schedule_id).update(
            lambda existing: ScheduleUpdate(replace(schedule, state=existing.description.schedule.state))
        )
