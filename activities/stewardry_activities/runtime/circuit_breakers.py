"""Sharing what tasks learn of a failing model or tool: a few probe it, the rest wait, and they return by degrees.

Postgres has the state. A worker looks there only for an endpoint that it has itself seen fail, so one that is well
costs nothing.
"""

from uuid import UUID

from stewardry.records.credentials import Owner
from stewardry.records.values import digest
from stewardry.store import circuits
from stewardry.store.circuits import Admission
from stewardry.store.database import Database
from stewardry_activities.retries import MAX_RETRY_AFTER


def for_owner(endpoint: str, owner: Owner) -> str:
    """An endpoint as one tenant or user reaches it. Their failures hold up nobody else, and nobody else reads them."""
    return f"{endpoint} {digest(owner.tenant, owner.user)}" if owner.chain else endpoint


class CircuitBreakers:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._failures: dict[str, int] = {}
        """By endpoint, how many this worker has seen since it last found it well."""

    async def refusal(self, endpoint: str) -> Admission | None:
        """Return why a request must wait, or None if it may go."""
        if (seen := self._failures.get(endpoint)) is None:
            return None
        admission = await self._database.change(circuits.admit, endpoint)
        if admission is None and self._failures.get(endpoint) == seen:
            del self._failures[endpoint]
        return None if admission is None or admission.admitted else admission

    async def refusal_for(self, endpoint: str, owner: Owner) -> Admission | None:
        """As `refusal`, for a request that may go under a user's own credential or under their tenant's."""
        for holder in dict.fromkeys([owner, Owner(tenant=owner.tenant)]):
            if refusal := await self.refusal(for_owner(endpoint, holder)):
                return refusal
        return None

    async def failed(
        self, endpoint: str, task: UUID, error: str, retry_after: float | None, *, costly: bool = False
    ) -> None:
        """Note a passing fault. It is `costly` if it leaves a person to find out what became of a write."""
        wait = min(retry_after or 0, MAX_RETRY_AFTER)
        await self._database.change(circuits.note_failure, endpoint, task, error, wait, costly=costly)
        self._failures[endpoint] = self._failures.get(endpoint, 0) + 1

    async def answered(self, endpoint: str) -> None:
        if endpoint in self._failures:
            await self._database.change(circuits.note_success, endpoint)
