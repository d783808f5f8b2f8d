"""The application: its routes, its page, and how its errors read."""

from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stewardry.errors import (
    Forbidden,
    InvalidInput,
    StewardryError,
    TaskNotFound,
    TooManyCalls,
    TooManyMessages,
    Unavailable,
)
from stewardry.records.values import Record, clean
from stewardry_cockpit.dependencies import AS_HEADER, AS_TENANT_HEADER, Service, guard
from stewardry_cockpit.gateway.callers import SESSION_HEADER
from stewardry_cockpit.routes import (
    agents,
    attachments,
    audit,
    chat_apps,
    consents,
    credentials,
    gateways,
    inspection,
    lists,
    mcp,
    signals,
    signin,
    tasks,
    tokens,
    webhooks,
)

API = "/api/v1"
_PAGE = Path(__file__).parent / "page"
_WITH_CREDENTIALS = (
    tasks,
    lists,
    attachments,
    inspection,
    signals,
    agents,
    audit,
    tokens,
    credentials,
    consents,
    gateways,
)
_STATUS = {
    InvalidInput: 422,
    Forbidden: 403,
    TaskNotFound: 404,
    TooManyMessages: 429,
    TooManyCalls: 429,
    Unavailable: 503,
    StewardryError: 409,
}
_GATEWAY_HEADERS = (
    SESSION_HEADER,
    "Idempotency-Key",
    "Mcp-Protocol-Version",
    "Mcp-Session-Id",
    "Mcp-Method",
    "Mcp-Name",
)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
}


class Problem(Record):
    detail: str
    code: str | None = None
    """Given where a client must tell this error from others with its status."""
    fields: dict[str, str] | None = None
    """For invalid input: what is wrong with each key."""


def application(service: Service) -> ASGIApp:
    app = FastAPI(
        title="Stewardry",
        version=version("stewardry"),
        docs_url=None,  # Both would load scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for part in _WITH_CREDENTIALS:
        app.include_router(part.router, prefix=API, dependencies=[Depends(guard)])
    app.include_router(webhooks.router, prefix=API)
    app.include_router(chat_apps.router, prefix=API)
    app.include_router(signin.router)
    app.include_router(mcp.router)
    app.include_router(consents.for_issuers)
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """503 without Postgres. Without Temporal the cockpit still reads, halts and takes webhooks, so it is well."""
        await service.client.agents()
        return {"status": "ok"}

    for kind in (StewardryError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _error_response)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=service.options.cors_origins,
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization", "Last-Event-ID", AS_HEADER, AS_TENANT_HEADER, *_GATEWAY_HEADERS],
        expose_headers=["Retry-After", "WWW-Authenticate", "Mcp-Session-Id"],
    )
    return _Guarded(app)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fields = {str(fault["loc"][-1]): fault["msg"].removeprefix("Input ") for fault in error.errors()}
        error = InvalidInput(f"The request is not valid: {'; '.join(map(' '.join, fields.items()))}.", fields=fields)
    status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 400)
    problem = Problem(
        detail=clean(str(error)),
        code=error.code if isinstance(error, StewardryError) else None,
        fields=clean(error.fields) if isinstance(error, InvalidInput) else None,
    )
    headers = {"Retry-After": "5"} if status in (429, 503) else None
    return JSONResponse(problem.model_dump(exclude_none=True), status, headers)


class _Guarded:
    """ASGI middleware that has routes matched on the path as it was sent, and adds security headers to responses."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["raw_path"].decode(errors="replace")
        caching = {"Cache-Control": "no-cache" if path.startswith("/page/") else "no-store"}

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                own_policy = {name: headers[name] for name in ["Content-Security-Policy"] if name in headers}
                headers.update(_HEADERS | caching | own_policy)
            await send(message)

        await self._app({**scope, "path": path}, receive, guarded)
