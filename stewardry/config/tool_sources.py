"""What an agent file may say under `tools`. The docstrings on the fields are the help that editors show."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stewardry.config.consent import McpConsentSettings, OpenApiConsentSettings, switch
from stewardry.config.field_types import Name, short_for
from stewardry.config.validation import ConfigModel
from stewardry.config.variables import credentials_in
from stewardry.records.values import Duration

_KINDS = ("python", "mcp", "openapi", "builtin", "agent")


def _is_none(value: object) -> bool:
    return value is None


def _ensure_one_authorization(consent: object, headers: dict[str, str]) -> None:
    if consent and "authorization" in map(str.lower, headers):
        raise ValueError("has both consent and the header Authorization, which is for the user's token; keep one")


class McpSettings(ConfigModel):
    """An MCP server: `url` for HTTP, or `command` for stdio."""

    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    command: Annotated[list[str], Field(min_length=1)] | None = None
    """The program and its arguments. It runs in the agent file's folder."""
    env: dict[str, str] = Field(default_factory=dict)
    """The program's environment, beyond HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    consent: Annotated[McpConsentSettings | None, switch(McpConsentSettings)] = Field(default=None, exclude_if=_is_none)
    """true, or its settings: each call carries the OAuth token of the task's user."""
    prefix: str = ""
    """Put before the name of each of this server's tools."""

    @property
    def credentials(self) -> list[str]:
        return credentials_in(self.url, *self.headers.values(), *self.env.values())

    @property
    def listed_per_task(self) -> bool:
        return bool(self.credentials or self.consent)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("needs either url or command")
        if self.url is not None and self.env:
            raise ValueError("has env, which is for a command; a url takes headers")
        if self.command is not None and self.headers:
            raise ValueError("has headers, which are for a url; a command takes env")
        if self.command is not None and self.consent:
            raise ValueError("has consent, which is for a url; give a command a ${credential:NAME} under env")
        _ensure_one_authorization(self.consent, self.headers)
        return self


class OAuthSettings(ConfigModel):
    """OAuth's client credentials flow."""

    token_url: str
    client_id: str
    client_secret: str
    """Write it as ${VAR}, or as ${credential:NAME}."""
    scopes: list[str] = Field(default_factory=list)
    send: Literal["basic", "body"] = "basic"
    """How the id and the secret are sent: as HTTP basic authentication, or in the form."""
    parameters: dict[str, str] = Field(default_factory=dict)
    """More fields for the form, such as audience."""

    @property
    def credentials(self) -> list[str]:
        return credentials_in(self.client_id, self.client_secret)


Slashes = Literal["keep", "encode", "refuse"]


class OpenApiSettings(ConfigModel):
    """An HTTP API. Each operation is a tool, named by its operationId."""

    spec: str
    """An OpenAPI 3.0 or 3.1 document in JSON or YAML, relative to the agent file."""
    operations: Annotated[list[Name], Field(min_length=1)] | None = None
    """The operations to take, by name or by a pattern such as issues/*, with no prefix. The default is all."""
    tags: Annotated[list[Name], Field(min_length=1)] | None = None
    """Take the operations that have one of these tags, beside any under operations."""
    exclude: list[Name] = Field(default_factory=list)
    """Names or patterns of operations not to take."""
    uploads: list[Name] = Field(default_factory=list)
    """Names or patterns of operations that take a file, which the model then writes as text."""
    slashes: dict[Name, Slashes] = Field(default_factory=dict)
    """What becomes of a slash in a path parameter, by PARAMETER or OPERATION.PARAMETER. encode sends it as %2F."""
    url: str | None = None
    """The default is the document's first server."""
    servers: dict[str, str] = Field(default_factory=dict)
    """For operations that name a server of their own: its URL in the document, and the address to send them to."""
    headers: dict[str, str] = Field(default_factory=dict)
    query: dict[str, str] = Field(default_factory=dict)
    oauth: OAuthSettings | None = None
    consent: Annotated[OpenApiConsentSettings | None, switch(OpenApiConsentSettings)] = Field(
        default=None, exclude_if=_is_none
    )
    """true, or its settings: each call carries the OAuth token of the task's user."""
    prefix: str = ""
    """Put before the name of each operation."""

    @property
    def credentials(self) -> list[str]:
        sent = credentials_in(*self.headers.values(), *self.query.values())
        return list(dict.fromkeys([*sent, *(self.oauth.credentials if self.oauth else ())]))

    @model_validator(mode="after")
    def _one_token(self) -> Self:
        if self.consent and self.oauth:
            raise ValueError("has both oauth, to act as the client itself, and consent, to act as the user; keep one")
        _ensure_one_authorization(self.consent, self.headers)
        return self


class SubAgentSettings(ConfigModel):
    """Another agent as a tool. Each call is a task of its own."""

    file: Name
    """Its agent file, relative to this one, or module:attribute. A worker that serves this agent serves it too."""
    description: str | None = None
    """What the model is told of it. The default is the start of its instructions."""
    timeout: Duration = timedelta(days=3)
    """Waiting for people included. The sub-task is then cancelled."""
    delegate: bool = False
    """true: it acts under its own policy alone, and may do what this agent may not. Calling it is then a write."""


class SourceSettings(ConfigModel):
    """One place that tools come from."""

    python: Annotated[str, Field(min_length=1)] | None = None
    """A file, relative to the agent file, or a module: every @tool in it is taken. After a colon, one object in it."""
    mcp: McpSettings | None = None
    openapi: OpenApiSettings | None = None
    builtin: Literal["compute", "wait"] | None = None
    """compute: runs Python that the model writes, in a sandbox. wait: sleeps until a time, an event or a message."""
    agent: Annotated[SubAgentSettings, short_for("file", SubAgentSettings, str)] | None = None
    prefix: str = ""
    """Put before the name of each of these tools."""

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def full_prefix(self) -> str:
        inner = self.mcp or self.openapi
        return self.prefix + (inner.prefix if inner else "")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"needs exactly one of {', '.join(_KINDS)}")
        if self.prefix and self.full_prefix != self.prefix:
            raise ValueError(f"has a prefix both beside {self.kind} and inside it; keep one")
        return self
