"""What tasks leave in Temporal and in Postgres."""

from collections.abc import Iterable
from dataclasses import dataclass

import asyncpg
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

_ACTIONS = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED: 1,
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED: 1,
    EventType.EVENT_TYPE_TIMER_STARTED: 1,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED: 1,
    EventType.EVENT_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED: 1,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED: 1,
    EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES: 1,
    EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED: 2,
}


@dataclass(frozen=True, kw_only=True)
class History:
    size: int
    """Bytes, as the server counts them against its limit."""
    events: int
    actions: int


async def history_of(temporal: Client, workflow_ids: Iterable[str]) -> History:
    """Of these workflows together, with the runs that they continued from."""
    size = events = actions = 0
    for workflow_id in workflow_ids:
        run_id = None
        while run_id != "":
            handle = temporal.get_workflow_handle(workflow_id, run_id=run_id)
            run = (await handle.fetch_history()).events
            size += (await handle.describe()).raw_info.history_size_bytes
            events += len(run)
            actions += _actions(run)
            run_id = run[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return History(size=size, events=events, actions=actions)


def _actions(run: Iterable[HistoryEvent]) -> int:
    """As Temporal Cloud bills them: a retry is one more, and the local activities of a workflow task are one in all.

    Queries and activities' heartbeats are billed too, but leave nothing in a history.
    """
    count, with_local_activities = 0, set()
    for event in run:
        count += _ACTIONS.get(event.event_type, 0) + max(event.activity_task_started_event_attributes.attempt - 1, 0)
        if (marker := event.marker_recorded_event_attributes).marker_name == "core_local_activity":
            with_local_activities.add(marker.workflow_task_completed_event_id)
    return count + len(with_local_activities)


@dataclass(frozen=True, kw_only=True)
class Stored:
    rows: int
    size: int
    """Bytes of tables and indexes, with the dead rows that no vacuum has yet removed."""
    log: int
    """Bytes of the server's write-ahead log."""

    def __sub__(self, earlier: "Stored") -> "Stored":
        return Stored(rows=self.rows - earlier.rows, size=self.size - earlier.size, log=self.log - earlier.log)


async def stored_in(database_url: str) -> Stored:
    connection = await asyncpg.connect(database_url)
    try:
        log = await connection.fetchval("select (pg_current_wal_insert_lsn() - '0/0')::bigint")
        tables = await connection.fetch(
            "select relid::regclass::text, pg_total_relation_size(relid) from pg_stat_user_tables"
        )
        rows = [await connection.fetchval(f"select count(*) from {name}") for name, _ in tables]
        return Stored(rows=sum(rows), size=sum(size for _, size in tables), log=log)
    finally:
        await connection.close()
