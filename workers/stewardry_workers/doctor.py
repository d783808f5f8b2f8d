"""Trying every connection of a deployment, and saying what to mend. Nothing is changed, and no model is paid."""

import asyncio
import os
from collections.abc import Awaitable, Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx2
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.service import RPCError

from stewardry.agent import Agent
from stewardry.config.agent import Model
from stewardry.errors import StewardryError, Unavailable
from stewardry.records.values import Record
from stewardry.settings import Settings
from stewardry.store import agents, holds, migrations
from stewardry.store.database import Database
from stewardry.temporal import commands
from stewardry.temporal.codec import key_ids
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.errors import ModelError
from stewardry_activities.runtime import http
from stewardry_activities.runtime.agents import load_deployed
from stewardry_workers.telemetry import traces
from stewardry_workers.worker import queues_to_poll

_TIMEOUT_SECONDS = 15
_POLLED_WITHIN = timedelta(seconds=70)
"""A worker renews its poll every minute."""


class Diagnosis(Record):
    subject: str
    well: bool
    detail: str


async def examine(settings: Settings, agents: Sequence[Agent]) -> list[Diagnosis]:
    """Run every check at once, and return a diagnosis for each."""
    models = {(m.name, m.base_url, m.api_key_env): m for agent in agents for m in agent.settings.model.chain()}
    async with httpx2.AsyncClient(timeout=_TIMEOUT_SECONDS - 2, verify=http.tls()) as web:
        checks = {
            "Postgres": _postgres(settings, agents),
            "Temporal": _temporal(settings),
            **{f"Workers on {queue}": _workers(settings, queue) for queue in queues_to_poll(agents, settings, ())},
            **{f"Agent {agent.name}": _agent(agent) for agent in agents},
            **{
                f"Model {model.name}" + f" ({n})" * (n > 1): _model(web, model)
                for n, model in enumerate(models.values(), 1)
            },
            **({"Traces": _collector(web, url)} if (url := traces.endpoint()) else {}),
            **({"Single sign-on": _issuer(web, url)} if (url := os.environ.get("STEWARDRY_OIDC_ISSUER")) else {}),
        }
        return list(await asyncio.gather(*(_diagnosis(*check) for check in checks.items())))


async def _diagnosis(subject: str, check: Awaitable[str]) -> Diagnosis:
    try:
        return Diagnosis(subject=subject, well=True, detail=await asyncio.wait_for(check, _TIMEOUT_SECONDS))
    except TimeoutError:
        return Diagnosis(
            subject=subject,
            well=False,
            detail=f"No answer within {_TIMEOUT_SECONDS} s. Check its address, and any firewall.",
        )
    except (StewardryError, ModelError) as error:
        return Diagnosis(subject=subject, well=False, detail=str(error))


async def _postgres(settings: Settings, served: Sequence[Agent]) -> str:
    database = await Database.connect(settings.database_url or "", size=1)
    try:
        server = await database.read(migrations.server)
        if await database.read(migrations.pending):
            raise Unavailable("The database is not set up for this release. Run `stewardry migrate`.")
        await database.read(agents.ensure_readable, key_ids(settings.payload_keys))
        names, halts = await database.read(agents.names), await database.read(holds.halts)
    finally:
        await database.close()
    if not server.vector and any(agent.settings.memory and agent.settings.memory.embeddings for agent in served):
        raise Unavailable("An agent uses embeddings, and this server lacks pgvector. Install it there.")
    if server.most - server.used < settings.pool_size:
        raise Unavailable(
            f"{server.used} of {server.most} connections are in use. Lower STEWARDRY_POOL_SIZE, or add PgBouncer."
        )
    halted = f" Halted: {', '.join(halt.agent for halt in halts)}." if halts else ""
    return f"Version {server.version.split()[0]}, up to date. Agents: {', '.join(names) or 'none so far'}.{halted}"


