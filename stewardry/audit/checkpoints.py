"""Taking checkpoints, and the loop in which workers and the cockpit seal the log and take them."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.client import Client as TemporalClient

from stewardry.audit import heads
from stewardry.audit.chain import Chain
from stewardry.audit.keys import SigningKeys, is_forged
from stewardry.errors import StewardryError, Unavailable
from stewardry.records.audit import AuditCheckpoint
from stewardry.settings import Settings
from stewardry.store import audit, retention
from stewardry.store.database import Database
from stewardry.temporal import audit_anchor
from stewardry.temporal.audit_anchor import Anchor

SEAL_SECONDS = 1.0
_STOP_SECONDS = 1.0
_log = logging.getLogger("stewardry.audit")


class Checkpointer:
    def __init__(
        self, database: Database, temporal: Callable[[], Awaitable[TemporalClient]], settings: Settings
    ) -> None:
        self._database, self._temporal, self._settings = database, temporal, settings
        self.keys = SigningKeys(settings.audit_keys)
        self._seen: tuple[int, bytes] | None = None
        self._has_anchor = False

    async def anchor(self) -> Anchor | None:
        """What Temporal holds for this queue; or if nothing, the furthest for a queue of this database's workers.

        Its own goes first, since whoever can write to Postgres can change the list of the others.
        """
        temporal = await self._temporal()
        own = await audit_anchor.read(temporal, self._settings.task_queue)
        self._has_anchor = own is not None
        if own:
            return own
        others = [await audit_anchor.read(temporal, queue) for queue in await self._database.read(retention.queues)]
        return max(filter(None, others), key=lambda anchor: anchor.checkpoint.number, default=None)

    async def take(self) -> AuditCheckpoint:
        """Seal the log, and return a checkpoint of its end, which Postgres and Temporal then both have.

        Raises `Refused` unless the log follows from the checkpoint before, so that nothing rewritten is ever signed.
        """
        await self._database.change(audit.seal_all)
        return await self._take(await self.anchor())

    async def _take(self, anchor: Anchor | None) -> AuditCheckpoint:
        before = anchor.checkpoint if anchor else await self._database.read(audit.last_checkpoint)
        end = await heads.since(self._database, before, anchor.tenants if anchor else None)
        accepted = anchor.accepted if anchor else None
        taken = Anchor(checkpoint=await self._store(end), tenants=end.tenants_digest, accepted=accepted)
        if taken != anchor or not self._has_anchor:
            await self._keep(taken)
        return taken.checkpoint

    async def take_as_it_is(self, accepted: str | None) -> AuditCheckpoint:
        """Start again from the log's end, whatever came before. `accepted` is the digest of the damage that it has."""
        await self._database.change(audit.seal_all)
        end = await heads.as_stored(self._database, Chain(*await self._database.read(audit.head) or ()))
        checkpoint = await self._store(end)
        await self._keep(Anchor(checkpoint=checkpoint, tenants=end.tenants_digest, accepted=accepted))
        return checkpoint

    async def _store(self, end: heads.Heads) -> AuditCheckpoint:
        """Store a checkpoint of the whole log, and one for each tenant whose log has grown since this key's last."""
        own = await self._database.read(audit.last_checkpoint_by, self.keys.current)
        if own and own.number == end.whole.number and not is_forged(own):
            return own
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        grown = await self._database.read(audit.tenants_between, own.number if own else 0, end.whole.number)
        tenants = [(tenant, chain) for tenant, chain in end.tenants.items() if tenant in grown]
        signed = [
            self.keys.sign(AuditCheckpoint(tenant=tenant, number=chain.number, hash=chain.hash.hex(), at=now))
            for tenant, chain in (*tenants, (None, end.whole))
        ]
        await self._database.write(audit.save_checkpoints, signed)
        return signed[-1]

    async def _keep(self, anchor: Anchor) -> None:
        await audit_anchor.write(await self._temporal(), self._settings.task_queue, anchor, exists=self._has_anchor)

    async def run(self) -> None:
        """Seal every second, and take a checkpoint every `audit_interval`, until cancelled."""
        interval, told = self._settings.audit_interval, None
        due = time.monotonic() + (interval.total_seconds() if interval else 0)
        try:
            while True:
                await asyncio.sleep(SEAL_SECONDS)
                try:
                    await self._database.change(audit.seal_all)
                    if interval and time.monotonic() >= due:
                        due = time.monotonic() + interval.total_seconds()
                        await self._take_if_grown(interval / 2)
                        told = None
                except Unavailable as error:
                    _log.debug("The audit log waits: %s", error)  # Others report an outage.
                except Exception as error:
                    if told != (told := str(error)):
                        _log.error("%s", error, exc_info=not isinstance(error, StewardryError))
        finally:
            with suppress(Exception):  # Whoever runs next does it.
                last = self.take() if interval and self.keys.current else self._database.change(audit.seal_all)
                await asyncio.wait_for(last, _STOP_SECONDS)

    async def _take_if_grown(self, fresh_for: timedelta) -> None:
        """Take a checkpoint, unless nothing is new, or another process has only just taken as good a one."""
        if (head := await self._database.read(audit.head)) == self._seen:
            return
        anchor = await self.anchor()
        as_good = anchor is not None and self.keys.current in (None, anchor.checkpoint.key)
        if anchor and as_good and datetime.now(UTC) - datetime.fromisoformat(anchor.checkpoint.at) < fresh_for:
            return
        checkpoint, self._seen = await self._take(anchor), head
        if checkpoint.key and (anchor is None or anchor.checkpoint != checkpoint):
            _log.info("Audit checkpoint: %s", checkpoint.model_dump_json())
