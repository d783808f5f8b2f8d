"""The inbox, and agents as a whole. These are for staff."""

from typing import Literal

from fastapi import APIRouter, Depends
from pydantic import StrictFloat

from stewardry.client.controls import Lift
from stewardry.client.pages import Page
from stewardry.config.field_types import Name
from stewardry.config.validation import ConfigModel, read
from stewardry.records.oversight import Agreement, Halt, Proposed, Spending, WriteInFlight
from stewardry.records.signals import Signed
from stewardry.records.statistics import Overview
from stewardry.records.tasks import InboxEntry
from stewardry.records.trigger_events import TriggerLogEntry
from stewardry.records.values import Record
from stewardry_cockpit.dependencies import Admin, Body, Cockpit, Limit, Operator, Reading, Segment, ranking, taking

router = APIRouter(tags=["agents"], dependencies=[Depends(ranking("viewer"))])


class AgentSummary(Record):
    name: str
    version: str | None
    requesters: bool
    triggers: dict[str, str]
    """Each is `webhook`, or its cron expression."""


class HaltRequest(Signed):
    agent: Name | None = None
    """The default is every agent."""


class LiftRequest(HaltRequest, Lift):
    pass


class Budget(ConfigModel):
    today: StrictFloat


class ResumeOutage(Signed):
    outage: str
    """As the handovers have it."""


class Halted(Record):
    in_flight: list[WriteInFlight]


class Released(Record):
    resumed: list[str]


@router.get("/inbox")
async def inbox(
    reader: Reading,
    agent: str | None = None,
    kind: Literal["approval", "question", "unknown_outcome", "handover"] | None = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Page[InboxEntry]:
    """What waits for staff, the oldest first."""
    return await reader.inbox(agent, kind, limit, cursor)


@router.get("/agents")
async def agents(reader: Reading) -> list[AgentSummary]:
    return [
        AgentSummary(**dict(agent) | {"triggers": {name: t.cron or "webhook" for name, t in agent.triggers.items()}})
        for agent in await reader.agents()
    ]


@router.get("/overview")
async def overview(reader: Reading, agent: str | None = None, since: str = "30d") -> Overview:
    """The figures of the tasks that were started in a period."""
    return await reader.overview(agent, since)


@router.get("/spending")
async def spending(reader: Reading, agent: str | None = None) -> list[Spending]:
    """Today's, in UTC."""
    return await reader.spending(agent)


@router.post("/agents/{agent}/budget", openapi_extra=taking(Budget))
async def budget(_: Admin, agent: Segment, body: Body, service: Cockpit) -> Released:
    """Replaces an agent's `daily_cost` until the day turns."""
    return Released(resumed=await service.client.controls.set_budget(agent, read(Budget, body, "The budget").today))


@router.post("/agents/{agent}/resume", openapi_extra=taking(ResumeOutage))
async def resume_outage(caller: Operator, agent: Segment, body: Body, service: Cockpit) -> Released:
    """Resumes all of an agent's tasks that are handed over for one outage."""
    request = read(ResumeOutage, body | {"by": caller.name}, "The resume")
    resumed = await service.client.resume_all(agent=agent, outage=request.outage, by=request.by, note=request.note)
    return Released(resumed=resumed)


@router.get("/agreement")
async def agreement(reader: Reading, agent: str | None = None, since: str = "30d") -> list[Agreement]:
    """How often people have agreed with each tool's calls."""
    return await reader.agreement(agent, since)


@router.get("/proposals")
async def proposals(reader: Reading, agent: str | None = None, limit: Limit = 50) -> list[Proposed]:
    """The oldest calls that were made in shadow and that nobody has marked."""
    return await reader.proposals(agent, limit)


@router.get("/arrivals")
async def arrivals(
    reader: Reading, agent: str | None = None, limit: Limit = 50, cursor: str | None = None
) -> Page[TriggerLogEntry]:
    """The events that webhooks have brought, the newest first."""
    return await reader.arrivals(agent, limit, cursor)


@router.get("/halts")
async def halts(reader: Reading) -> list[Halt]:
    return await reader.halts()


@router.post("/halt", openapi_extra=taking(HaltRequest))
async def halt(caller: Operator, body: Body, service: Cockpit) -> Halted:
    """The emergency stop. Once it has answered, no write starts."""
    request = read(HaltRequest, body | {"by": caller.name}, "The halt")
    return Halted(in_flight=await service.client.controls.halt(request.agent, by=request.by, note=request.note))


@router.post("/lift", openapi_extra=taking(LiftRequest, "note"))
async def lift(caller: Operator, body: Body, service: Cockpit) -> Released:
    """Ends a halt, with all of its stops."""
    request = read(LiftRequest, body | {"by": caller.name}, "The lift")
    return Released(resumed=await service.client.controls.lift(request.agent, by=request.by, seen=request.seen))
