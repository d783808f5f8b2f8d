"""Trying every connection of a deployment, and saying what to mend. Nothing is changed, and no model is paid."""

import asyncio
import os
from collections import Counter
from collections.abc import Awaitable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx2
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.service import RPCError

from stewardry.agent import Agent
from stewardry.config.models import Model
from stewardry.errors import StewardryError, Unavailable
from stewardry.records.consents import is_secure
from stewardry.records.values import Record
from stewardry.settings import Settings
from stewardry.store import agents, credentials, holds, migrations, oauth_secrets
from stewardry.store.database import Database
from stewardry.temporal import commands
from stewardry.temporal.codec import key_ids
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.transport import Transport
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


async def examine(settings: Settings, agents: Sequence[Agent], more: Mapping[str, Awaitable[str]]) -> list[Diagnosis]:
    """Run every check at once, and return a diagnosis for each. `more` are the cockpit's checks, by subject."""
    models = {
        f"Model {model.name} of {agent.name}" + f" ({place})" * (place > 1): model
        for agent in agents
        for place, model in enumerate(agent.settings.chain(), 1)
    }
    async with httpx2.AsyncClient(timeout=_TIMEOUT_SECONDS - 2, verify=http.tls()) as web:
        checks = {
            "Postgres": _postgres(settings, agents),
            **({"Credentials": _credentials(settings, agents)} if _uses_credentials(settings, agents) else {}),
            "Temporal": _temporal(settings),
            **{f"Workers on {queue}": _workers(settings, queue) for queue in queues_to_poll(agents, settings, ())},
            **{f"Agent {agent.name}": _agent(agent) for agent in agents},
            **{subject: _model(model) for subject, model in models.items()},
            **({"Traces": _collector(web, url)} if (url := traces.endpoint()) else {}),
            **({"Single sign-on": _issuer(web, url)} if (url := os.environ.get("STEWARDRY_OIDC_ISSUER")) else {}),
            **more,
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
    halted = f" Halted: {', '.join(halt.target for halt in halts)}." if halts else ""
    return f"Version {server.version.split()[0]}, up to date. Agents: {', '.join(names) or 'none so far'}.{halted}"


def _uses_credentials(settings: Settings, served: Sequence[Agent]) -> bool:
    named = any(agent.settings.credentials for agent in served)
    return bool(settings.credential_keys or settings.vault or named or _takes_consent(served))


def _takes_consent(served: Sequence[Agent]) -> bool:
    servers = (source.mcp or source.openapi for agent in served for source in agent.settings.tools)
    return any(server and server.consent for server in servers)


async def _credentials(settings: Settings, served: Sequence[Agent]) -> str:
    reader = CredentialReader.of(settings)
    database = await Database.connect(settings.database_url or "", size=1)
    try:
        if await database.read(migrations.pending):
            raise Unavailable("The database is not set up for this release. Run `stewardry migrate`.")
        counts, stored = await database.read(credentials.by_key), await database.read(credentials.every, None)
        counts = Counter(counts) + Counter(await database.read(oauth_secrets.by_key))
    finally:
        await database.close()
    keys = reader.keyring.ids if reader.keyring else []
    if lacking := {key: count for key, count in counts.items() if key not in keys}:
        raise Unavailable(
            f"STEWARDRY_CREDENTIAL_KEYS lacks the key {', '.join(lacking)}, so {sum(lacking.values()):,} cannot be "
            "read. Add it, or set those again."
        )
    if _takes_consent(served) and not (keys and is_secure(settings.cockpit_url)):
        raise Unavailable(
            "An agent takes consent. Set STEWARDRY_CREDENTIAL_KEYS, and an https:// STEWARDRY_PUBLIC_URL."
        )
    if not keys and reader.vault is None:
        raise Unavailable("An agent names a credential. Set STEWARDRY_CREDENTIAL_KEYS, or STEWARDRY_VAULT.")
    named = {name for agent in served for name in agent.settings.credentials}
    unset = sorted(named - {each.name for each in stored}) if reader.vault is None else []
    older = sum(counts.values()) - counts.get(keys[0], 0) if keys else 0
    return (
        f"{len(stored):,} stored."
        + " The vault loads." * (reader.vault is not None)
        + f" {older:,} under an older key, which `stewardry credential reencrypt` moves." * bool(older)
        + f" Nobody has {', '.join(unset)} yet." * bool(unset)
    )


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
    unlisted = "".join(f" tools[{index}] is listed only for a task." for index in deployed.listed_per_task)
    return f"Version {deployed.version.id}. Its sources list {len(deployed.listed)} tools.{unlisted}"


async def _model(model: Model) -> str:
    transport = Transport(os.environ)
    host, variable = transport.endpoints.host(model), transport.endpoints.key_variable(model)
    if (endpoint := transport.endpoints.endpoint(model)).platform:
        return f"The extra for {model.platform} is installed. Its credentials are first tried by a task."
    if model.credentials:
        return f"It takes the credential {' and '.join(model.credentials)}, which is first tried by a task."
    try:
        status = await transport.try_key(model)
    except ModelError:
        raise Unavailable(f"{host} cannot be reached. Check model.base_url.") from None
    finally:
        await transport.close()
    if status >= 500:
        raise Unavailable(f"{host} answers with {status}. Check model.base_url, and the provider.")
    if status in (401, 403):
        missing = f"{variable} is not set" if variable else "model.api_key_env names none"
        fault = f"refuses the key in {variable}" if endpoint.key else f"wants a key, and {missing}"
        raise Unavailable(f"{host} {fault} ({status}).")
    return f"{host} " + ("takes the key." if status == 200 else f"answers, with {status} for its list of models.")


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
