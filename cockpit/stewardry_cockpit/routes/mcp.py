"""A gateway's address for MCP clients, and how they find out where to get a token for it."""

import time
from typing import Annotated
from urllib.parse import quote, urlsplit

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from stewardry.records.gateway import ANSWER_WITHIN
from stewardry.records.values import JsonObject
from stewardry_cockpit.auth.callers import unknown
from stewardry_cockpit.dependencies import Content, Platform, Segment, admit, bearer
from stewardry_cockpit.gateway.callers import SESSION_HEADER, Calling
from stewardry_cockpit.gateway.transport import McpResponse

router = APIRouter(include_in_schema=False)
_METADATA = "/.well-known/oauth-protected-resource"


async def _deadline() -> float:
    return time.monotonic() + ANSWER_WITHIN


async def _calling(agent: Segment, request: Request, service: Platform) -> Calling:
    """Admit a caller by a bearer token alone, so that no page can call with a browser's cookie."""
    public, path = service.settings.public_url, f"/mcp/{quote(agent, safe='')}"
    own = [f"{parts.scheme}://{parts.netloc}" for parts in map(urlsplit, filter(None, [public]))]
    if request.headers.get("origin") not in (None, *own, *service.options.cors_origins):
        raise HTTPException(403, "This origin is not among STEWARDRY_CORS_ORIGINS.")
    try:
        if not bearer(request):
            await service.count_stranger(request)
            raise unknown("Send a token as `Authorization: Bearer TOKEN`. `stewardry token create` makes one.")
        # A JWT may be for this very address. The Host header cannot say what that is: its sender wrote it.
        caller = await admit(request, service, also_for=public and public + path)
    except HTTPException as error:
        if error.status_code != 401:
            raise
        invalid = 'error="invalid_token", ' if bearer(request) else ""
        challenge = f'Bearer {invalid}resource_metadata="{service.address(request)}{_METADATA}{path}"'
        raise HTTPException(401, error.detail, {"WWW-Authenticate": challenge}) from None
    return await Calling.of(service.client.acting_as(caller), caller, agent, request.headers.get(SESSION_HEADER))


@router.api_route("/mcp/{agent}", methods=["POST", "GET", "DELETE"])
async def mcp(
    request: Request,
    deadline: Annotated[float, Depends(_deadline)],
    calling: Annotated[Calling, Depends(_calling)],
    content: Content,
) -> Response:
    return McpResponse(request, calling, content, deadline)


@router.get(_METADATA + "/mcp/{agent}")
async def protected_resource(agent: Segment, request: Request, service: Platform) -> JsonObject:
    """As RFC 9728 has it. It is the same for any name, and so tells a stranger of no agent."""
    metadata: JsonObject = {"resource": f"{service.address(request)}/mcp/{quote(agent, safe='')}"}
    if service.issuer:
        scopes = service.options.oidc_scopes.split()
        metadata |= {"authorization_servers": [await service.issuer.name()], "scopes_supported": scopes}
    return metadata | {"bearer_methods_supported": ["header"]}
