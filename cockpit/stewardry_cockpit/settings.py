"""The cockpit's own settings, which are environment variables."""

from typing import Annotated, Self

import limits
from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator
from pydantic_settings import NoDecode

from stewardry.config.roles import not_misspelt
from stewardry.records.tenants import Tenant
from stewardry.settings import FromEnvironment, web_address


def _rate(text: str) -> str:
    try:
        limits.parse(text)
    except ValueError:
        raise ValueError(f"should be a rate such as 600/minute, not {text!r}") from None
    return text


def _listed(text: object) -> object:
    return [part.strip() for part in text.split(",") if part.strip()] if isinstance(text, str) else text


def _pair(text: object) -> object:
    if not isinstance(text, str):
        return text
    group, _, role = (part.strip() for part in text.rpartition("="))
    if not group or not role:
        raise ValueError(f"should be GROUP=ROLE, not {text!r}")
    return group, not_misspelt(role)


Rate = Annotated[str, AfterValidator(_rate)]
Address = Annotated[str, AfterValidator(web_address)]
GroupRole = Annotated[tuple[str, str], BeforeValidator(_pair)]


class Options(FromEnvironment):
    max_body: Annotated[ByteSize, Field(gt=0)] = ByteSize(1_000_000)
    rate_limit: Rate = "3000/minute"
    requester_rate_limit: Rate = "300/minute"
    max_streams: Annotated[int, Field(gt=0)] = 1000
    requester_max_streams: Annotated[int, Field(gt=0)] = 20
    cors_origins: Annotated[list[Address], NoDecode, BeforeValidator(_listed)] = Field(default_factory=list)
    oidc_issuer: Address | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = Field(default=None, repr=False)
    oidc_audience: str | None = None
    """Of bearer tokens. The default is the client's id."""
    oidc_scopes: str = "openid email profile"
    oidc_name_claim: str = "email"
    oidc_groups_claim: str = "groups"
    oidc_roles: Annotated[list[GroupRole], NoDecode, BeforeValidator(_listed)] = Field(default_factory=list)
    oidc_tenant_claim: str | None = None
    oidc_platform_tenant: Tenant = None
    """The value of that claim which stands for the platform."""
    oidc_platform_group: str | None = None
    """Its members are the platform's if they lack that claim. Anyone else who lacks it is refused."""
    oidc_attribute_claims: Annotated[list[str], NoDecode, BeforeValidator(_listed)] = Field(default_factory=list)
    """Those that become a requester's attributes."""

    @model_validator(mode="after")
    def _oidc_is_whole(self) -> Self:
        parts = {
            "ISSUER": self.oidc_issuer,
            "CLIENT_ID or STEWARDRY_OIDC_AUDIENCE": self.oidc_client_id or self.oidc_audience,
            "ROLES": self.oidc_roles,
        }
        if any(parts.values()) and (missing := [name for name, value in parts.items() if not value]):
            raise ValueError(f"for OIDC is missing: STEWARDRY_OIDC_{missing[0]}")
        if (self.oidc_platform_tenant or self.oidc_platform_group) and not self.oidc_tenant_claim:
            raise ValueError(
                "for OIDC is missing: STEWARDRY_OIDC_TENANT_CLAIM, without which everyone is the platform's"
            )
        return self
