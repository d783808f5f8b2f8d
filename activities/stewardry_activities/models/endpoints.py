"""Where a model is, and how it wants to be asked, by its settings and this worker's environment."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from stewardry.config.agent import AgentSettings, Model
from stewardry.config.variables import expand, unexpand
from stewardry.errors import InvalidInput
from stewardry.records.values import JsonObject, as_text, digest
from stewardry_activities.models.errors import ModelError

_OPENAI = "https://api.openai.com/v1"
_DOES_NOT_REASON = re.compile(r"(ft:)?(gpt-[34]|chatgpt-4|gpt-5-chat)")
"""OpenAI's models that answer 400 when asked for their reasoning."""


def _is_openai(url: str) -> bool:
    return bool(re.match(r"https://([a-z]+\.)?api\.openai\.com(:443)?(/|$)", url, re.IGNORECASE))


class Endpoints:
    def __init__(self, environ: Mapping[str, str], agents: Sequence[AgentSettings] | None = None) -> None:
        """With `agents`, OpenAI's key goes elsewhere only as their deployed files say.

        A version that format 1 stored names that key for every model, whether or not its file did.
        """
        self._environ = environ
        models = [model for agent in agents or () for model in agent.models()]
        proxies = {model.base_url for model in models if model.api_key_env == "OPENAI_API_KEY"}
        self._proxies = None if agents is None else proxies

    @property
    def _default_url(self) -> str:
        return self._environ.get("OPENAI_BASE_URL", "").strip() or _OPENAI

    def _expand(self, template: str, key: str) -> str:
        try:
            return expand(template, self._environ).strip()
        except InvalidInput as error:
            raise ModelError("account", f"model.{key} {error}") from None

    def _base_url(self, model: Model) -> str:
        url = self._expand(model.base_url or "", "base_url") or self._default_url
        if not re.match(r"https?://[^/\s]", url):
            raise ModelError("account", "model.base_url (or OPENAI_BASE_URL) should start with http:// or https://")
        return url

    def address(self, model: Model) -> str | None:
        """The model's base URL. None if this environment cannot give it, as where an agent is only checked."""
        try:
            return self._base_url(model)
        except ModelError:
            return None

    def host(self, model: Model) -> str:
        return urlsplit(self._base_url(model)).hostname or ""

    def credentials(self, model: Model) -> tuple[str, str]:
        """Return the model's address and key. Raises `ModelError` if this worker's environment lacks either."""
        url = self._base_url(model)
        variable = self.key_variable(model)
        key = self._environ.get(variable, "").strip() if variable else ""
        if not key and (_is_openai(url) or variable not in (None, "OPENAI_API_KEY")):
            raise ModelError("account", f"{variable} is not set; export it where the worker runs")
        return url, key or "none"  # A local server needs no key, but the SDK wants one.

    def key_variable(self, model: Model) -> str | None:
        """The environment variable that holds the model's key, if it has one."""
        withdrawn = self._proxies is not None and model.base_url not in self._proxies
        named = None if model.api_key_env == "OPENAI_API_KEY" and withdrawn else model.api_key_env
        return named or ("OPENAI_API_KEY" if self.gets_openai_settings(self._base_url(model)) else None)

    def gets_openai_settings(self, url: str) -> bool:
        """Whether the `OPENAI_` variables are meant for this address. The path counts, since gateways route by it."""
        return _is_openai(url) or url.rstrip("/") == self._default_url.rstrip("/")

    def origin(self, model: Model) -> str:
        """Names this model at this provider, without giving away an address that may hold a secret."""
        address = urlsplit(self._base_url(model)).netloc.rpartition("@")[2]
        return digest(address, model.name, model.api, length=8)

    def parameters(self, model: Model, tools: list[JsonObject]) -> JsonObject:
        """All of a request but its messages. `tools` are each a name, a description and parameters."""
        ours: JsonObject = {"model": model.name, "stream": model.stream or None}
        if model.api == "responses":
            # Nothing is kept at OpenAI, so that any worker can go on. Reasoning is carried in the requests instead.
            ours |= {"max_output_tokens": model.max_output_tokens, "store": False}
            ours["include"] = None if _DOES_NOT_REASON.match(model.name) else ["reasoning.encrypted_content"]
            ours["tools"] = [{"type": "function", **tool, "strict": False} for tool in tools] or None
        else:
            newer = self.host(model).endswith((".openai.com", ".azure.com")) or re.match(r"gpt-[5-9]|o\d", model.name)
            ours[model.max_tokens_parameter or ("max_completion_tokens" if newer else "max_tokens")] = (
                model.max_output_tokens
            )
            ours["stream_options"] = {"include_usage": True} if model.stream else None
            ours["tools"] = [{"type": "function", "function": tool} for tool in tools] or None
        return {name: value for name, value in (ours | model.parameters).items() if value is not None}

    def headers(self, model: Model) -> dict[str, str]:
        return {name: self._expand(value, f"headers.{name}") for name, value in model.headers.items()}

    def without_secrets(self, text: str, model: Model) -> str:
        _, key = self.credentials(model)
        text = unexpand(text, as_text([model.base_url, model.headers]), self._environ)
        return text.replace(key, "[key]") if len(key) >= 8 else text
