"""The worker's secrets, and keeping them out of what tools return."""

import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from stewardry.agent_file import variables
from stewardry.agents import AgentSettings, Embeddings, Model
from stewardry.calls import Result
from stewardry.values import in_strings

_NAMED_LIKE_ONE = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS)$", re.IGNORECASE)
CREDENTIAL = re.compile("auth|cookie|credential|key|pass|secret|sig|token", re.IGNORECASE)
"""Names of headers and parameters. Other variables, such as an account's id, belong in results."""
_SHORTEST = 6
_SHORTEST_UNDECLARED = 12
"""A development password such as "postgres" is also a word, which results must keep."""


class Secrets:
    def __init__(self, settings: AgentSettings, environ: Mapping[str, str]) -> None:
        declared = set(_declared(settings))
        self._names: dict[re.Pattern[str], str] = {}
        for name, value in environ.items():
            shortest = _SHORTEST if name in declared else _SHORTEST_UNDECLARED
            whole = value.strip() if name in declared or _NAMED_LIKE_ONE.search(name) else ""
            for secret in (secret for secret in (whole, _password_in(value)) if len(secret) >= shortest):
                self._names[re.compile("".join(map(_spellings, secret)))] = f"${{{name}}}"

    def out_of(self, text: str) -> str:
        """The text with each secret's name in place of its value."""
        for pattern, name in self._names.items():
            text = name.join(pattern.split(text))
        return text

    def out_of_result(self, result: Result) -> Result:
        if not self._names:
            return result
        parts = ("data", "code", "message", "suggestion")
        return result.model_copy(update={part: in_strings(getattr(result, part), self.out_of) for part in parts})


def _spellings(character: str) -> str:
    """Encoders differ in which characters they escape, so each may be itself, or as a URL or JSON writes it."""
    if character.isascii() and character.isalnum():
        return character
    percent = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    forms = [character, json.dumps(character)[1:-1], "\\" + character, f"\\u{ord(character):04x}", percent]
    return f"(?i:{'|'.join(map(re.escape, dict.fromkeys(forms + ['+'] * (character == ' '))))})"


def _password_in(value: str) -> str:
    found = re.match(r"[\w+]+://[^/:@]*:([^/@]+)@", value)
    return unquote(found[1]) if found else ""


def _declared(settings: AgentSettings) -> Iterator[str]:
    yield from settings.secrets
    yield from (channel.webhook.secret_env for channel in settings.notify if channel.webhook)
    yield from (name for channel in settings.notify for name in variables(channel.apprise or ""))
    named, embeddings = [], settings.memory.embeddings if settings.memory else None
    models: list[Model | Embeddings | None] = [*settings.model.chain(), embeddings]
    for model in filter(None, models):
        named.append(model.headers)
        if model.api_key_env and model.api_key_env != "OPENAI_API_KEY":
            yield model.api_key_env
    for source in settings.tools:
        if source.mcp:
            named += [source.mcp.headers, source.mcp.env]
        if api := source.openapi:
            named += [api.headers, api.query, {"secret": api.oauth.client_secret} if api.oauth else {}]
    for name, template in (pair for each in named for pair in each.items()):
        yield from variables(template) if CREDENTIAL.search(name) else ()
