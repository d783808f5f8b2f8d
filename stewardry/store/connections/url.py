"""Reading a database URL as libpq does.

asyncpg knows some of libpq's parameters, and sends any other to the server as a setting, which refuses it. This takes
those others out, to be honoured here. One that asks for protection which cannot be given is refused, never ignored.
"""

import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

from stewardry.errors import InvalidInput

MALFORMED = "STEWARDRY_DATABASE_URL should read postgresql://user:password@host:port/name"
_METHODS = ("none", "password", "md5", "gss", "sspi", "scram-sha-256", "oauth")
_URL = re.compile(r"postgres(?:ql)?://(?:([^:@/]*)(?::([^@/]*))?@)?([^/?]*)(?:/([^?]*))?(?:\?(.*))?")
_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]@]*)(?::(\d*))?")
_IPV6 = re.compile(r"[\da-fA-F]*:[\da-fA-F]*:.*")
_VARIABLES = {
    "channel_binding": "PGCHANNELBINDING",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "gssencmode": "PGGSSENCMODE",
    "require_auth": "PGREQUIREAUTH",
    "sslrootcert": "PGSSLROOTCERT",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}
_WITHOUT_EFFECT = (
    *("client_encoding", "gssdelegation", "max_protocol_version", "min_protocol_version"),
    *("sslcompression", "sslkeylogfile", "sslsni"),
)
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "replication": ("0", "false", "off", "no"),
    **dict.fromkeys(("requirepeer", "scram_client_key", "scram_server_key"), ()),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), ()),
}
"""Each with the values that ask for nothing more than happens anyway."""
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}


@dataclass(frozen=True, kw_only=True)
class DatabaseUrl:
    dsn: str = field(repr=False)
    """The part that asyncpg understands."""
    pgbouncer: bool
    """Whether a pooler is in between that cannot keep prepared statements between transactions."""
    connect_timeout: int | None
    shuffle_hosts: bool
    channel_binding: bool
    """Whether it is required."""
    auth_methods: frozenset[str] | None
    """Those that the server may ask for. None allows any."""
    system_roots: bool
    crl_folder: str | None
    keepalives: bool
    tcp_options: dict[str, int]
    """By their names in `socket`."""

    @classmethod
    def parse(cls, url: str) -> "DatabaseUrl":
        """Raises `InvalidInput`, whose message never holds the password."""
        given = {name: value for name, variable in _VARIABLES.items() if (value := os.environ.get(variable))}
        given |= _parameters(url)
        for name in _WITHOUT_EFFECT:
            given.pop(name, None)
        for name, harmless in _UNSUPPORTED.items():
            if name in given and given.pop(name) not in harmless:
                only = f", except as {' or '.join(harmless)}" if harmless else ""
                raise _invalid(f"{name} is not supported{only}. To verify the server, use sslmode=verify-full")
        if given.pop("ssl", None) == "true" or given.pop("requiressl", None) == "1":
            given.setdefault("sslmode", "require")
        if fallback := given.pop("fallback_application_name", None):
            given.setdefault("application_name", fallback)
        if system_roots := given.get("sslrootcert") == "system":
            given["sslrootcert"] = ssl.get_default_verify_paths().cafile or ""
            if given.setdefault("sslmode", "verify-full") != "verify-full":
                raise _invalid("sslrootcert=system needs sslmode=verify-full, since anyone can get such a certificate")
        if addresses := given.pop("hostaddr", None):
            if given.get("sslmode", os.environ.get("PGSSLMODE")) == "verify-full":
                raise _invalid("hostaddr is not supported with sslmode=verify-full. Give the host by its name alone")
            given["host"] = addresses
        if hosts := given.get("host"):
            given["host"] = ",".join(f"[{each}]" if _IPV6.fullmatch(each) else each for each in hosts.split(","))
        timeout = _number(given, "connect_timeout", 10)
        return cls(
            pgbouncer=given.pop("pgbouncer", None) == "true",
            connect_timeout=timeout if timeout > 0 else None,
            shuffle_hosts=_choice(given, "load_balance_hosts", "disable", "random") == "random",
            channel_binding=_choice(given, "channel_binding", "prefer", "disable", "require") == "require",
            auth_methods=_auth_methods(given.pop("require_auth", None)),
            system_roots=system_roots,
            crl_folder=given.pop("sslcrldir", None),
            keepalives=bool(_number(given, "keepalives", 1)),
            tcp_options={option: n for name, option in _TCP_OPTIONS.items() if (n := _number(given, name, 0)) > 0},
            dsn=f"postgresql://?{urlencode(given)}",
        )


def with_database(url: str, name: str) -> str:
    """Return the URL of another database on the same server."""
    if not (parts := _URL.fullmatch(url.strip())):
        raise InvalidInput(MALFORMED)
    query = "&".join(pair for pair in (parts[5] or "").split("&") if unquote(pair.partition("=")[0]) != "dbname")
    return f"{parts.string[: parts.end(3)]}/{name}" + (f"?{query}" if query else "")


def _parameters(url: str) -> dict[str, str]:
    """All that a URL says, under libpq's keywords. The query overrides the rest, and an empty value counts as none."""
    if not (parts := _URL.fullmatch(url.strip())):
        raise InvalidInput(MALFORMED)
    user, password, servers, name, query = parts.groups("")
    hosts = [found for server in servers.split(",") if (found := _HOST.fullmatch(server))]
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    if len(hosts) <= servers.count(",") or not all(equals for _, equals, _ in pairs):
        raise InvalidInput(f"{MALFORMED}?key=value, with any @ or / in the password written as %40 or %2F")
    given = {"user": user, "password": password, "dbname": name, "host": ",".join(host[1] for host in hosts)}
    if any(host[2] for host in hosts):
        given["port"] = ",".join(host[2] or "5432" for host in hosts)
    # libpq keeps a plus sign. Among options it can only be the space that `urlencode` has made it of.
    given |= {unquote(key): value.replace("+", " ") if key == "options" else value for key, _, value in pairs}
    return {key: unquote(value) for key, value in given.items() if value}


def _number(given: dict[str, str], name: str, default: int) -> int:
    value = given.pop(name, str(default))
    if not re.fullmatch(r"-?\d{1,9}", value):
        raise _invalid(f"{name} should be a whole number, not {value!r}")
    return int(value)


def _choice(given: dict[str, str], name: str, default: str, *others: str) -> str:
    if (value := given.pop(name, default)) not in (default, *others):
        raise _invalid(f"{name} should be one of {', '.join((default, *others))}, not {value!r}")
    return value


def _auth_methods(listed: str | None) -> frozenset[str] | None:
    if listed is None:
        return None
    entries = listed.split(",")
    methods, negated = {entry.removeprefix("!") for entry in entries}, {entry.startswith("!") for entry in entries}
    if not methods.issubset(_METHODS) or len(negated) > 1:
        raise _invalid(f"require_auth should list some of {', '.join(_METHODS)}, either all or none with a ! before it")
    return frozenset(set(_METHODS) - methods if True in negated else methods)


def _invalid(problem: str) -> InvalidInput:
    return InvalidInput(f"STEWARDRY_DATABASE_URL: {problem}.")
