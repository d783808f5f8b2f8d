"""Where each operation is sent: the document's servers, as the agent file's `url` and `servers` move them.

An operation that names a server of its own must neither reach production when `url` names a sandbox, nor take the
agent file's credentials to a host that the agent file does not name.
"""

import re
from collections.abc import Mapping
from urllib.parse import urljoin, urlsplit

from stewardry.config.tool_sources import OpenApiSettings
from stewardry.config.variables import expand
from stewardry.errors import InvalidInput
from stewardry.records.values import JsonObject
from stewardry_activities.tools.openapi.document import Node, Unsupported

_ADDRESS = re.compile(r"https?://[^/\s?#{}][^\s?#{}]*")
_AN_ADDRESS = "starting with http:// or https:// and with no query or {variable}"


class Servers:
    def __init__(self, document: Node, settings: OpenApiSettings, environ: Mapping[str, str]) -> None:
        """Raises `InvalidInput` if the API has no address."""
        try:
            documented = _urls(document.holding(document.value.get("servers")))
        except (Unsupported, AttributeError, KeyError, TypeError):
            documented = []
        self.url = _bare(expand(settings.url or "", environ)) or next(iter(documented), "")
        """Where operations go that name no server of their own."""
        if not _ADDRESS.fullmatch(self.url):
            raise InvalidInput(f"needs url, the API's address, {_AN_ADDRESS}")
        self._overrides = {
            _bare(server): _bare(expand(address, environ)) for server, address in settings.servers.items()
        }
        for server in (server for server, address in self._overrides.items() if not _ADDRESS.fullmatch(address)):
            raise InvalidInput(f"needs an address for {server} under servers, {_AN_ADDRESS}")
        has_credentials = settings.headers or settings.query or settings.oauth or settings.consent
        self._may_leave = documented[:1] == [self.url] and not has_credentials
        documented = [_absolute(url, self.url) for url in documented] or [self.url]
        self._replaced = self.url if self.url in documented else documented[0]
        """The document's server that `url` stands for."""

    @property
    def named(self) -> list[str]:
        """The API's address, and then the others that the agent file sends operations to."""
        return [self.url, *sorted(self._overrides.values())]

    def address(self, servers: Node | None) -> str:
        """Return where to send an operation that lists these `servers`, itself or on its path. Raises `Unsupported`."""
        if not (listed := _urls(servers) if servers else []):
            return self.url
        if override := next((self._overrides[url] for url in listed if url in self._overrides), None):
            return override
        urls = [_absolute(url, self._replaced) for url in listed]
        if self.url in urls:
            return self.url
        for address in (*map(self._moved, urls), urls[0] if self._may_leave else ""):
            if _ADDRESS.fullmatch(address):
                return address
        raise Unsupported(
            f"it goes to {listed[0] or '/'}, which is not the agent file's url; to send it there, with the same "
            f'headers and credentials, add servers: {{"{listed[0] or "/"}": ADDRESS}} beside spec'
        )

    def _moved(self, url: str) -> str:
        """Return a server's new address: one on the same host as the server that `url` replaces moves with it.

        Empty if there is no telling.
        """
        if _is_under(url, self._replaced):
            return self.url + url.removeprefix(self._replaced)
        path = urlsplit(self._replaced).path
        origin = self._replaced.removesuffix(path)
        if _is_under(url, origin) and urlsplit(self.url).path.endswith(path):
            return self.url.removesuffix(path) + url.removeprefix(origin)
        return ""


def _urls(servers: Node) -> list[str]:
    return [_bare(_with_defaults(server.value)) for server in servers.items()]


def _with_defaults(server: JsonObject) -> str:
    """Return a server's URL with each variable's default filled in.

    A variable keeps its braces if it has no default, or has one such as 1.10, which YAML has read as 1.1.
    """
    defaults = {name: variable.get("default") for name, variable in (server.get("variables") or {}).items()}
    usable = {name: str(default) for name, default in defaults.items() if type(default) in (str, int)}
    return re.sub(r"\{([^{}]+)\}", lambda found: usable.get(found[1], found[0]), server["url"])


def _bare(url: str) -> str:
    return url.strip().rstrip("/")


def _absolute(url: str, base: str) -> str:
    return url if "://" in url else _bare(urljoin(f"{base}/", url or "/"))


def _is_under(url: str, base: str) -> bool:
    return f"{url}/".startswith(f"{base}/")
