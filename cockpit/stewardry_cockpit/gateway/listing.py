"""The tools that a gateway offers one caller."""

import asyncio
import time
from dataclasses import replace

from stewardry.errors import Unavailable
from stewardry.items import ConsentRequest
from stewardry.records.gateway import ANSWER_WITHIN
from stewardry.records.values import JsonObject, Record
from stewardry.records.versions import AgentVersion
from stewardry.store.gateway_sessions import SessionStanding
from stewardry_activities.builtin_tools import intend, read_link, set_phase, unseal
from stewardry_activities.builtin_tools.tool import BuiltinTool
from stewardry_activities.prompt.offers import offers
from stewardry_cockpit.gateway.callers import Calling
from stewardry_policies import gate
from stewardry_policies.gate.inputs import RuleVariables


class OfferedTool(Record):
    name: str
    description: str
    parameters: JsonObject
    """A JSON Schema, without the arguments that the policy fills."""
    writes: bool = False
    repeatable: bool = True


async def offered(calling: Calling) -> list[OfferedTool]:
    standing = await _with_own_tools(calling) if calling.standing.listed_per_task else calling.standing
    session = calling.gateway.session
    if standing.version is None:
        raise Unavailable(f"The tools of {session.agent} are not known, since one of its servers has never answered.")
    version = await calling.client.browse.version(standing.version)
    phases = version.policy.phases
    phase = standing.phase if standing.phase in phases else next(iter(phases), None)
    variables = RuleVariables(user=session.user, tenant=calling.client.tenant, phase=phase)
    tools = []
    for offer in offers(version).values():
        if gate.is_offered(tool := offer.tool, variables, granted=tool.name in standing.granted):
            definition = replace(offer, limit=None).definition if offer.limit else offer.definition
            repeatable = tool.repeatable or not tool.writes
            tools.append(OfferedTool(**definition | {"name": tool.name}, writes=tool.writes, repeatable=repeatable))
    return tools + _built_in(version, standing, phase)


def _built_in(version: AgentVersion, standing: SessionStanding, phase: str | None) -> list[OfferedTool]:
    described: list[tuple[BuiltinTool, str | None]] = [
        (set_phase.SET_PHASE, phase and set_phase.description(version, phase)),
        (read_link.READ_LINK, read_link.DESCRIPTION if standing.links else None),
        (intend.INTEND, intend.DESCRIPTION if version.has_intents else None),
        (unseal.UNSEAL, unseal.description(version) if version.seals else None),
    ]
    return [
        OfferedTool(name=tool.name, description=description, parameters=tool.parameters)
        for tool, description in described
        if description and tool.name not in version.tools
    ]


async def _with_own_tools(calling: Calling) -> SessionStanding:
    """The session, once a worker has listed the tools that only the caller's credentials are shown."""
    session, standing, deadline = calling.gateway.session, calling.standing, time.monotonic() + ANSWER_WITHIN
    if standing.task is None:
        await session.start(standing.number)
    while (standing := await session.standing()).pinned is None:
        pending = (await calling.client.get(standing.task_id)).pending if standing.task_id else []
        if consent := next((item for item in pending if isinstance(item, ConsentRequest)), None):
            raise Unavailable(f"First connect your account at {consent.service}: {consent.link}")
        if time.monotonic() > deadline:
            raise Unavailable(
                f"The tools of {session.agent} cannot be listed yet. Staff see why in {standing.task_id}."
            )
        await asyncio.sleep(0.05)
    return standing
