"""The credentials of tenants and users, for admins. No route gives a value back."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from stewardry.client.pages import Page
from stewardry.config.validation import ConfigModel, read
from stewardry.records.credentials import Credential, valid_value
from stewardry.records.tenants import Tenant
from stewardry.records.values import Record
from stewardry_cockpit.auth import access
from stewardry_cockpit.dependencies import Admin, Body, Cockpit, Limit, Segment, allowed_to, taking

router = APIRouter(prefix="/credentials", tags=["credentials"], dependencies=[Depends(allowed_to("administer"))])

_User = Annotated[str | None, Query(description="The id of the user whose it is.")]


class NewCredential(ConfigModel):
    name: str
    value: str
    tenant: Tenant = None
    """The default is the caller's."""
    user: str | None = None


class Deleted(Record):
    deleted: str


@router.get("")
async def credentials(
    service: Cockpit, user: _User = None, limit: Limit = 50, cursor: str | None = None
) -> Page[Credential]:
    return await service.client.credentials.page(user=user, limit=limit, cursor=cursor)


@router.post("", openapi_extra=taking(NewCredential))
async def set_credential(caller: Admin, body: Body, service: Cockpit) -> Credential:
    """Stores a credential, or replaces its value."""
    new = read(NewCredential, body | {"value": ""}, "The credential")  # Its complaints quote what they are about.
    access.ensure(caller, "administer", tenant=new.tenant or caller.tenant)
    value, whose = valid_value(body.get("value", "")), {"tenant": new.tenant, "user": new.user}
    return await service.client.credentials.set(new.name, value, **whose, by=caller.name)


@router.delete("/{name}")
async def delete_credential(name: Segment, caller: Admin, service: Cockpit, user: _User = None) -> Deleted:
    await service.client.credentials.delete(name, user=user, by=caller.name)
    return Deleted(deleted=name)
