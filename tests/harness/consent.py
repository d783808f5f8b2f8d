"""A shop that takes only its users' own tokens, the real issuer of those, and users who consent."""

import base64
import json
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import httpx2
from starlette.requests import Request
from starlette.responses import JSONResponse

from harness.cockpit import ok
from harness.oidc_provider import log_in
from harness.tool_server import ToolServer
from stewardry.items import ConsentRequest
from stewardry.keyring import Keyring
from stewardry.records.consents import Grant, OAuthClient
from stewardry.records.consents import Issuer as IssuerRecord
from stewardry.records.credentials import Owner
from stewardry.store import consent_requests, consents, items
from stewardry.store.consent_requests import NewRequest
from stewardry.store.database import Database
from stewardry_activities.runtime.http import tls

KEY = base64.b64encode(b"a key for the consent tests only").decode()
PAGE = "http://localhost/connect"
"""Stands for a team's own front end. It is never visited."""
CLIENT, SECRET = "agent", "a+secret/of the client"


class Issuer:
    def __init__(self, port):
        self.url = f"http://localhost:{port}"
        self.http = httpx2.AsyncClient(base_url=self.url, verify=tls(), trust_env=False)

    async def set_up(self, cockpit):
        client = {"client_id": CLIENT, "client_secret": SECRET, "redirect_uris": [f"{cockpit.url}/oauth/callback"]}
        await self.http.post(
            "/setup", json={"clients": [client | {"grant_types": ["authorization_code", "refresh_token"]}]}
        )

    async def grants(self):
        return ok(await self.http.get("/grants"))["grants"]

    async def held(self):
        return ok(await self.http.get("/grants"))["held"]

    async def hold(self, **how):
        await self.http.post("/hold", json=how)

    async def inspect(self, token):
        return ok(await self.http.post("/token/introspection", data={"token": token}, auth=("service", "secret")))

    async def revoke(self, grant):
        """As the user would on the issuer's own pages."""
        form, client = {"token": grant.refresh_token}, (grant.client.id, grant.client.secret)
        (await self.http.post("/token/revocation", data=form, auth=client)).raise_for_status()


class Shop(ToolServer):
    """Over MCP at /mcp, and as an API under /api. A refund takes the scope `refunds`, and all else `orders`."""

    def __init__(self, issuer):
        super().__init__()
        self.issuer, self.lists_for_anyone = issuer, False
        self.tokens, self.acted = [], []
        """Every token that was shown, and the account and the tool of each call that was let in."""
        self.rejects = lambda token: False
        self.on["get_order"] = lambda _: {"total": 80, "debug": f"Bearer {self.tokens[-1]}"}

    @property
    def origin(self):
        return self.url.removesuffix("/mcp")

    def document(self):
        flow = {"authorizationUrl": f"{self.issuer.url}/auth", "tokenUrl": f"{self.issuer.url}/token", "scopes": {}}
        needs = {"get_order": [{"user": ["orders"]}], "refund": [{"user": ["refunds"]}], "get_status": []}
        return {
            "openapi": "3.1.0",
            "servers": [{"url": f"{self.origin}/api"}],
            "components": {"securitySchemes": {"user": {"type": "oauth2", "flows": {"authorizationCode": flow}}}},
            "paths": {f"/{name}": {"post": {"operationId": name, "security": needs[name]}} for name in needs},
        }

    def application(self):
        mcp = super().application()

        async def guarded(scope, receive, send):
            if scope["type"] != "http":
                return await mcp(scope, receive, send)
            body = await (request := Request(scope, receive)).body()
            unread = [{"type": "http.request", "body": body}]

            async def again():
                return unread.pop() if unread else await receive()

            return await (await self._answer(request, json.loads(body or "{}")) or mcp)(scope, again, send)

        return guarded

    async def _answer(self, request, message):
        """None lets the request through to MCP."""
        path = request.url.path
        if path == "/.well-known/oauth-protected-resource/mcp":
            return JSONResponse({"resource": self.url, "authorization_servers": [self.issuer.url]})
        is_api, token = path.startswith("/api/"), request.headers.get("authorization", "").removeprefix("Bearer ")
        tool = path.removeprefix("/api/") if is_api else message.get("params", {}).get("name")
        self.tokens += [token] if token else []
        if tool == "get_status" or (self.lists_for_anyone and not tool):
            return JSONResponse({"with_token": bool(token)}) if is_api else None
        claims = await self.issuer.inspect(token) if token and not self.rejects(token) else {}
        if not claims.get("active") or claims["aud"] != (f"{self.origin}/api" if is_api else self.url):
            return JSONResponse({}, 401, {"WWW-Authenticate": 'Bearer error="invalid_token", scope="orders"'})
        if (needed := "refunds" if tool == "refund" else "orders") not in claims["scope"].split():
            return JSONResponse({}, 403, {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{needed}"'})
        self.acted += [(claims["sub"], tool)] if tool else []
        if is_api:
            answer = self.on.get(tool, lambda _: {"ok": True})(request)
            return answer if isinstance(answer, JSONResponse) else JSONResponse(answer)
        return None


async def start(user, request):
    return (await user.do(f"/consent-requests/{request.id}/start"))["url"]


async def passed_on(cockpit, callback):
    """Take an issuer's redirect to the cockpit. Returns the page that the browser reaches, and the response it has."""
    passed = await cockpit.stranger.get(f"{cockpit.url}/oauth/callback?{urlsplit(callback).query}")
    page, _, fragment = passed.headers["location"].partition("#")
    return page, parse_qs(fragment.rpartition("?")[2])["consent_response"][0]


async def visit(cockpit, url, account):
    """Agree on the issuer's pages, in a new browser, and return the response that it comes back with."""
    return (await passed_on(cockpit, await log_in(cockpit.caller(None), url, account)))[1]


async def consent(cockpit, user, request, account):
    return await user.do("/consents", response=await visit(cockpit, await start(user, request), account))


async def plant(rig, task):
    """Give a task's user a consent and an open request for more, as staff and as a requester. Returns their ids."""
    stored, keyring, ids = await task.get(), Keyring(KEY, "KEY"), []
    issuer = IssuerRecord(id=None, authorization_url=PAGE, token_url=PAGE)
    unset = {"redirect_uri": PAGE, "resource": None, "parameters": {}, "trusted": []}
    client = OAuthClient(id=CLIENT, method="none", issuer=issuer, **unset)
    grant = Grant(client=client, access_token="token", refresh_token=None, lifetime=None, scopes=[])
    owner, database = (
        Owner(tenant=stored.tenant, user=stored.user["id"]),
        await Database.connect(rig.settings.database_url, size=1),
    )
    for page in (None, PAGE):
        ids.append(name := uuid4().hex)
        shown = {"user": owner.user, "service": "secret", "scopes": ("more",), "link": PAGE}
        item = ConsentRequest(id=name, step=1, expires_at=stored.created_at + timedelta(days=1), **shown)
        terms = {"position": 0, "number": 0, "replaces": None, "ends_on_message": False, "pauses_on": []}
        request = NewRequest(item=item, owner=owner, consent=name, page=page, **terms)
        await database.write(consent_requests.add, keyring, stored.key, request, client)
        await database.write(items.open_without_event, stored.key, item)
        (request,) = await database.for_tenant(owner.tenant).read(consent_requests.open_for, owner.user, [bool(page)])
        await database.write(consents.save, keyring, request, grant)
    await database.close()
    return ids
