"""What every route depends on: the client, the caller, the task that is meant, and the request's body."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any
from urllib.parse import unquote
from weakref import WeakValueDictionary

from fastapi import Depends, HTTPException, Query, Request, Security
from fastapi.dependencies.models import Dependant
from fastapi.security import HTTPBearer
from pydantic import AfterValidator, BaseModel

from stewardry.client import tokens
from stewardry.client.client import Client
from stewardry.errors import InvalidInput
from stewardry.records.principals import Identity, Principal
from stewardry.records.tasks import Task
from stewardry.records.values import Json, JsonObject, read_json
from stewardry.settings import Settings
from stewardry_cockpit.auth import access
from stewardry_cockpit.auth.callers import SignedInAsOther, holder, unknown
from stewardry_cockpit.auth.oidc import Issuer
from stewardry_cockpit.auth.read_access import Reader
from stewardry_cockpit.auth.throttle import Throttle
from stewardry_cockpit.chat_apps.relay import Relay
from stewardry_cockpit.open_streams import OpenStreams
from stewardry_cockpit.poller import Poller
from stewardry_cockpit.settings import Options

SESSION_COOKIE = "stewardry_session"
PAGE_HEADER = "X-Stewardry-Page"
"""Marks a request as the page's own. Another site can make a browser send a cookie, but not this header."""
AS_HEADER = "Stewardry-As"
"""The percent-encoded name that the sender shows. A browser's tabs share one cookie, so it may have changed hands."""
AS_TENANT_HEADER = "Stewardry-As-Tenant"
"""The tenant that goes with that name, or nothing for the platform."""


@dataclass(frozen=True)
class Service:
    client: Client
    settings: Settings
    options: Options
    environ: Mapping[str, str]
    issuer: Issuer | None
    chat_apps: Mapping[str, Relay]
    poller: Poller
    streams: OpenStreams
    throttle: Throttle
    strict_throttle: Throttle
    """For requesters, and for those who have shown no valid credential."""
    uploading: WeakValueDictionary[Identity, asyncio.Semaphore] = field(default_factory=WeakValueDictionary)
    """The turns of each caller who is uploading."""

    async def identify(self, request: Request, also_for: str | None = None) -> Principal:
        """`also_for` is an audience that an issuer's token may have, beside the cockpit's own."""
        secret = bearer(request)
        if secret is None:
            secret = request.cookies.get(SESSION_COOKIE)
            if not secret:
                raise unknown("Send a token as `Authorization: Bearer TOKEN`. `stewardry token create` makes one.")
            if request.method not in ("GET", "HEAD"):
                ensure_from_page(request)
        elif self.issuer and not secret.startswith(tokens.PREFIX):
            return await self.issuer.bearer(secret, also_for)
        if (token := await self.client.tokens.find(secret)) is None:
            raise unknown("The token is unknown, revoked or expired.")
        return holder(token)

    def address(self, request: Request) -> str:
        """Where people reach the cockpit, or else where this request says that it has."""
        return self.settings.public_url or str(request.base_url).rstrip("/")

    async def count_stranger(self, request: Request) -> None:
        await self.strict_throttle.count("address", request.client.host if request.client else "")


