"""The ends of the whole log's chain and of each tenant's, hashed here, where Postgres has no say in the result."""

import hashlib
import json
from dataclasses import dataclass, field

from stewardry.audit.chain import Chain, describe
from stewardry.errors import Refused
from stewardry.records.audit import AuditCheckpoint
from stewardry.store import audit
from stewardry.store.database import Database

_REMEDY = "Run `stewardry audit verify`; and `stewardry audit accept` if you know the cause, such as a restore."


@dataclass
class Heads:
    whole: Chain = field(default_factory=Chain)
    tenants: dict[str, Chain] = field(default_factory=dict)

    @property
    def tenants_digest(self) -> str:
        ends = sorted((tenant, chain.number, chain.hash.hex()) for tenant, chain in self.tenants.items())
        return hashlib.sha256(json.dumps(ends).encode()).hexdigest()

    def follow(self, number: int, entry: str, stored: bytes, tenant_number: int, tenant_hash: bytes) -> str | None:
        """Take the next entry, and say what is wrong with its place in either chain."""
        if problem := self.whole.follow(entry, number, stored):
            return problem
        try:
            tenant = json.loads(entry).get("tenant")
        except (AttributeError, RecursionError):
            return f"Entry {number} is not a JSON object."
        if tenant is None:
            return None
        problem = self.tenants.setdefault(str(tenant), Chain()).follow(entry, tenant_number, tenant_hash)
        return problem and f"In the log of the tenant {tenant}: {problem}"


async def as_stored(database: Database, whole: Chain) -> Heads:
    """Where Postgres says that the tenants' chains stood when the whole log's was here."""
    rows = await database.read(audit.tenant_heads, whole.number)
    return Heads(whole, {tenant: Chain(number, stored) for tenant, number, stored in rows})


async def since(database: Database, before: AuditCheckpoint | None, tenants_digest: str | None) -> Heads:
    """Hash the entries after a checkpoint. Raises `Refused` unless they follow from it.

    The tenants' chains go on from where Postgres has them only if `tenants_digest` vouches for that. If not, the
    whole log is hashed again.
    """
    heads = Heads()
    if before and before.number:
        found = await database.read(audit.links, before.number - 1)
        if [(link[0], link[2].hex()) for link in found[:1]] != [(before.number, before.hash)]:
            raise _lost(before)
        stored = await as_stored(database, Chain(before.number, found[0][2]))
        if stored.tenants_digest == tenants_digest:
            heads = stored
    while found := await database.read(audit.links, heads.whole.number):
        for link in found:
            if problem := heads.follow(*link):
                raise Refused(f"No checkpoint was taken. {problem} {_REMEDY}")
            if before and heads.whole.number == before.number and heads.whole.hash.hex() != before.hash:
                raise _lost(before)
    if before and heads.whole.number < before.number:
        raise _lost(before)
    return heads


def _lost(checkpoint: AuditCheckpoint) -> Refused:
    return Refused(f"No checkpoint was taken: the audit log has lost the {describe(checkpoint)}. {_REMEDY}")
