"""Delivering what waits in Postgres: trigger events to their tasks, and notifications to their channels.

Every worker does this for its own agents. A claim is a lease, so another worker delivers whatever a dead one held.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial

from temporalio.client import Client as TemporalClient

from stewardry.audit.checkpoints import Checkpointer
from stewardry.config.agent import AgentSettings
from stewardry.config.triggers import Channel
from stewardry.errors import Unavailable
from stewardry.records.trigger_events import PendingDelivery
from stewardry.settings import Settings
from stewardry.store import outbox, sweeps, trigger_events
from stewardry.store.database import Database
from stewardry.temporal import commands
from stewardry.watchdog.stalls import Watchdog
from stewardry.watchdog.sweeps import watch_for_restores
from stewardry_activities.runtime import channels
from stewardry_workers.background import deploys

_POLL_SECONDS = 0.3
_SLOW_POLL_SECONDS = 10.0
_AT_ONCE = 50
_LEASE = timedelta(seconds=channels.TIMEOUT * 4)
_RETRY_DELAYS = [timedelta(seconds=seconds) for seconds in (1, 5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000)]
_log = logging.getLogger("stewardry.worker")


@asynccontextmanager
async def delivering(
    agents: Sequence[AgentSettings],
    database: Database,
    temporal: TemporalClient,
    settings: Settings,
    environ: Mapping[str, str],
    publisher: deploys.Publisher | None,
) -> AsyncIterator[None]:
    """Run the background loops while the context is open: deliveries, deploys, the audit log, watchdog, restores.

    Each channel has a loop of its own, so one that hangs holds up no other.
    """

    async def connected() -> TemporalClient:
        return temporal

    checkpointer = Checkpointer(database, connected, settings)
    # An event may have been accepted before its trigger left the file.
    has_webhooks = any(trigger.webhook for agent in agents for trigger in agent.triggers.values())
    waking = partial(_wake, database, temporal, settings, [agent.name for agent in agents])
    loops = [(waking, _POLL_SECONDS if has_webhooks else _SLOW_POLL_SECONDS)] if agents else []
    for agent in agents:
        loops += [
            (partial(_notify, database, settings, environ, agent, channel), _POLL_SECONDS)
            for channel in agent.notify
            if not channel.chat
        ]
    running = [asyncio.create_task(_repeat(*loop)) for loop in loops]
    for one_round in (publisher.renew, publisher.keep_up) if publisher else ():
        running.append(asyncio.create_task(_repeat(partial(one_round, database), deploys.EVERY)))
    running.append(asyncio.create_task(checkpointer.run()))
    if agents:
        running.append(asyncio.create_task(Watchdog(database, connected, settings.stalled_after).run()))
    # A trial run has no agents to deliver for, but its writes wait for a sweep like any others.
    running.append(asyncio.create_task(watch_for_restores(database, temporal, settings.task_queue)))
    try:
        yield
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def _repeat(one_round: Callable[[], Awaitable[bool | None]], idle: float) -> None:
    """Call `one_round` for ever, pausing for `idle` seconds unless it returns True."""
    while True:
        try:
            busy = await one_round()
        except Exception:
            _log.exception("Work in the background failed. It will be tried again.")
            busy = False
        await asyncio.sleep(0 if busy else idle)


async def _wake(database: Database, temporal: TemporalClient, settings: Settings, agents: Sequence[str]) -> bool:
    """Wake or start the tasks that have trigger events to collect. Returns whether there were any."""

    async def run(delivery: PendingDelivery) -> None:
        try:
            # After a restore, a task that has ended may have dealt with these very events.
            if not await commands.wake(temporal, settings, delivery) and not await database.read(sweeps.pending):
                await database.write(trigger_events.reroute, delivery)
        except Unavailable as error:
            _log.warning("%s. Its events are kept, and it will be tried again.", error)

    deliveries = await database.change(trigger_events.claim, agents, _AT_ONCE)
    await asyncio.gather(*map(run, deliveries))
    return bool(deliveries)


async def _notify(
    database: Database, settings: Settings, environ: Mapping[str, str], agent: AgentSettings, channel: Channel
) -> bool:
    """Send a channel's next notification. Returns whether one was sent."""
    if (entry := await database.change(outbox.claim, agent.name, channel.id, _LEASE)) is None:
        return False
    failure, retry_in = None, None
    try:
        await channels.send(channel, entry, settings.link(entry.task, entry.notice.item), environ)
    except Unavailable as error:
        failure, retry_in = str(error), next(iter(_RETRY_DELAYS[entry.tries - 1 :]), None)
        then = "It will be tried again" if retry_in else "It is given up"
        _log.warning("notify[%d] of %s failed: %s. %s.", agent.notify.index(channel), agent.name, failure, then)
    await database.change(outbox.settle, entry, failure, retry_in)
    return failure is None
