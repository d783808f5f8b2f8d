"""The lists of tasks, open items, writes and trigger events, with their one search and their one check of scope."""

import sys
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

import asyncpg

from stewardry.config.roles import EVERYTHING, Scope
from stewardry.records.calls import idempotency_key
from stewardry.records.filters import Filters, TaskFilters
from stewardry.records.tasks import InboxEntry, Task
from stewardry.records.trajectories import LedgerRow
from stewardry.records.trigger_events import TriggerLogEntry
from stewardry.store import holds
from stewardry.store.session import Session
from stewardry.store.tasks import from_row

Position = tuple[datetime, str]
"""A row's place in its list: its time, and something that breaks a tie."""

RARE = 2000
"""A term that fewer rows have is looked up in the index. For the others, the list's own order finds a page sooner."""
_CHANGED_NOTHING = ("refused", "unsent", "not_landed")


@dataclass(frozen=True)
class Span:
    """Which of the rows that pass the filters are wanted."""

    limit: int
    after: Position | None = None
    """Of the last row of the page before."""
    scope: Scope = EVERYTHING


async def tasks(sql: Session, filters: TaskFilters, span: Span) -> list[Task]:
    """Return tasks, the newest first."""
    rows = await _rows(sql, "lists.tasks", "lists.task_terms", filters, span)
    return await holds.restate_tasks(sql, [from_row(row) for row in rows])


async def inbox(
    sql: Session, filters: Filters, span: Span, *, for_staff: bool, kind: str | None = None, family: UUID | None = None
) -> list[InboxEntry]:
    """Return what waits for staff, or for anyone, the oldest first. `family` is a task, with all below it.

    One entry stands for all of an outage's handovers, unless particular ones are looked for.
    """
    grouped = not (family or filters.search or filters.since or filters.until)
    which = {"for_staff": for_staff, "kind": kind, "family": family, "grouped": grouped}
    rows = await _rows(sql, "lists.inbox", "lists.task_terms", filters, span, **which)
    return await holds.restate_entries(sql, [InboxEntry(**row) for row in rows])


async def writes(sql: Session, filters: Filters, span: Span, *, oldest_first: bool) -> list[tuple[Position, LedgerRow]]:
    """Return the ledger's attempts, each after its position. An agent's include those of its sub-agents."""
    rows = await _rows(sql, "lists.writes", "lists.task_terms", filters, span, oldest_first=oldest_first)
    keys = [idempotency_key(row["key"], row["step"], row["position"]) for row in rows]
    undos = {undo["undoes"]: undo["id"] for undo in await sql.rows("task_writes.undone", keys)}
    return [
        ((row["at"], str(row["claim"])), _attempt(row, key, undos.get(key)))
        for row, key in zip(rows, keys, strict=True)
    ]


def _attempt(row: asyncpg.Record, key: str, undo: str | None) -> LedgerRow:
    # A call has no result if its task ended before a person said that it had landed.
    result = row["result"] or ("ok" if key in row["resolved_as_landed"] else None)
    undone_by = None if row["outcome"] in _CHANGED_NOTHING else undo
    return LedgerRow(**{**row, "result": result}, idempotency_key=key, undone_by=undone_by)


async def arrivals(sql: Session, filters: Filters, span: Span) -> list[TriggerLogEntry]:
    """Return trigger events, the newest first."""
    number = int(span.after[1]) if span.after and span.after[1].isdecimal() and len(span.after[1]) < 19 else 0
    rows = await _rows(sql, "lists.arrivals", "lists.arrival_terms", filters, span, after_number=number)
    return [TriggerLogEntry(**row) for row in rows]


async def _rows(
    sql: Session, name: str, terms_query: str, filters: Filters, span: Span, **own: object
) -> list[asyncpg.Record]:
    """Run a list's query, and return the rows that have every term: each word of the search, the tool, the approver.

    If a term is rare, only the rows that have it are read. If all are common, the first rows of the list are read, and
    nearly always fill the page. If they do not, both ways are tried again with four times the reach.
    """
    if span.scope.empty:
        return []
    await sql.use_custom_plans()
    after, after_id = span.after or (None, None)
    given = dict(filters) | own | {"limit": span.limit, "after": after, "after_id": after_id}
    given |= {"scope_agents": span.scope.agents, "scope_versions": span.scope.versions}
    reach = max(RARE, 2 * span.limit)
    while True:
        terms = []
        if filters.search or filters.tool or filters.approver:
            terms = await sql.rows_by_keywords(terms_query, **given, reach=reach, last_character=chr(sys.maxunicode))
        if filters.search and not any(term["is_word"] for term in terms):
            return []
        rare = min((term for term in terms if term["count"] < reach), key=lambda term: term["count"], default=None)
        window = None if rare else reach if terms else span.limit + 1
        ranges = {"lows": [term["low"] for term in terms], "highs": [term["high"] for term in terms]}
        rare_range = {"rare_low": rare["low"] if rare else None, "rare_high": rare["high"] if rare else None}
        rows = await sql.rows_by_keywords(name, **given, **ranges, **rare_range, window=window)
        if not rows or rows[-1]["place"] != window:
            return rows
        reach *= 4
