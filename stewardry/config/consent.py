"""What an agent file may say under a source's `consent`: how it gets each user's own OAuth token."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stewardry.config.field_types import one_or_many
from stewardry.config.validation import ConfigModel
from stewardry.records.consents import is_scope, is_secure
from stewardry.records.values import Duration

_OWN_PARAMETERS = re.compile(r"client_id|code_.*|redirect_uri|resource|response_(mode|type)|scope|state|url")


def _secure(url: str) -> str:
    if not is_secure(url):
        raise ValueError("should be an https:// address with no password or #fragment; http:// is only for localhost")
    return url


def _scope(scope: str) -> str:
    if not is_scope(scope):
        raise ValueError(f"should be one scope, with no spaces or quotes, not {scope!r:.80}; list several as [a, b]")
    return scope


SecureUrl = Annotated[str, AfterValidator(_secure)]
Scope = Annotated[str, AfterValidator(_scope)]


class ConsentSettings(ConfigModel):
    """Each call carries an OAuth token of the task's user, who is asked for it once."""

    page: SecureUrl | None = None
    """The page of your own front end on which requesters consent. Without it, users consent in the cockpit."""
    scopes: Annotated[list[Scope], one_or_many(Scope)] | None = None
    """What is asked for at first. The default is what the server, or the operation's security, names."""
    issuer: SecureUrl | None = None
    """The only issuer that is used. Its endpoints are read from its metadata, and it may be on a private network."""
    client_id: str | None = None
    """Of a client that you have registered at the issuer."""
    client_secret: str | None = Field(default=None, repr=False)
    """Write it as ${VAR}."""
    send: Literal["basic", "body"] | None = None
    """How the id and the secret are sent. The default follows the issuer's metadata, or else is basic."""
    registration: Literal["document", "dynamic"] | None = None
    """Without client_id: how the issuer learns of the client. The default is the first of these that it supports."""
    parameters: dict[str, str] = Field(default_factory=dict)
    """More fields for the authorization request, such as audience or access_type."""
    expires: Duration = timedelta(days=3)
    """How long a task waits for consent."""
    on_reject: Literal["replan", "pause"] = "replan"
    """If the user declines. replan: the model is told; pause: the task is handed over."""
    on_expiry: Literal["reject", "pause"] = "reject"
    """reject: as if declined; pause: the task is handed over."""

    @model_validator(mode="after")
    def _one_client(self) -> Self:
        if self.client_secret is not None and not self.client_id:
            raise ValueError("has client_secret, and so needs client_id")
        if self.client_id and self.registration:
            raise ValueError("has both client_id and registration, which is for a client that has no id; keep one")
        if own := next(filter(_OWN_PARAMETERS.fullmatch, self.parameters), None):
            raise ValueError(f"has {own} under parameters, which Stewardry sets itself")
        if self.issuer and urlsplit(self.issuer).query:
            raise ValueError("has an issuer with a query")
        return self


class McpConsentSettings(ConsentSettings):
    """Each call carries an OAuth token of the task's user, as MCP's authorization specification says."""

    @model_validator(mode="after")
    def _client_has_issuer(self) -> Self:
        if self.client_id and not self.issuer:
            raise ValueError("has client_id, and so needs issuer: the server must not choose who gets that client")
        return self


class OpenApiConsentSettings(ConsentSettings):
    """Each call carries an OAuth token of the task's user, from the authorization code flow."""

    scheme: str | None = None
    """Which of the document's securitySchemes is used, if several have that flow."""
    authorization_url: SecureUrl | None = None
    token_url: SecureUrl | None = None
    revocation_url: SecureUrl | None = None
    """These three replace what the document or the issuer's metadata says."""
    resource: str | None = None
    """Sent as RFC 8707's resource, for an issuer that wants one."""


def switch(settings: type[ConsentSettings]) -> BeforeValidator:
    """Lets `true` stand for all the defaults, and `false` for none."""
    return BeforeValidator(lambda data: {} if data is True else None if data is False else data, bool | settings | None)
