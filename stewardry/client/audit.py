"""The audit log, through `Client.audit`. A tenant's client has that tenant's log."""

import builtins
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Unpack

from temporalio.client import Client as TemporalClient

from stewardry.audit import exports, stored_log
from stewardry.audit.chain import describe
from stewardry.audit.checkpoints import Checkpointer
from stewardry.audit.keys import read_public
from stewardry.audit.stored_log import Checkpoints
from stewardry.client.pages import Page
from stewardry.config.validation import read
from stewardry.errors import Forbidden, InvalidInput, Refused, Unavailable
from stewardry.records.audit import ACCESS_ACTIONS, AuditCheckpoint, AuditEntry, AuditStatus, Verification
from stewardry.records.filters import AuditArguments, AuditFilters
from stewardry.records.signals import Signed
from stewardry.settings import Settings
from stewardry.store import audit
from stewardry.store.database import Database
from stewardry.temporal.audit_anchor import Anchor


class Audit:
    def __init__(
        self, database: Database, temporal: Callable[[], Awaitable[TemporalClient]], settings: Settings
    ) -> None:
        self._database, self._temporal, self._settings = database, temporal, settings

    @cached_property
    def checkpointer(self) -> Checkpointer:
        if self._database.tenant:
            raise Forbidden(
                "Only the platform takes checkpoints and verifies the whole log. A tenant verifies an export."
            )
        return Checkpointer(self._database, self._temporal, self._settings)

    async def list(
        self, *, limit: int = 50, cursor: str | None = None, access: bool = True, **filters: Unpack[AuditArguments]
    ) -> Page[AuditEntry]:
        """Return a page of entries, newest first.

        Args:
            cursor: The `next` of the page before.
            access: Whether to include the entries about tokens, sign-ins and credentials.
        """
        if cursor and not (cursor.isdecimal() and len(cursor) < 19):
            raise InvalidInput("cursor should be the `next` of an earlier page.")
        chosen, without = AuditFilters.read(**filters), () if access else ACCESS_ACTIONS
        await self._seal()
        rows = await self._database.read(audit.page, chosen, without, int(cursor) if cursor else None, limit + 1)
        return Page(items=rows[:limit], next=str(rows[limit - 1].number) if len(rows) > limit else None)

    async def status(self) -> AuditStatus:
        """Return how far the log's checkpoints reach, as Postgres tells it. It verifies nothing."""
        await self._seal()
        return await self._database.read(audit.status)

    async def checkpoint(self) -> AuditCheckpoint:
        """Take a checkpoint of the log as it is now. Raises `Refused` if that does not follow from the one before."""
        return await self.checkpointer.take()

    async def export(self) -> AsyncIterator[str]:
        """Return the text of an export, in pieces. It ends at the `checkpoint` of `status`.

        Raises `Refused` if there is no checkpoint yet, or an erasure has come since, which it could not explain.
        """
        checkpoint = (await self.status()).checkpoint
        if checkpoint is None or await self._database.read(audit.erased_after, checkpoint.number):
            since = "the latest erasure" if checkpoint else "this log began"
            raise Refused(
                f"No checkpoint has been taken since {since}. Workers and the cockpit take one every "
                "STEWARDRY_AUDIT_INTERVAL, and `stewardry audit checkpoint` takes one now."
            )
        return exports.lines(self._database, checkpoint)

    async def verify(
        self, *, public_keys: Sequence[str] = (), checkpoints: Sequence[AuditCheckpoint] = (), temporal: bool = True
    ) -> Verification:
        """Check the chain, the checkpoints, and the ledger, decisions and grants.

        An intact log that agrees with Temporal's checkpoint gets a new one.

        Args:
            public_keys: Those that may have signed checkpoints. The default is those of `STEWARDRY_AUDIT_KEYS`.
            checkpoints: Earlier ones that the log must agree with.
            temporal: Whether to compare the log with the checkpoint that Temporal holds, and take a new one.
        """
        checkpointer = self.checkpointer
        trusted = read_public(public_keys) or set(checkpointer.keys.public)
        anchor = await checkpointer.anchor() if temporal else None
        stuck, waiting = await self._seal_and_check()
        kept = [*_held(anchor), *(("that you kept", checkpoint) for checkpoint in checkpoints)]
        log, found = await stored_log.check(self._database, kept, trusted)
        accepted = anchor is not None and anchor.accepted == log.damage.digest
        problems, notes = log.disagreements.shown + ([] if accepted else log.damage.shown), log.notes
        notes += [f"Accepted earlier: {problem}" for problem in log.damage.shown if accepted]
        problems, notes = stuck + problems, notes + waiting
        will_sign = anchor is not None and checkpointer.keys.current in trusted
        problems += _distrust(found, will_sign) if trusted and log.chain.number else []
        none_held = f"holds no checkpoint for the queue {self._settings.task_queue}"
        if anchor is None and temporal and found.latest:
            problems.append(
                f"Temporal {none_held}, though some were taken. Use the workers' namespace and STEWARDRY_TASK_QUEUE. "
                "If Temporal has lost its data, `stewardry audit checkpoint` starts again from the log as it is."
            )
        elif anchor is None:
            asked = none_held if temporal else "was not asked"
            notes.append(f"Temporal {asked}, so only a checkpoint that you kept can show a cut or rewritten end.")
        if not trusted:
            notes.append("No key was given, so no signature was checked against one of yours.")
        latest = found.trusted if trusted else found.latest
        if anchor and not problems and log.chain.number:
            with suppress(Unavailable):  # An auditor's role may only read.
                taken = await checkpointer.take()
                latest = taken if will_sign or not trusted else latest
        with suppress(Unavailable):
            await self._database.change(audit.note_verification, len(problems))
        return Verification(problems=problems, notes=notes, entries=log.chain.number, checkpoint=latest)

    async def accept(self, *, by: str, note: str) -> builtins.list[str]:
        """Go on from the log as it is, after a restore or other damage that you can explain. Returns what was wrong.

        It is entered in the log. `verify` then passes, and still lists the damage, until anything else changes.
        """
        request, checkpointer = read(Signed, {"by": by, "note": note}, "The acceptance"), self.checkpointer
        if not note.strip():
            raise InvalidInput("The note should say what caused the damage.")
        try:
            anchor, overwritten = await checkpointer.anchor(), []
        except Refused as refusal:
            anchor, overwritten = None, [str(refusal)]
        await self._seal()
        log, _ = await stored_log.check(self._database, _held(anchor), ())
        known = anchor is not None and anchor.accepted == log.damage.digest
        if not overwritten and not log.disagreements.count and (known or not log.damage.count):
            raise Refused("There is nothing to accept: the log has no new damage.")
        lost = anchor.checkpoint.model_dump(exclude_none=True) if anchor and log.disagreements.count else None
        about = {"note": request.note, "lost_checkpoint": lost, "problems": log.damage.count}
        await self._database.write(audit.add, "damage_accepted", about, request.by)
        await checkpointer.take_as_it_is(log.damage.digest if log.damage.count else None)
        return overwritten + log.disagreements.shown + log.damage.shown

    async def _seal_and_check(self) -> tuple[builtins.list[str], builtins.list[str]]:
        """Seal the log. Returns a problem if entries outlast that, and a note if they cannot be sealed from here."""
        await self._seal()
        if not (waiting := await self._database.read(audit.unsealed)):
            return [], []
        try:
            await self._database.change(audit.seal_all)
        except Unavailable:
            return [], ["Some entries have no hash yet, and this role cannot seal them. They were taken on trust."]
        if await self._database.read(audit.unsealed, waiting):
            return ["Some entries stay out of the chain: the function `seal_audit_log` was replaced."], []
        return [], []

    async def _seal(self) -> None:
        with suppress(Unavailable):  # On a standby, or for a role that may only read.
            await self._database.change(audit.seal_all)


def _held(anchor: Anchor | None) -> list[tuple[str, AuditCheckpoint]]:
    return [("that Temporal holds", anchor.checkpoint)] if anchor else []


def _distrust(found: Checkpoints, will_sign: bool) -> list[str]:
    """What is wrong with who has signed. A retired key need not be given: a later checkpoint covers its entries."""
    other, reach = found.by_other_key, found.trusted.number if found.trusted else 0
    if will_sign:  # As a worker with a new key would, once the log agrees with Temporal.
        return []
    if other and other.number > reach:
        return [f"The {describe(other)}, is signed by the key {other.key}, which is not one of yours."]
    return [] if found.trusted else ["No checkpoint is signed by a key of yours: they were removed, or never taken."]
