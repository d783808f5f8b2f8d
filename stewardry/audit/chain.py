"""Checking a log's entries in one pass, whether they come from Postgres or from an export."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from stewardry.audit.keys import is_forged
from stewardry.records.audit import AuditCheckpoint
from stewardry.records.values import JsonObject, clean, cut
from stewardry.store.missing_parts import MissingParts

MOST_SHOWN = 100
_ZEROS = bytes(32)
_DIGEST = re.compile("[0-9a-f]{64}")


class Problems:
    """Keeps the first few problems, and a count and a digest of them all."""

    def __init__(self) -> None:
        self._shown: list[str] = []
        self._all = hashlib.sha256()
        self.count = 0

    def add(self, problem: str, state: str = "") -> None:
        """`state` is what was found in its place, so that another change there is another problem."""
        problem = cut(clean(problem), 2000)
        self.count += 1
        self._all.update(f"{problem}\n{state}\n".encode())
        if len(self._shown) < MOST_SHOWN:
            self._shown.append(problem)

    @property
    def digest(self) -> str:
        return self._all.hexdigest()

    @property
    def shown(self) -> list[str]:
        more = self.count - len(self._shown)
        return self._shown + [f"And {more:,} more."] * bool(more)


@dataclass(slots=True)
class Chain:
    """Where a hash chain has got to."""

    number: int = 0
    hash: bytes = _ZEROS

    def extend(self, entry: str) -> None:
        self.number += 1
        self.hash = hashlib.sha256(self.hash + entry.encode()).digest()

    def follow(self, entry: str, number: int, stored: bytes) -> str | None:
        """Take the next entry, and say what is wrong with its number or hash. The chain goes on from those."""
        self.extend(entry)
        due, fits = self.number, self.hash == stored
        self.number, self.hash = number, stored
        if number == due + 1:
            return f"Entry {due} is missing."
        if number > due:
            return f"Entries {due} to {number - 1} are missing."
        if number < due:
            return f"Entry {number} stands where entry {due} should: it was inserted or moved."
        return (
            None if fits else f"Entry {number} does not follow from the one before: it was changed, inserted or moved."
        )


def describe(checkpoint: AuditCheckpoint) -> str:
    whose = f" of the tenant {checkpoint.tenant}" if checkpoint.tenant else ""
    return f"checkpoint of {checkpoint.at}, at entry {checkpoint.number}{whose}"


class LogCheck:
    """Takes a log's entries in order. Its memory grows only with the tenants and the kept checkpoints."""

    def __init__(self, tenant: str | None, kept: Iterable[tuple[str, AuditCheckpoint]]) -> None:
        """`tenant` is whose log it is. `kept` are checkpoints from elsewhere, each with where it is from."""
        self.chain = Chain()
        self.damage = Problems()
        """What is wrong within the log."""
        self.disagreements = Problems()
        """Where it differs from what was kept elsewhere."""
        self.deleted_tasks = 0
        self.other_erasures = 0
        self._tenant = tenant
        self._tenants: dict[str, Chain] = {}
        self._missing = MissingParts()
        self._kept: dict[tuple[str | None, int], list[tuple[str, AuditCheckpoint]]] = {}
        for source, checkpoint in kept:
            if is_forged(checkpoint):
                self.disagreements.add(f"The {describe(checkpoint)}, {source}, has a false signature.")
            if checkpoint.number:
                self._kept.setdefault((checkpoint.tenant, checkpoint.number), []).append((source, checkpoint))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._missing.close()

    def add(
        self,
        number: int,
        text: str,
        who: str | None,
        detail: str | None,
        stored: bytes,
        in_tenant: tuple[int, bytes] | None = None,
    ) -> JsonObject:
        """Check the next entry, and return its fields. `in_tenant` is its number and hash in its tenant's log."""
        if problem := self.chain.follow(text, number, stored):
            self.damage.add(problem, stored.hex() + _digest(text))
        self._compare(self._tenant, self.chain)
        try:
            entry: JsonObject = {**json.loads(text)}
        except (ValueError, TypeError, RecursionError):
            self.damage.add(f"Entry {number} is not a JSON object.")
            return {}
        if self._tenant is None and (tenant := entry.get("tenant")) is not None:
            self._add_to_tenant(str(tenant), text, in_tenant, told=problem is not None)
        self._check_part(entry, "who", who)
        self._check_part(entry, "detail", detail)
        self._take_account(entry)
        return entry

    def _add_to_tenant(self, tenant: str, text: str, stored: tuple[int, bytes] | None, told: bool) -> None:
        chain = self._tenants.setdefault(tenant, Chain())
        if stored is None:
            chain.extend(text)
        elif (problem := chain.follow(text, *stored)) and not told:
            self.damage.add(f"At entry {self.chain.number}, in the log of the tenant {tenant}: {problem}")
        self._compare(tenant, chain)

    def _check_part(self, entry: JsonObject, name: str, part: str | None) -> None:
        promised = entry.get(name)
        if part is not None and (found := _digest(part)) != promised:
            self.damage.add(f"The `{name}` of entry {self.chain.number} was changed.", found)
        elif part is None and promised is not None:
            task = entry.get("task") if name == "detail" else None
            self._missing.add(self.chain.number, name, f"task {task}" if task else str(promised))

    def _take_account(self, entry: JsonObject) -> None:
        """Follow what an entry says of earlier ones."""
        action = entry.get("action")
        if action in ("task_deleted", "details_erased") and isinstance(erased := entry.get("erases"), list):
            self._missing.excuse(filter(_DIGEST.fullmatch, map(str, erased)))
        if action == "task_deleted":
            self._missing.excuse([f"task {entry.get('task')}"])
            self.deleted_tasks += 1
        elif action == "details_erased":
            self.other_erasures += 1
        elif action == "tampering_found":
            self.damage.add(f"Entry {self.chain.number} tells what was found before a deletion: {entry.get('problem')}")

    def _compare(self, tenant: str | None, chain: Chain) -> None:
        for source, checkpoint in self._kept.pop((tenant, chain.number), ()):
            if checkpoint.hash != chain.hash.hex():
                self.disagreements.add(
                    f"The log does not match the {describe(checkpoint)}, {source}: "
                    "that entry or an earlier one was rewritten, or lost in a restore."
                )

    def finish(self) -> None:
        """Report what only the end shows."""
        for number, name in self._missing.left():
            self.damage.add(f"The `{name}` of entry {number} is gone, and no erasure accounts for that.")
        for source, checkpoint in (pair for pairs in self._kept.values() for pair in pairs):
            own = checkpoint.tenant == self._tenant
            end = (self.chain if own else self._tenants.get(checkpoint.tenant or "", Chain())).number
            lacks = f"ends at entry {end}, before" if end < checkpoint.number else "lacks the entry of"
            self.disagreements.add(
                f"The log {lacks} the {describe(checkpoint)}, {source}: entries were cut off, or lost in a restore."
            )

    @property
    def notes(self) -> list[str]:
        deleted = f"Tasks that were pruned or erased, and whose entries have no details left: {self.deleted_tasks:,}."
        others = f"Erasures that took names or details from other entries: {self.other_erasures:,}."
        return [deleted] * bool(self.deleted_tasks) + [others] * bool(self.other_erasures)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
