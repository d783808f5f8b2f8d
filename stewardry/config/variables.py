"""Environment variables in an agent's settings, written as `${VAR}`; and credentials, as `${credential:NAME}`."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote

from stewardry.config.validation import key_path
from stewardry.errors import InvalidInput
from stewardry.records.credentials import NAME
from stewardry.records.values import Json

CREDENTIAL = "credential:"
"""Before its name, a credential is looked up like a variable."""
_VARIABLE = re.compile(rf"\$\{{({CREDENTIAL}{NAME}|[A-Za-z_][A-Za-z0-9_]*)(?::-([^}}]*))?\}}")
_CREDENTIAL = re.compile(rf"\$\{{{CREDENTIAL}({NAME})\}}")
_MEANT_AS_CREDENTIAL = re.compile(r"\$\{\s*credentials?\s*[:.](?!-)", re.IGNORECASE)
_MODEL = r"(model(\.routine|\.fallback(\[\d+\])?)?|memory\.embeddings)"
_TAKES_CREDENTIALS = re.compile(
    rf"{_MODEL}\.headers\..+|tools\[\d+\]\."
    r"(mcp\.(url|(headers|env)\..+)|openapi\.((headers|query)\..+|oauth\.client_(id|secret)))"
)
_NEVER_EXPANDED = {"instructions", "impact", "description", "hint", "error_hint", "because", "match", "goal"}
"""In prose `${…}` is text, as in "Refund ${amount}"."""
_NEVER_EXPANDED |= {"api_key_env", "secret_env"}  # It would put the secret where its name belongs.
_NEVER_ENTERED = {("input",), ("output",), ("secrets",), ("success",), ("policy", "preferences")}
_GUARDS: dict[str | int, list[str]] = {
    "policy": [
        "rules",
        "phases",
        "roles",
        "signed",
        "bind",
        "grounded",
        "requires",
        "precheck",
        "once_per",
        "untrusted",
        "sealed",
        "private",
        "within",
        "withheld",
    ],
    "triggers": ["when", "key", "sealed"],
}
"""Keys that may not be left empty, since they would look like a guard and be none. Others take their default."""
_EXPANDED_ON_USE = {
    "base_url",
    "url",
    "servers",
    "headers",
    "query",
    "oauth",
    "client_secret",
    "command",
    "env",
    "apprise",
}
"""These may hold secrets, so they keep their `${VAR}` wherever they are stored or shown."""


def expand(template: str, environ: Mapping[str, str]) -> str:
    """The text with each `${VAR}` and `${VAR:-default}` filled in."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is None and name not in environ:
            raise InvalidInput(f"uses ${{{name}}}, which is not set; export {name}, or write ${{{name}:-default}}")
        return environ.get(name) or default or ""

    return _VARIABLE.sub(value, template)


def unexpand(text: str, template: str, environ: Mapping[str, str]) -> str:
    """The text with the value of each variable that `template` uses turned back into `${VAR}`."""
    for name in variables(template):
        if len(value := environ.get(name, "").strip()) >= 6:
            for form in (value, quote(value, safe=""), json.dumps(value)[1:-1], value.replace("/", "\\/")):
                text = text.replace(form, f"${{{name}}}")
    return text


def variables(template: str) -> list[str]:
    return [name for name, _ in _VARIABLE.findall(template)]


def credentials_in(*templates: str | None) -> list[str]:
    """The name of each credential that some templates use, once."""
    return list(dict.fromkeys(name for template in templates for name in _CREDENTIAL.findall(template or "")))


def only_a_credential(key: str) -> str:
    if not _CREDENTIAL.fullmatch(key):
        raise ValueError("should be ${credential:NAME}, never the key itself; for a worker's key, set api_key_env")
    return key


def _ensure_well_placed(template: str, location: tuple[str | int, ...]) -> None:
    """Raise `InvalidInput` for a credential that is miswritten, or that would let a tenant choose more than a key."""
    if not (meant := len(_MEANT_AS_CREDENTIAL.findall(template))):
        return
    if not _TAKES_CREDENTIALS.fullmatch(key_path(location)):
        raise InvalidInput(
            "cannot take a credential; those go in headers, query, env, client_id, client_secret and a model's api_key"
        )
    if meant != len(_CREDENTIAL.findall(template)):
        raise InvalidInput("has a credential that is not written as ${credential:NAME}, which takes no default")
    if location[2:] == ("mcp", "url") and credentials_in(template.partition("?")[0]):
        raise InvalidInput("can take a credential only in its query, after the ?")


def filled(value: Json, location: tuple[str | int, ...], environ: Mapping[str, str], faults: list[str]) -> Json:
    """An agent's document with variables filled in, and without keys that were left empty. It adds to `faults`."""
    match value:
        case _ if location in _NEVER_ENTERED or location[:2] + location[3:] == ("policy", "tools", "examples"):
            return value
        case dict() if location[-1:] == ("parameters",):
            return {k: v and filled(v, (*location, k), environ, faults) for k, v in value.items()}
        case dict():
            for empty in ((*location, k) for k, v in value.items() if v is None):
                if location == ("policy", "tools"):
                    faults.append(f"{key_path(empty)} is empty; give it a risk")
                elif len(empty) > 2 and not set(empty).isdisjoint(_GUARDS.get(empty[0], ())):
                    faults.append(f"{key_path(empty)} is empty; give it a value, or quote a value that has a comma")
            return {k: filled(v, (*location, k), environ, faults) for k, v in value.items() if v is not None}
        case list():
            return [filled(item, (*location, index), environ, faults) for index, item in enumerate(value)]
        case str() if location[-1] == "api_key" and re.fullmatch(_MODEL, key_path(location[:-1])):
            return value
        case str() if location[-1] not in _NEVER_EXPANDED:
            try:
                _ensure_well_placed(value, location)
                expanded = expand(_CREDENTIAL.sub("", value), environ)
            except InvalidInput as error:
                faults.append(f"{key_path(location)} {error}")
                return value
            return expanded if location[0] == "policy" or _EXPANDED_ON_USE.isdisjoint(location) else value
    return value
