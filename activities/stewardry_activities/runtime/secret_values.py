"""Finding the worker's secrets in its environment and in an agent file."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from urllib.parse import unquote

from stewardry.config.agent import AgentSettings
from stewardry.config.tool_sources import McpSettings
from stewardry.config.variables import variables

CREDENTIAL = re.compile("auth|cookie|credential|key|pass|secret|sig|token", re.IGNORECASE)
"""Names of headers and parameters. Other variables, such as an account's id, belong in results."""
_SHORTEST = 6
_SHORTEST_UNDECLARED = 12
"""A development password such as "postgres" is also a word, which results must keep."""

_NAMES_ONE = re.compile(r"((^|_)(KEY|PASS)|API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|_PWD)$")
_HINTS_AT_ONE = re.compile(
    r"(^|_)(KEYS?|PAT|PW|SIG|AUTH|AUTHORIZATION|TOKENS?)(_|$)|APIKEY|SECRET|PASSW|CREDENTIAL|COOKIE"
)
_NAMES_NONE = re.compile(r"(^|_)(ID|IDS|NAME|USER|USERNAME|ARN|PATH|FILE|DIR|SOCK|HOST|DOMAIN|EMAIL|PREFIX|MODE|TYPE)$")
_PAIR = re.compile(r"""(?<![\w.-])([\w.-]+) ?= ?(?:'([^']*)'|"([^"]*)"|((?:(?:Bearer|Basic) )?[^\s&;,]+))""")
"""As in a URL's query, a connection string, or a list of headers."""
_USER_INFO = re.compile(r"://([^/:@\s]*)(?::([^/\s]+))?@")
_SCHEME = re.compile(r"^(bearer|basic|token) +", re.IGNORECASE)


def secret_values(settings: AgentSettings | McpSettings, environ: Mapping[str, str]) -> dict[str, str]:
    """Each secret, with the name of the variable or the setting that holds it."""
    found: dict[str, str] = {}
    declared = set() if isinstance(settings, McpSettings) else set(_declared(settings))
    for name, template in _sent_to_mcp(settings) if isinstance(settings, McpSettings) else _sent(settings):
        declared.update(variables(template) if CREDENTIAL.search(name) else ())
        if _may_name_one(name) and not variables(template):
            found |= dict.fromkeys(filter(_looks_random, _parts(template)), name)
    for name, value in environ.items():
        held = [*_by_name(name, value), *_inside(name, value), *(_parts(value) if name in declared else [])]
        shortest = _SHORTEST if name in declared else _SHORTEST_UNDECLARED
        found |= {secret: name for secret in held if len(secret) >= shortest}
    return found


def within_credential(name: str, value: str) -> list[str]:
    """A credential's value, and each secret in it that may be shown alone: a line of a private key, a password."""
    lines = filter(_looks_random, value.splitlines())
    parts = [part for part in (*_parts(value), *_inside(name, value), *lines) if len(part) >= _SHORTEST]
    in_hex = [value.encode(errors="replace").hex()] if _SHORTEST <= len(value) <= 1000 else []
    return list(dict.fromkeys([value, *parts, *in_hex]))


def _by_name(name: str, value: str) -> list[str]:
    """Return the secrets in a value whose name says that it holds one.

    A name that only hints at a secret, such as SECRET_KEY_BASE or TOKEN_URL, needs a value that looks like one.
    """
    if _NAMES_ONE.search(_words(name)):
        return _parts(value)
    return list(filter(_looks_random, _parts(value))) if _may_name_one(name) else []


def _may_name_one(name: str) -> bool:
    words = _words(name)
    return bool(_NAMES_ONE.search(words) or (_HINTS_AT_ONE.search(words) and not _NAMES_NONE.search(words)))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()


def _parts(value: str) -> list[str]:
    """The value, what follows its scheme, and each key of a list."""
    bare = _SCHEME.sub("", value.strip())
    return [bare, *filter(_looks_random, map(str.strip, bare.split(",")))]


def _looks_random(text: str) -> bool:
    is_path = text.startswith(("/", "./")) and bool(re.search(r"\.\w+$|/[a-z]{3,}/", text))
    mixed = re.search("[a-zA-Z]", text) and re.search(r"\d|[a-z][A-Z]", text)
    return bool(mixed and re.fullmatch(r"[\w+/=.~$!*#%@-]{12,}", text)) and not is_path


def _inside(name: str, value: str) -> Iterator[str]:
    for user, password in _USER_INFO.findall(value):
        if password or (_looks_random(user) and len(user) >= 20):
            yield unquote(password or user)
    if re.search("WEBHOOK|HOOK_URL", name.upper()) and "://" in value:
        yield from filter(_looks_random, value.split("?")[0].split("/")[3:][-1:])
    for key, inner in _pairs(value):
        if key.lower() in ("key", "token") or key.lower().endswith(("_key", "_token")):
            yield from filter(lambda text: _looks_random(text) or "-----" in text, _parts(inner))
        else:
            yield from _by_name("PASSWORD" if key.lower() == "pwd" else key, inner)


def _pairs(value: str) -> Iterator[tuple[str, str]]:
    for key, *spellings in _PAIR.findall(value):
        yield key, unquote("".join(spellings))
    try:
        fields = json.loads(value) if value.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return
    yield from ((key, inner) for key, inner in fields.items() if isinstance(inner, str))


def _declared(settings: AgentSettings) -> Iterator[str]:
    """The variables that the agent file names as secrets."""
    yield from settings.secrets
    yield from (channel.webhook.secret_env for channel in settings.notify if channel.webhook)
    for source in filter(None, (trigger.webhook for trigger in settings.triggers.values())):
        yield from filter(None, (source.secret_env, source.previous_secret_env))
    yield from (name for channel in settings.notify for name in variables(channel.apprise or ""))
    for model in settings.models():
        if model.api_key_env and model.api_key_env != "OPENAI_API_KEY":
            yield model.api_key_env


def _sent(settings: AgentSettings) -> Iterator[tuple[str, str]]:
    """The name and the template of each header, parameter, option and variable that a server is given."""
    for model in settings.models():
        yield from (*model.headers.items(), *_credentials_in(model.base_url or ""))
    for source in settings.tools:
        if source.mcp:
            yield from _sent_to_mcp(source.mcp)
        if (server := source.mcp or source.openapi) and server.consent and server.consent.client_secret:
            yield "client_secret", server.consent.client_secret
        if api := source.openapi:
            yield from (*api.headers.items(), *api.query.items(), *_credentials_in(api.url or ""))
            yield from [("client_secret", api.oauth.client_secret)] if api.oauth else []


def _sent_to_mcp(mcp: McpSettings) -> Iterator[tuple[str, str]]:
    yield from (*mcp.headers.items(), *mcp.env.items())
    for before, word in pairwise(["", mcp.url or "", *(mcp.command or [])]):
        yield from _credentials_in(word)
        if re.fullmatch(r"--[\w-]+", before) and _may_name_one(before):
            yield before, word


def _credentials_in(template: str) -> list[tuple[str, str]]:
    """Return the named credentials in an address, or in a command's argument, which may be a header."""
    passwords = [("password", each) for each in re.findall(r"://(?:\$\{[^}]*\}|[^/:@$])*:([^/]+)@", template)]
    named = [*_pairs(template), *re.findall(r"^([\w-]+): *(?!//)(.+)", template)]
    return passwords + [pair for pair in named if _may_name_one(pair[0])]
