"""What an OpenAPI document says of the authorization code flow, and of the scopes that each operation needs."""

from collections.abc import Collection
from urllib.parse import urljoin

from stewardry.config.consent import OpenApiConsentSettings
from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records.consents import is_scope, is_secure
from stewardry.records.values import JsonObject
from stewardry_activities.consent.service import DocumentedFlow
from stewardry_activities.tools.openapi.document import Node, Unsupported
from stewardry_activities.tools.openapi.index import Entry, entries

_DISCOVERY = "/.well-known/openid-configuration"
_MALFORMED = (Unsupported, AttributeError, KeyError, TypeError, ValueError)


class Security:
    def __init__(self, document: Node, settings: OpenApiConsentSettings, url: str, operations: Collection[str]) -> None:
        """`url` is the API's. Raises `InvalidInput` if neither the document nor the agent file names an issuer."""
        try:
            flows = {name: flow for name, scheme in _schemes(document).items() if (flow := _flow(scheme, url))}
            self._scheme = _chosen(flows, settings)
            chosen = (entry for entry in entries(document) if isinstance(entry, Entry) and entry.name in operations)
            self.scopes = {entry.name: self._scopes(document, entry) for entry in chosen}
            """By operation. None for one that is open to all, and so is sent no token."""
        except _MALFORMED:
            raise InvalidInput("has consent, and its document's security or securitySchemes cannot be read") from None
        self.flow = flows.get(self._scheme or "", DocumentedFlow())
        if settings.issuer or self.flow.issuer:
            return
        for key in ("authorization_url", "token_url"):
            if not is_secure(getattr(settings, key) or getattr(self.flow, key) or ""):
                raise InvalidInput(f"needs consent.issuer or consent.{key}, since its document names no https:// one")
        if not settings.client_id and settings.registration != "document":
            raise InvalidInput("needs consent.client_id, or consent.issuer to register a client at")

    def _scopes(self, document: Node, entry: Entry) -> list[str] | None:
        own = entry.node.members().get("security")
        alternatives = own.value if own else document.value.get("security")
        if alternatives == []:
            return None
        scopes = next((each[self._scheme] for each in alternatives or [] if self._scheme in each), None) or []
        if not (isinstance(scopes, list) and all(map(is_scope, scopes))):
            raise InvalidInput(f"has consent, and its document gives {entry.name} a scope that is not valid")
        return scopes


def _schemes(document: Node) -> dict[str, JsonObject]:
    components = document.holding(document.value.get("components")).members()
    schemes = components["securitySchemes"].members() if "securitySchemes" in components else {}
    return {name: scheme.followed().value for name, scheme in schemes.items()}


def _flow(scheme: JsonObject, url: str) -> DocumentedFlow | None:
    if scheme.get("type") == "openIdConnect":
        return DocumentedFlow(issuer=urljoin(f"{url}/", scheme["openIdConnectUrl"]).removesuffix(_DISCOVERY))
    if scheme.get("type") == "oauth2" and (flow := scheme["flows"].get("authorizationCode")):
        keys = ("authorization", "token", "refresh")
        return DocumentedFlow(
            **{f"{key}_url": urljoin(f"{url}/", flow[f"{key}Url"]) for key in keys if flow.get(f"{key}Url")}
        )
    return None


def _chosen(flows: Collection[str], settings: OpenApiConsentSettings) -> str | None:
    if settings.scheme and settings.scheme not in flows:
        remedy = suggest(settings.scheme, flows) or f"those that have one are: {', '.join(flows) or 'none'}"
        raise InvalidInput(f"has consent.scheme {settings.scheme}, which has no authorization code flow; {remedy}")
    if not settings.scheme and len(flows) > 1:
        raise InvalidInput(f"needs consent.scheme, to choose among {', '.join(flows)}")
    return settings.scheme or next(iter(flows), None)
