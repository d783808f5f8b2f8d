"""Tokens, for admins. A chat's back end makes its users' tokens here."""

from fastapi import APIRouter, Depends

from stewardry.client.pages import Page
from stewardry.config.validation import read
from stewardry.records.tokens import NewToken, Token
from stewardry.records.values import Record
from stewardry_cockpit.dependencies import Body, Cockpit, Limit, Segment, ranking, taking

router = APIRouter(prefix="/tokens", tags=["tokens"], dependencies=[Depends(ranking("admin"))])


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
async def create(body: Body, service: Cockpit) -> Issued:
    """The secret cannot be read again."""
    new = read(NewToken, body, "The token")
    return Issued(token=await service.client.tokens.create(new.name, new.roles, expires=new.expires))


@router.delete("/{name}")
async def revoke(name: Segment, service: Cockpit) -> Revoked:
    """One token by its id, or every token and session of a name."""
    return Revoked(revoked=await service.client.tokens.revoke(name))
