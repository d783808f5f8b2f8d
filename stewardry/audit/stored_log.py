"""Verifying the log that Postgres holds: its chain, its checkpoints, and the rows that it covers."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import asyncpg

from stewardry.audit.chain import LogCheck, Problems, describe
from stewardry.audit.keys import is_forged
from stewardry.records.audit import AuditCheckpoint
from stewardry.store import audit, audit_rows
from stewardry.store.database import Database


@dataclass
class Checkpoints:
    """Of those of the whole log that hold, the one that reaches furthest of each kind."""

    latest: AuditCheckpoint | None = None
    trusted: AuditCheckpoint | None = None
    by_other_key: AuditCheckpoint | None = None


async def check(
    database: Database, kept: Sequence[tuple[str, AuditCheckpoint]], trusted: Collection[str]
) -> tuple[LogCheck, Checkpoints]:
    """Read the whole log. `kept` are checkpoints from elsewhere, and `trusted` the public keys that count."""
    with LogCheck(None, kept) as log:
        await _check_entries(database, log)
        log.finish()
    checkpoints = await _check_checkpoints(database, log.damage, trusted)
    await _check_rows(database, log.damage)
    return log, checkpoints


async def _check_entries(database: Database, log: LogCheck) -> None:
    last = audit.BEFORE_ALL
    while rows := await database.read(audit.after, last):
        for row in rows:
            in_tenant = (row.tenant_number or 0, row.tenant_hash or b"")
            entry = log.add(row.number, row.entry, row.who, row.detail, row.hash, in_tenant)
            filed = (row.at, row.action, row.tenant, row.task)
            if filed != (entry.get("at"), entry.get("action"), entry.get("tenant"), entry.get("task")):
                log.damage.add(f"Entry {row.number} is filed under another time, action, tenant or task.", str(filed))
            if row.detail is not None and row.owner != _user(row.detail, row.owner):
                log.damage.add(f"Entry {row.number} is filed under another user.", str(row.owner))
        last = rows[-1].number


def _user(detail: str, default: str | None) -> object:
    try:
        return json.loads(detail)["user"]
    except (KeyError, TypeError, RecursionError):  # It was changed, which its digest shows.
        return default


async def _check_checkpoints(database: Database, damage: Problems, trusted: Collection[str]) -> Checkpoints:
    found, last, unfit, first_unfit = Checkpoints(), audit.BEFORE_ALL, 0, ""
    while rows := await database.read(audit.checkpoints, last):
        for _, checkpoint, fits in rows:
            if is_forged(checkpoint):
                damage.add(f"The {describe(checkpoint)}, has a false signature.")
            elif not fits and checkpoint.number:
                unfit += 1
                first_unfit = first_unfit or (
                    f"The log does not match its {describe(checkpoint)}. Entries after "
                    f"{found.latest.number if found.latest else 0} were rewritten or cut off."
                )
            elif checkpoint.tenant is None:
                found.latest = _further(found.latest, checkpoint)
                if checkpoint.key in trusted:
                    found.trusted = _further(found.trusted, checkpoint)
                elif checkpoint.key:
                    found.by_other_key = _further(found.by_other_key, checkpoint)
        last = rows[-1][0]
    if unfit:  # One change upsets every checkpoint after it.
        damage.add(first_unfit, str(unfit))
    return found


def _further(known: AuditCheckpoint | None, other: AuditCheckpoint) -> AuditCheckpoint:
    return known if known and known.number > other.number else other


async def _check_rows(database: Database, damage: Problems) -> None:
    try:
        differences = await database.read(audit_rows.differences)
    except asyncpg.DataError as error:
        damage.add(f"An entry or a row holds JSON that Stewardry never stores: {error.args[0]}.")
        return
    for difference in differences:
        damage.add(difference.describe(), difference.found or "")
    if differences and (more := differences[0].count - len(differences)):
        damage.add("More rows differ.", str(differences[0].checksum))
        damage.count += more - 1
