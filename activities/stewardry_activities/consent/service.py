"""An MCP server or an API that is called with each user's own token."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import httpx2

from stewardry.config.consent import ConsentSettings
from stewardry.config.variables import expand
from stewardry.errors import InvalidInput
from stewardry.oauth.addresses import origin
from stewardry.records.credentials import Owner
from stewardry.records.values import digest


@dataclass(frozen=True, kw_only=True)
class DocumentedFlow:
    """The authorization code flow, as an OpenAPI document describes it."""

    issuer: str | None = None
    authorization_url: str | None = None
    token_url: str | None = None
    refresh_url: str | None = None


@dataclass(frozen=True, kw_only=True)
class Service:
    settings: ConsentSettings
    urls: tuple[str, ...] = field(repr=False)
    """Every address that its tokens are sent to, its own first."""
    client_secret: str | None = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What an MCP server gets with every request."""
    flow: DocumentedFlow | None = None
    """None for an MCP server, which is asked."""

    @classmethod
    def of(
        cls,
        settings: ConsentSettings,
        urls: Sequence[str],
        environ: Mapping[str, str],
        *,
        headers: Mapping[str, str] | None = None,
        flow: DocumentedFlow | None = None,
    ) -> "Service":
        """Raises `InvalidInput`."""
        try:
            if not httpx2.URL(urls[0]).host:
                raise httpx2.InvalidURL("")
        except httpx2.InvalidURL:
            raise InvalidInput("has consent, and a url that is not valid") from None
        secret = expand(settings.client_secret or "", environ).strip() or None
        return cls(settings=settings, urls=tuple(urls), client_secret=secret, headers=headers or {}, flow=flow)

    @property
    def host(self) -> str:
        return httpx2.URL(self.urls[0]).host

    @property
    def name(self) -> str:
        """How users are told of it. The rest of its address may hold a secret."""
        return httpx2.URL(self.urls[0]).netloc.decode()

    @cached_property
    def trusted(self) -> list[str]:
        """The origins that the agent file names."""
        keys = ("issuer", "token_url", "revocation_url")
        return sorted(
            {origin(url) for url in (self.urls[0], *(getattr(self.settings, key, None) for key in keys)) if url}
        )

    def consent_id(self, owner: Owner) -> str:
        """Any agent that names the same addresses, client and kind of user has the same, and nothing else has."""
        client = self.settings.model_dump(include={"issuer", "client_id", "token_url", "resource", "parameters"})
        return digest(owner.tenant, owner.user, self.urls, client, bool(self.settings.page), length=32)