async def _temporal(settings: Settings) -> str:
    temporal = await settings.connect_temporal()
    namespace = await commands.namespace(temporal)
    days, negation = (
        namespace.config.workflow_execution_retention_ttl.seconds / 86_400,
        "" if settings.payload_keys else "not ",
    )
    return f"The namespace {temporal.namespace} keeps histories for {days:g} d. Payloads are {negation}encrypted."


async def _workers(settings: Settings, queue: str) -> str:
    kind = (
        TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW
        if queue == settings.task_queue
        else TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY
    )
    try:
        temporal = await settings.connect_temporal()
        request = DescribeTaskQueueRequest(
            namespace=temporal.namespace, task_queue=TaskQueue(name=queue), task_queue_type=kind
        )
        response = await temporal.workflow_service.describe_task_queue(request)
    except (RPCError, Unavailable):
        raise Unavailable("Temporal cannot be asked.") from None
    recent = [
        poller
        for poller in response.pollers
        if datetime.now(UTC) - poller.last_access_time.ToDatetime(UTC) < _POLLED_WITHIN
    ]
    if not recent:
        raise Unavailable(
            "None has polled in the last minute. Run `stewardry worker PATH`, with the same STEWARDRY_TASK_QUEUE."
        )
    builds = {poller.deployment_options.build_id for poller in recent}
    if (current := response.versioning_info.current_deployment_version.build_id) not in builds:
        raise Unavailable(
            f"Tasks go to {f'the build {current}' if current else 'workers with no build'}, and none polls. Run "
            f"`temporal worker deployment set-current-version --deployment-name {settings.task_queue} "
            + (f"--build-id {max(builds)}`." if max(builds) else "--unversioned`.")
        )
    idle = ", ".join(sorted(build or "unversioned" for build in builds - {current}))
    return (
        f"{len({poller.identity for poller in recent})} polled in the last minute."
        + f" These get no tasks: {idle}." * bool(idle)
    )


async def _agent(agent: Agent) -> str:
    deployed = await load_deployed(agent)
    return f"Version {deployed.version.id}. Its sources list {len(deployed.listed)} tools."


async def _model(web: httpx2.AsyncClient, model: Model) -> str:
    endpoints = Endpoints(os.environ)
    url, key = endpoints.credentials(model)
    headers = {"Authorization": f"Bearer {key}", **endpoints.headers(model)}
    status = await _status(
        web.get(f"{url.rstrip('/')}/models", headers=headers), endpoints.host(model), "model.base_url"
    )
    if status >= 500:
        raise Unavailable(f"{endpoints.host(model)} answers with {status}. Check model.base_url, and the provider.")
    if status in (401, 403):
        variable = endpoints.key_variable(model)
        fault = f"refuses the key in {variable}" if variable else "wants a key, and model.api_key_env names none"
        raise Unavailable(f"{endpoints.host(model)} {fault} ({status}).")
    return f"{endpoints.host(model)} " + (
        "takes the key." if status == 200 else f"answers, with {status} for its list of models."
    )


async def _collector(web: httpx2.AsyncClient, url: str) -> str:
    await _status(web.head(url), urlsplit(url).hostname, "OTEL_EXPORTER_OTLP_ENDPOINT")
    return f"{urlsplit(url).hostname} answers over HTTP."


async def _issuer(web: httpx2.AsyncClient, url: str) -> str:
    request = web.get(f"{url.rstrip('/')}/.well-known/openid-configuration")
    if (status := await _status(request, urlsplit(url).hostname, "STEWARDRY_OIDC_ISSUER")) != 200:
        raise Unavailable(f"Its discovery document gives {status}. Check STEWARDRY_OIDC_ISSUER.")
    return "The issuer has a discovery document."


async def _status(request: Awaitable[httpx2.Response], host: str | None, setting: str) -> int:
    """Await a request, and return its status.

    A failure is reported by its type alone, since its text may hold the address, and the address a secret.
    """
    try:
        return (await request).status_code
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Unavailable(f"{host} cannot be reached ({type(error).__name__}). Check {setting}.") from None
