"""A worker's /metrics, /healthz and /readyz. They are served from its own event loop, so a blocked one fails them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError

from stewardry.errors import Unavailable
from stewardry.store.database import Database, ReadOnly
from stewardry_workers.telemetry.metrics import Metrics

_TIMEOUT_SECONDS = 2.0


@dataclass
class Health:
    metrics: Metrics
    database: Database | None = None
    temporal: TemporalClient | None = None
    unready: str | None = "starting"

    async def obstacle(self) -> str | None:
        """Return why the worker is not ready, or None if it is."""
        if self.unready or self.database is None or self.temporal is None:
            return f"The worker is {self.unready}."
        try:
            await asyncio.wait_for(self.database.ensure_writable(), _TIMEOUT_SECONDS)
        except ReadOnly:
            return "Postgres is read-only."
        except (TimeoutError, Unavailable):
            return "Postgres does not answer."
        try:
            request = GetSystemInfoRequest()
            await self.temporal.workflow_service.get_system_info(request, timeout=timedelta(seconds=_TIMEOUT_SECONDS))
        except RPCError:
            return "Temporal does not answer."
        return None


@asynccontextmanager
async def serving_health(health: Health, port: int) -> AsyncIterator[None]:
    async def alive(_: web.Request) -> web.Response:
        """Answer ok, even in an outage of Postgres or Temporal, which a restart would not mend."""
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        obstacle = await health.obstacle()
        return web.Response(text=f"{obstacle or 'ok'}\n", status=503 if obstacle else 200)

    async def metrics(_: web.Request) -> web.Response:
        if health.database:
            await health.metrics.refresh(health.database)
        return web.Response(
            body=generate_latest(health.metrics.registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    application = web.Application()
    application.add_routes([web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", metrics)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, port=port).start()
        except OSError as error:
            raise Unavailable(f"STEWARDRY_METRICS_PORT {port} cannot be used: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
