"""How a server or an API turns a bearer token down, as RFC 6750 says."""

import re
from dataclasses import dataclass

import httpx2

_PARAMETER = re.compile(r'([\w-]+) *= *(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))')


@dataclass(frozen=True)
class Challenge:
    lacks_scope: bool
    """Otherwise the token is missing, expired or revoked."""
    scopes: tuple[str, ...]
    """Those that the request needs, if it says."""

    @classmethod
    def of(cls, response: httpx2.Response) -> "Challenge | None":
        """None unless another token could help."""
        header = response.headers.get("www-authenticate", "")[:20_000]
        fields = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(header)}
        scopes = tuple(fields.get("scope", "").split())
        if response.status_code in (401, 403) and fields.get("error") == "insufficient_scope" and scopes:
            return cls(True, scopes)
        return cls(False, scopes) if response.status_code == 401 else None
