"""Where a model is, and how it wants to be asked, by its settings and this worker's environment."""

import copy
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from urllib.parse import urlsplit

from stewardry.config.agent import AgentSettings
from stewardry.config.models import Api, Model, Platform
from stewardry.config.variables import expand, unexpand, variables
from stewardry.errors import InvalidInput
from stewardry.prompts.request import FORMAT
from stewardry.records.steps import PromptHead, Quirk
from stewardry.records.values import JsonObject, as_text, digest
from stewardry_activities.credentials.call import Resolved
from stewardry_activities.models import anthropic, openai_chat, openai_responses, quirks
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.provider import Endpoint, Provider, Vendor

PROVIDERS: dict[Api, Provider] = {"chat": openai_chat, "responses": openai_responses, "anthropic": anthropic}
_VENDORS_KEYS = {provider.VENDOR.key_variable for provider in PROVIDERS.values()}
_PLATFORMS: dict[Platform, tuple[str, str, str]] = {
    "bedrock": ("https://bedrock-runtime.{}.amazonaws.com", "botocore", "bedrock"),
    "bedrock-mantle": ("https://bedrock-mantle.{}.api.aws", "botocore", "bedrock"),
    "vertex": ("https://{}-aiplatform.googleapis.com", "google.auth", "vertex"),
}
"""An address that stands for it in a region, the library that it needs, and our extra that brings that."""


def _vendor(model: Model) -> Vendor:
    return PROVIDERS[model.api].VENDOR


class Endpoints:
    def __init__(self, environ: Mapping[str, str], agents: Sequence[AgentSettings] | None = None) -> None:
        """With `agents`, OpenAI's key goes elsewhere only as their deployed files say.

        A version that format 1 stored names that key for every model, whether or not its file did.
        """
        self._environ = environ
        models = [model for agent in agents or () for model in agent.models()]
        proxies = {model.base_url for model in models if model.api_key_env == "OPENAI_API_KEY"}
        self._proxies = None if agents is None else proxies
        self._learnt: dict[str, set[Quirk]] = {}

    def with_credentials(self, credentials: Resolved) -> "Endpoints":
        """The same endpoints, with `${credential:NAME}` filled in."""
        endpoints = copy.copy(self)
        endpoints._environ = credentials.over(self._environ)
        return endpoints

    def _default_url(self, vendor: Vendor) -> str:
        return self._environ.get(vendor.url_variable, "").strip() or vendor.url

    def _expand(self, template: str, key: str) -> str:
        try:
            return expand(template, self._environ).strip()
        except InvalidInput as error:
            raise ModelError("account", f"model.{key} {error}") from None

    def _base_url(self, model: Model) -> str:
        vendor = _vendor(model)
        default = _PLATFORMS[model.platform][0].format(model.region) if model.platform else self._default_url(vendor)
        url = self._expand(model.base_url or "", "base_url") or default
        if not re.match(r"https?://[^/\s]", url):
            problem = f"model.base_url (or {vendor.url_variable}) should start with http:// or https://"
            raise ModelError("account", problem)
        return url

    def address(self, model: Model) -> str | None:
        """The model's base URL. None if this environment cannot give it, as where an agent is only checked."""
        try:
            return self._base_url(model)
        except ModelError:
            return None

    def host(self, model: Model) -> str:
        return urlsplit(self._base_url(model)).hostname or ""

    def endpoint(self, model: Model) -> Endpoint:
        """Return the model's address and key. Raises `ModelError` if this worker's environment lacks either."""
        url, vendor, variable = self._base_url(model), _vendor(model), self.key_variable(model)
        holder = variables(model.api_key)[0] if model.api_key else variable
        key, owners = self._environ.get(holder, "").strip() if holder else "", model.has_credential_as_key
        if vendor.owns(url) and variable in _VENDORS_KEYS - {vendor.key_variable}:
            raise ModelError("account", f"{variable} would be sent to {self.host(model)}; set model.api for that key")
        if not key and ((vendor.owns(url) and not owners) or variable not in (None, vendor.key_variable)):
            hint = "; for Claude, set model.api: anthropic" * (model.api != "anthropic" and "claude" in model.name)
            raise ModelError("account", f"{variable} is not set; export it where the worker runs{hint}")
        if model.platform:
            _ensure_installed(model.platform)
        return Endpoint(
            url=None if model.platform and not model.base_url else url,
            key=key or None,
            is_default=self._is_default(model) and not owners,
            platform=model.platform,
            region=model.region,
            project=model.project,
        )

    def key_variable(self, model: Model) -> str | None:
        """The environment variable that holds the model's key, if it has one."""
        withdrawn = self._proxies is not None and model.base_url not in self._proxies
        named = None if model.api_key_env == "OPENAI_API_KEY" and withdrawn else model.api_key_env
        by_default = self._is_default(model) and not model.has_credential_as_key
        return named or (_vendor(model).key_variable if by_default else None)

    def _is_default(self, model: Model) -> bool:
        """Whether the vendor's variables are meant for this model. The path counts, since gateways route by it."""
        url, vendor = self._base_url(model), _vendor(model)
        return not model.platform and (vendor.owns(url) or url.rstrip("/") == self._default_url(vendor).rstrip("/"))

    def api(self, model: Model) -> Api:
        """The API through which a model is asked.

        It is the file's, but for a model at OpenAI that could not both reason and call tools through chat completions.
        """
        needs_responses = not model.parameters and "no_reasoning_with_tools" in quirks.by_name(model, model.api)
        return "responses" if needs_responses and _vendor(model).owns(self._base_url(model)) else model.api

    def origin(self, model: Model) -> str:
        """Names this model at this provider, without giving away an address that may hold a secret."""
        address = urlsplit(self._base_url(model)).netloc.rpartition("@")[2]
        return digest(address, model.name, self.api(model), length=8)

    def head(self, model: Model, instructions: str, tools: Sequence[JsonObject] = ()) -> PromptHead:
        """Return all of a request but its messages. `tools` are each a name, a description and parameters."""
        api, origin = self.api(model), self.origin(model)
        known = sorted({*quirks.by_name(model, api), *self._learnt.get(origin, ())})
        ours: JsonObject = {"model": model.name, "stream": model.stream or None}
        ours |= PROVIDERS[api].parameters(model, self.host(model), tools, known)
        return PromptHead(
            origin=origin,
            api=api,
            instructions=instructions,
            parameters={name: value for name, value in (ours | model.parameters).items() if value is not None},
            format=FORMAT,
            quirks=tuple(known),
        )

    def learn(self, model: Model, error: ModelError) -> bool:
        """Note the quirks that an error tells of, for every later request to this model. False if it tells of none."""
        told = quirks.by_error(str(error), self.api(model))
        self._learnt.setdefault(self.origin(model), set()).update(told)
        return bool(told)

    def headers(self, model: Model) -> dict[str, str]:
        return {name: self._expand(value, f"headers.{name}") for name, value in model.headers.items()}

    def without_secrets(self, text: str, model: Model) -> str:
        key = self.endpoint(model).key or ""
        text = unexpand(text, as_text([model.base_url, model.headers]), self._environ)
        return text.replace(key, "[key]") if len(key) >= 8 else text


def _ensure_installed(platform: Platform) -> None:
    _, library, extra = _PLATFORMS[platform]
    if find_spec(library) is None:
        remedy = f"install Stewardry's path or URL with [{extra}]"
        raise ModelError("account", f"model.platform: {platform} needs the extra: {remedy}")
