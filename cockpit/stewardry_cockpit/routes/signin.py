"""How the page gets its cookie: for a token, or by the OIDC code flow."""

import secrets
from contextlib import suppress
from datetime import timedelta
from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from stewardry.config.validation import read
from stewardry.errors import Refused, StewardryError
from stewardry.records.principals import Principal
from stewardry.records.tokens import NewToken, Token
from stewardry.records.values import clean, cut, format_duration
from stewardry_cockpit.auth.callers import unknown
from stewardry_cockpit.auth.oidc import Issuer, Login
from stewardry_cockpit.dependencies import (
    SESSION_COOKIE,
    Anyone,
    Platform,
    Service,
    bearer,
    ensure_from_page,
    ensure_sent_as,
)
from stewardry_cockpit.routes.tasks import Me

router = APIRouter(prefix="/auth", include_in_schema=False)

_SESSION_LASTS = timedelta(hours=12)
_LOGIN_COOKIE = "stewardry_login"
_LOGIN_LASTS = timedelta(minutes=10)


@router.get("/methods")
async def methods(service: Platform) -> dict[str, bool]:
    return {"oidc": bool(service.options.oidc_client_id)}


@router.post("/session")
async def sign_in(caller: Anyone, request: Request, response: Response, service: Platform) -> Me:
    token = await service.client.tokens.find(bearer(request) or "")
    if token is None or token.session:
        raise unknown("Sign in with a token from `stewardry token create`.")
    await _open_session(service, request, response, caller, token)
    return Me(**dict(caller))


@router.delete("/session", status_code=204)
async def sign_out(request: Request, response: Response, service: Platform) -> None:
    ensure_from_page(request)
    await service.count_stranger(request)
    if (token := await service.client.tokens.find(request.cookies.get(SESSION_COOKIE, ""))) and token.session:
        ensure_sent_as(request, token.principal)
        with suppress(Refused):
            await service.client.acting_as(token.principal).tokens.revoke(token.id)
    response.delete_cookie(SESSION_COOKIE)


@router.get("/login")
async def login(request: Request, service: Platform) -> Response:
    flow = _flow(service, request, secrets.token_urlsafe(32))
    try:
        response = RedirectResponse(await _issuer(service).login_url(flow), 303)
    except (HTTPException, StewardryError) as error:
        return _to_page(service, request, error)
    _set_cookie(service, request, response, _LOGIN_COOKIE, flow.secret, _LOGIN_LASTS, "lax")
    return response


@router.get("/callback")
async def callback(
    request: Request, service: Platform, code: str = "", state: str = "", error: str = "", error_description: str = ""
) -> Response:
    flow, response = _flow(service, request, request.cookies.get(_LOGIN_COOKIE, "")), _to_page(service, request)
    try:
        await service.count_stranger(request)
        if not flow.secret or not secrets.compare_digest(clean(state).encode(), flow.derived("state").encode()):
            raise unknown("That sign-in was not started in this browser, or it took too long. Try again.")
        if error:
            raise unknown(f"The OIDC issuer refused: {error_description or error}")
        await _open_session(service, request, response, await _issuer(service).redeem(flow, code), None)
    except (HTTPException, StewardryError) as refusal:
        response = _to_page(service, request, refusal)
    response.delete_cookie(_LOGIN_COOKIE)
    return response


def _issuer(service: Service) -> Issuer:
    if not (service.issuer and service.options.oidc_client_id):
        raise Refused("Single sign-on is not set up here.")
    return service.issuer


def _flow(service: Service, request: Request, secret: str) -> Login:
    return Login(secret, f"{service.address(request)}/auth/callback")


def _to_page(service: Service, request: Request, error: Exception | None = None) -> Response:
    why = error.detail if isinstance(error, HTTPException) else str(error)
    place = f"#/signin?{urlencode({'error': cut(clean(why), 400)})}" if error else ""
    return RedirectResponse(f"{service.address(request)}/{place}", 303)


async def _open_session(
    service: Service, request: Request, response: Response, caller: Principal, made_from: Token | None
) -> None:
    if caller.is_requester:
        raise HTTPException(403, f"The cockpit is for staff, and {caller.name} is a requester.")
    held = caller.model_dump(include={"name", "roles", "tenant"})
    new = read(NewToken, {**held, "expires": format_duration(_SESSION_LASTS)}, "The session")
    secret = await service.client.acting_as(caller).tokens.open_session(new, made_from)
    _set_cookie(service, request, response, SESSION_COOKIE, secret, _SESSION_LASTS, "strict")


def _set_cookie(
    service: Service,
    request: Request,
    response: Response,
    name: str,
    value: str,
    lasts: timedelta,
    same_site: Literal["lax", "strict"],
) -> None:
    secure = service.address(request).startswith("https:")
    response.set_cookie(name, value, int(lasts.total_seconds()), httponly=True, secure=secure, samesite=same_site)
