"""The inbox, the ledger and trigger events, and the filters that they share with tasks. These are for staff."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse

from stewardry.client.pages import Page
from stewardry.records.filters import ArrivalArguments, FilterArguments
from stewardry.records.trajectories import LedgerRow
from stewardry.records.trigger_events import TriggerLogEntry
from stewardry_cockpit import item_details
from stewardry_cockpit.dependencies import Limit, Reading, allowed_to

router = APIRouter(tags=["lists"], dependencies=[Depends(allowed_to("read"))])

When = Annotated[str | None, Query(description="A time with its zone, a day in UTC, or how long ago, such as 30d.")]


async def _arrival_filters(
    agent: str | None = None,
    q: Annotated[str | None, Query(description="Words that must all be there, or the starts of words.")] = None,
    since: When = None,
    until: When = None,
) -> ArrivalArguments:
    return {"agent": agent, "search": q, "since": since, "until": until}


_ArrivalsFiltered = Annotated[ArrivalArguments, Depends(_arrival_filters)]


async def _filters(shared: _ArrivalsFiltered, tool: str | None = None, approver: str | None = None) -> FilterArguments:
    return {**shared, "tool": tool, "approver": approver}


Filtered = Annotated[FilterArguments, Depends(_filters)]


@router.get("/inbox")
async def inbox(
    reader: Reading,
    filters: Filtered,
    kind: Literal["approval", "question", "consent", "unknown_outcome", "handover"] | None = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Page[item_details.DetailedEntry]:
    """What waits for staff, the oldest first."""
    return await item_details.of_inbox(reader, await reader.inbox(filters, kind, limit, cursor))


@router.get("/writes")
async def writes(reader: Reading, filters: Filtered, limit: Limit = 50, cursor: str | None = None) -> Page[LedgerRow]:
    """The ledger: each attempt to send a write, the newest first."""
    return await reader.writes(filters, limit, cursor)


@router.get("/writes.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
async def writes_csv(reader: Reading, filters: Filtered) -> StreamingResponse:
    """All of those attempts, the oldest first, as CSV that is safe to open in a spreadsheet."""
    pieces = reader.writes_csv(filters)
    first = await anext(pieces)  # A bad filter or an outage still gets a status of its own.

    async def whole() -> AsyncIterator[str]:
        yield first.text
        async for piece in pieces:
            yield piece.text

    headers = {"Content-Disposition": 'attachment; filename="writes.csv"'}
    return StreamingResponse(whole(), headers=headers, media_type="text/csv")


@router.get("/arrivals")
async def arrivals(
    reader: Reading, filters: _ArrivalsFiltered, limit: Limit = 50, cursor: str | None = None
) -> Page[TriggerLogEntry]:
    """The events that webhooks have brought, the newest first."""
    return await reader.arrivals(filters, limit, cursor)
