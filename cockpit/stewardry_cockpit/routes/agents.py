"""Agents as a whole. These are for staff."""

from fastapi import APIRouter, Depends
from pydantic import Field, StrictFloat, StrictInt

from stewardry.client.controls import Lift
from stewardry.config.field_types import Name
from stewardry.config.validation import ConfigModel, read
from stewardry.records.oversight import Agreement, Halt, Proposed, Spending, WriteInFlight
from stewardry.records.signals import Signed
from stewardry.records.statistics import Overview
from stewardry.records.tenants import Tenant
from stewardry.records.values import Record, is_none
from stewardry_cockpit.dependencies import (
    Admin,
    Body,
    Cockpit,
    Limit,
    Operator,
    Platform,
    Reading,
    Segment,
    allowed_to,
    taking,
)
from stewardry_policies.triggers import may_reach

router = APIRouter(tags=["agents"], dependencies=[Depends(allowed_to("read"))])


class AgentSummary(Record):
    name: str
    version: str | None
    requesters: bool
    triggers: dict[str, str]
    """Each is `webhook`, or its cron expression."""


class HaltRequest(Signed):
    agent: Name | None = None
    """The default is every agent."""
    tenant: Tenant = None
    """The default is the caller's, or else everyone's tasks."""


class LiftRequest(HaltRequest, Lift):
    pass


class Budget(ConfigModel):
    today: StrictFloat | None = None
    today_tokens: StrictInt | None = None
    tenant: Tenant = None
    """Whose part of the day to change. The default is the caller's, or else the whole."""


class ResumeOutage(Signed):
    outage: str
    """As the handovers have it."""


class Halted(Record):
    in_flight: list[WriteInFlight]
    warning: str | None = Field(default=None, exclude_if=is_none)
    """Says that no task or token has the tenant. The halt stands all the same."""


class Released(Record):
    resumed: list[str]


@router.get("/agents")
async def agents(reader: Reading) -> list[AgentSummary]:
    """A tenant is shown only the triggers that can reach its tasks."""
    tenant, summaries = reader.client.tenant, []
    for agent in await reader.agents():
        shown = {name: t.cron or "webhook" for name, t in agent.triggers.items() if not tenant or may_reach(t, tenant)}
        summaries.append(AgentSummary(**dict(agent) | {"triggers": shown}))
    return summaries


@router.get("/tenants")
async def tenants(reader: Reading) -> list[str]:
    """The first 1,000 of those that have a task or a token."""
    return await reader.tenants()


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
    """Replaces an agent's `daily_cost`, its `daily_unpriced_tokens` or both, until the day turns.

    Within a tenant it replaces that tenant's part, which its own admin cannot raise above what the platform allows.
    """
    new = read(Budget, body, "The budget")
    return Released(
        resumed=await service.client.controls.set_budget(
            agent, new.today, today_tokens=new.today_tokens, tenant=new.tenant
        )
    )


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


@router.get("/halts")
async def halts(reader: Reading) -> list[Halt]:
    return await reader.halts()


@router.post("/halt", openapi_extra=taking(HaltRequest))
async def halt(caller: Operator, body: Body, service: Cockpit, platform: Platform) -> Halted:
    """The emergency stop. Once it has answered, no write starts."""
    request = read(HaltRequest, body | {"by": caller.name}, "The halt")
    writes = await service.client.controls.halt(request.agent, by=request.by, note=request.note, tenant=request.tenant)
    if caller.tenant or not (tenant := request.tenant or service.client.tenant):
        return Halted(in_flight=writes)
    return Halted(in_flight=writes, warning=(await platform.client.controls.tenant_warnings([tenant])).get(tenant))


@router.post("/lift", openapi_extra=taking(LiftRequest, "note"))
async def lift(caller: Operator, body: Body, service: Cockpit) -> Released:
    """Ends a halt, with all of its stops."""
    request = read(LiftRequest, body | {"by": caller.name}, "The lift")
    return Released(
        resumed=await service.client.controls.lift(
            request.agent, by=request.by, seen=request.seen, tenant=request.tenant
        )
    )
