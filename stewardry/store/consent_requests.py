"""Tasks' requests for a consent, and the visit to the issuer that each may have under way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

import asyncpg

from stewardry.items import ConsentRequest, Decision, Item
from stewardry.keyring import Keyring
from stewardry.records.consents import OAuthClient
from stewardry.records.credentials import Owner
from stewardry.records.events import Decided
from stewardry.store import oauth_secrets
from stewardry.store.oauth_secrets import Encrypted
from stewardry.store.session import Session


@dataclass(frozen=True, kw_only=True)
class NewRequest:
    item: ConsentRequest
    position: int
    number: int
    """How many requests for this consent its step has made before."""
    owner: Owner
    consent: str
    replaces: str | None
    page: str | None
    ends_on_message: bool
    pauses_on: list[str]
    """The outcomes after which the task is handed over."""


@dataclass(frozen=True)
class Earlier:
    """A request of the same step, and the outcome of its item if it has one."""

    item: ConsentRequest
    position: int
    consent: str
    pauses_on: list[str]
    outcome: str | None


@dataclass(frozen=True, kw_only=True)
class StoredRequest:
    item: ConsentRequest
    tenant: str | None
    user: str
    consent: str
    page: str | None
    asked: list[str]
    verifier: str = field(repr=False)
    """These two are of the visit that is under way."""
    encrypted: Encrypted

    @classmethod
    def of(cls, row: asyncpg.Record) -> "StoredRequest":
        return cls(
            **{name: row[name] for name in ("tenant", "user", "consent", "page")},
            item=ConsentRequest(**row["item"]),
            asked=row["asked"] or [],
            verifier=row["verifier"] or "",
            encrypted=Encrypted.of("request", row),
        )

    def client(self, keyring: Keyring | None) -> OAuthClient:
        """Raises `Unreadable`."""
        return OAuthClient.model_validate_json(self.encrypted.decrypt(keyring))


async def add(sql: Session, keyring: Keyring, task: UUID, new: NewRequest, client: OAuthClient) -> None:
    """Store a request, unless another call of the step has just made it."""
    place = (new.item.id, task, new.item.step, new.position, new.number, new.owner.tenant, new.owner.user)
    terms = (new.consent, new.replaces, new.page, new.item, new.ends_on_message, new.pauses_on)
    await sql.run(
        "consent_requests.add", *place, *terms, *oauth_secrets.columns(keyring, "request", new.item.id, client)
    )


async def of_step(sql: Session, task: UUID, step: int) -> list[Earlier]:
    rows = await sql.rows("consent_requests.of_step", task, step)
    return [Earlier(**{**row, "item": ConsentRequest(**row["item"])}) for row in rows]


async def close_answered(sql: Session, task: UUID, pending: Sequence[Item]) -> list[Decided]:
    """Close a task's items whose user has answered, whichever of the two was stored first."""
    waiting, closed = [item.id for item in pending if isinstance(item, ConsentRequest)], []
    for row in await sql.rows("consent_requests.answered", task, waiting) if waiting else []:
        decision = Decision(outcome=row["outcome"], by=None if row["outcome"] == "answered" else row["user"])
        if await sql.value("items.decide", task, row["id"], decision):
            closed.append(Decided(step=row["step"], id=row["id"], decision=decision))
    return closed


async def unheard(sql: Session, task: UUID) -> bool:
    """Whether a user has answered one of a task's open items, which only waking its workflow closes."""
    return bool(await sql.value("consent_requests.unheard", task))


async def open_for(sql: Session, user: str, as_requester: Sequence[bool]) -> list[StoredRequest]:
    """Return the requests that wait for one user of the session's tenant, or of none, oldest first."""
    return [StoredRequest.of(row) for row in await sql.rows("consent_requests.open", user, as_requester)]


async def start(sql: Session, request: StoredRequest, state_hash: str, verifier: str, scopes: Sequence[str]) -> None:
    """Note a visit to the issuer, in place of any earlier one."""
    await sql.run("consent_requests.start", request.item.id, state_hash, verifier, scopes)


async def page(sql: Session, state_hash: str) -> str | None:
    """The page of the front end that a visit returns to. None is the cockpit's."""
    found: str | None = await sql.value("consent_requests.page", state_hash)
    return found


async def finish(sql: Session, state_hash: str, lasts: timedelta) -> StoredRequest | None:
    """End a visit, and return its request unless it began too long ago. Only one caller gets it."""
    row = await sql.row("consent_requests.finish", state_hash, lasts)
    return StoredRequest.of(row) if row else None


async def decline(sql: Session, request: StoredRequest) -> None:
    """Decline every request that its user has had for the same consent."""
    await sql.run("consent_requests.decline", request.user, request.consent)


async def waiting(sql: Session, request: StoredRequest) -> dict[UUID, str]:
    """Return the keys and ids of the tasks that wait for the same consent."""
    return {row["key"]: row["id"] for row in await sql.rows("consent_requests.waiting", request.user, request.consent)}
