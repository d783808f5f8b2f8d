"""Keeping the audit log's latest checkpoint in Temporal, beyond the reach of whoever can write to Postgres.

It is the note of a paused Schedule, which Temporal keeps for good and which needs no worker.
"""

from dataclasses import replace

from pydantic import ValidationError
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
    ScheduleUpdateInput,
)

from stewardry.errors import Refused, TaskNotFound
from stewardry.records.audit import AuditCheckpoint
from stewardry.records.values import Record
from stewardry.temporal.commands import explained


class Anchor(Record):
    checkpoint: AuditCheckpoint
    tenants: str | None = None
    """The digest of where the tenants' chains stood at that checkpoint."""
    accepted: str | None = None
    """The digest of the damage that a person has accepted."""


def _schedule_id(queue: str) -> str:
    return f"{queue}:audit-checkpoint"


async def read(temporal: Client, queue: str) -> Anchor | None:
    """Raises `Refused` if someone has written over it."""
    try:
        with explained(_schedule_id(queue)):
            described = await temporal.get_schedule_handle(_schedule_id(queue)).describe()
        return Anchor.model_validate_json(described.schedule.state.note or "")
    except TaskNotFound:
        return None
    except ValidationError:
        raise Refused(f"The note of Temporal's schedule {_schedule_id(queue)} is no longer a checkpoint.") from None


async def write(temporal: Client, queue: str, anchor: Anchor, *, exists: bool) -> None:
    name, state = _schedule_id(queue), ScheduleState(paused=True, note=anchor.model_dump_json(exclude_none=True))

    def with_note(existing: ScheduleUpdateInput) -> ScheduleUpdate:
        return ScheduleUpdate(replace(existing.description.schedule, state=state))

    with explained(name):
        if not exists:
            never_run = ScheduleActionStartWorkflow("AuditCheckpoint", id=name, task_queue=name)
            try:
                await temporal.create_schedule(name, Schedule(action=never_run, spec=ScheduleSpec(), state=state))
                return
            except ScheduleAlreadyRunningError:
                pass
        await temporal.get_schedule_handle(name).update(with_note)