def bearer(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def ensure_from_page(request: Request) -> None:
    if PAGE_HEADER not in request.headers:
        raise HTTPException(403, f"A change that is made with a cookie needs the header {PAGE_HEADER}.")


def ensure_sent_as(request: Request, caller: Principal) -> None:
    name, tenant = caller.name, caller.tenant or ""
    if AS_HEADER in request.headers and (shown := unquote(request.headers[AS_HEADER])) != name:
        raise SignedInAsOther(f"This was sent as {shown}, but {name} is signed in now. Nothing was done.")
    if request.headers.get(AS_TENANT_HEADER, tenant) != tenant:
        raise SignedInAsOther(f"{name} of {tenant or 'the platform'} is signed in now. Nothing was done.")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Platform = Annotated[Service, Depends(_service)]
"""With a client that reaches every tenant. It is for what comes before a caller is known."""


async def admit(request: Request, service: Service, also_for: str | None = None) -> Principal:
    """Identify the caller, and count the request against their rate limit, or their address's if that fails."""
    try:
        caller = await service.identify(request, also_for)
    except HTTPException:
        await service.count_stranger(request)
        raise
    throttle = service.strict_throttle if caller.is_requester else service.throttle
    await throttle.count("caller", caller.tenant or "", caller.name)
    return caller


async def admitted(
    request: Request, service: Platform, _: Annotated[object, Security(HTTPBearer(auto_error=False))]
) -> Principal:
    return await admit(request, service)


Anyone = Annotated[Principal, Depends(admitted)]


async def _confined(
    caller: Anyone,
    service: Platform,
    tenant: Annotated[str | None, Query(description="For the platform's staff: only within this tenant.")] = None,
) -> Service:
    if tenant is not None:
        access.ensure(caller, "take_part", tenant=tenant)
    return replace(service, client=service.client.acting_as(caller).for_tenant(tenant))


Cockpit = Annotated[Service, Depends(_confined)]
"""With a client that acts as the caller, and so reaches only their tenant."""


async def _reader(caller: Anyone, service: Cockpit) -> Reader:
    return await Reader.of(service.client, caller)


Reading = Annotated[Reader, Depends(_reader)]


async def guard(request: Request, caller: Anyone) -> None:
    """Check every route that takes a credential, before the route runs.

    A route that takes neither `Reading` nor `TheTask` has not asked what its caller may read, so it is only for those
    who may read everything.
    """
    ensure_sent_as(request, caller)
    if not _takes_reader(request.scope["route"].dependant):
        access.ensure(caller, "read_all")


def _takes_reader(dependant: Dependant) -> bool:
    return dependant.call is _reader or any(map(_takes_reader, dependant.dependencies))


def allowed_to(action: access.Action) -> Callable[[Principal], Awaitable[Principal]]:
    """A dependency that admits only callers who may do `action`."""

    async def check(caller: Anyone) -> Principal:
        access.ensure(caller, action)
        return caller

    return check


Operator = Annotated[Principal, Depends(allowed_to("operate"))]
Admin = Annotated[Principal, Depends(allowed_to("administer"))]
Actor = Annotated[Principal, Depends(allowed_to("act"))]
"""An operator, or a requester."""
Segment = Annotated[str, AfterValidator(unquote)]
"""Routes are matched on the path as it was sent, since an id may hold a slash."""
Limit = Annotated[int, Query(ge=1, le=200)]


async def _task(id: Segment, reader: Reading) -> Task:
    return await reader.task(id)


TheTask = Annotated[Task, Depends(_task)]


async def _content(request: Request, service: Platform) -> bytes:
    limit, content = service.options.max_body, bytearray()
    too_large = HTTPException(413, f"The request's body is over the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    async for chunk in request.stream():
        content += chunk
        if len(content) > limit:
            raise too_large
    return bytes(content)


Content = Annotated[bytes, Depends(_content)]


def parsed(content: bytes, loads: Callable[[bytes], Json] = json.loads) -> JsonObject:
    try:
        body = loads(content or b"{}")
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The request's body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise InvalidInput("The request's body should be a JSON object.")
    return body


async def _body(content: Content) -> JsonObject:
    """Parse the request's body. An edited call's numbers keep every digit, as a model's do."""
    return parsed(content, read_json)


Body = Annotated[JsonObject, Depends(_body)]
"""The JSON body, as a dependency. FastAPI's own would be read and validated before the sender is identified."""


def taking(model: type[BaseModel], *without: str) -> dict[str, Any]:
    """The OpenAPI description of a `Body`. `by` is never in it: it is the caller."""
    schema, hidden = model.model_json_schema(), {"by", *without}
    schema["properties"] = {name: field for name, field in schema["properties"].items() if name not in hidden}
    schema["required"] = [name for name in schema.get("required", []) if name not in hidden]
    return {"requestBody": {"content": {"application/json": {"schema": schema}}}}
