"""Tokens, for admins. A chat's back end makes its users' tokens here."""

from fastapi import APIRouter, Depends

from stewardry.client.pages import Page
from stewardry.config.validation import read
from stewardry.records.tokens import NewToken, Token
from stewardry.records.values import Record
from stewardry_cockpit.auth import access
from stewardry_cockpit.dependencies import Admin, Body, Cockpit, Limit, Segment, allowed_to, taking

router = APIRouter(prefix="/tokens", tags=["tokens"], dependencies=[Depends(allowed_to("administer"))])


class Issued(Record):
    token: str


class Revoked(Record):
    revoked: int


@router.get("")
async def tokens(
    service: Cockpit, name: str | None = None, limit: Limit = 50, cursor: str | None = None
) -> Page[Token]:
    return await service.client.browse.tokens(name=name, limit=limit, cursor=cursor)


@router.post("", openapi_extra=taking(NewToken))
async def create(caller: Admin, body: Body, service: Cockpit) -> Issued:
    """The secret cannot be read again. A tenant's admin makes only that tenant's."""
    new = read(NewToken, body, "The token")
    access.ensure(caller, "administer", tenant=new.tenant or caller.tenant)
    return Issued(token=await service.client.tokens.create(**dict(new)))


@router.delete("/{name}")
async def revoke(name: Segment, service: Cockpit, force: bool = False) -> Revoked:
    """One token by its id, or every token and session of a name. The last with the role `admin` takes `force`."""
    return Revoked(revoked=await service.client.tokens.revoke(name, keep_admin=not force))
