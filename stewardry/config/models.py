"""What an agent file may say of its models. The docstrings on the fields are the help that editors show."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from stewardry.config.field_types import Amount, Count, Name, VariableName, one_or_many, short_for
from stewardry.config.validation import ConfigModel
from stewardry.config.variables import credentials_in, only_a_credential
from stewardry.records.values import Duration, JsonObject, is_none

Api = Literal["chat", "responses", "anthropic"]
Platform = Literal["bedrock", "bedrock-mantle", "vertex"]
FileKind = Literal["image", "pdf"]
_IF_SET = Field(exclude_if=is_none)
_CloudName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9.:-]*$", max_length=100)]


class Price(ConfigModel):
    """Per million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None
    """For prompt tokens that the provider read from its cache. The default is the `input` price."""
    cache_write: Annotated[Amount | None, _IF_SET] = None
    """For prompt tokens that the provider wrote to its cache. The default is the `input` price."""


_OWN_KEY = {
    "model": "name",
    "stream": "stream",
    **dict.fromkeys(["max_tokens", "max_completion_tokens", "max_output_tokens"], "max_output_tokens"),
}
_ENDPOINT = ("base_url", "api_key_env", "api_key", "headers", "api", "platform", "region", "project")
_INHERITED = (*_ENDPOINT, "stream", "max_output_tokens", "timeout")
_WITH_THINKING = 16_000
_OPENAIS = re.compile(r"gpt-|o\d")
KeyVariable = Annotated[VariableName | None, _IF_SET]
KeyCredential = Annotated[Annotated[str, AfterValidator(only_a_credential)] | None, _IF_SET]
_KEYS = {"api_key", "api_key_env"}
_KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")


def _extra_parameters(parameters: JsonObject) -> JsonObject:
    for name in parameters:
        if name in (*_OWN_KEY, "messages", "input", "instructions", "tools"):
            remedy = f"set model.{_OWN_KEY[name]} instead" if name in _OWN_KEY else "remove it"
            raise ValueError(f"has {name}, which Stewardry sends itself; {remedy}")
    return parameters


class Model(ConfigModel):
    """A model, and how it is reached."""

    name: Name
    base_url: str | None = None
    """The default is OPENAI_BASE_URL, or else OpenAI. With `api: anthropic` it is ANTHROPIC_BASE_URL, or else
    Anthropic, and is written without /v1."""
    api_key_env: KeyVariable = None
    """The name of the environment variable that holds the key, never the key itself. At the default address it is
    OPENAI_API_KEY or ANTHROPIC_API_KEY, and anywhere else there is no key."""
    api_key: KeyCredential = None
    """${credential:NAME}: the key of the task's user or tenant, in place of the worker's."""
    price: Price | None = None
    """Not needed for a model whose price is known."""
    max_output_tokens: Count = 4096
    """With `api: anthropic` the default is 16,000, since Claude's thinking counts towards it."""
    max_tokens_parameter: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The name under which `max_output_tokens` is sent. The default suits the endpoint and the model."""
    timeout: Duration = timedelta(minutes=5)
    """For one request."""
    api: Api = "chat"
    """Chat completions, OpenAI's Responses API, or Anthropic's Messages API."""
    stream: bool = False
    """Keeps a long reply's connection alive, and lets a cancel stop it being written."""
    parameters: Annotated[JsonObject, AfterValidator(_extra_parameters)] = Field(default_factory=dict)
    """Added to each request, such as temperature. null takes out one that Stewardry adds."""
    headers: dict[str, str] = Field(default_factory=dict)
    max_concurrency: Annotated[Count | None, _IF_SET] = None
    """The most requests that it is sent at once, by all workers together. Others wait for their turn."""
    platform: Annotated[Platform | None, _IF_SET] = None
    """The cloud through which Claude is reached, with that cloud's own credentials. It implies `api: anthropic`."""
    region: Annotated[_CloudName | None, _IF_SET] = None
    """Of the platform, such as us-east-1 or global."""
    project: Annotated[_CloudName | None, _IF_SET] = None
    """The Google Cloud project, for vertex."""
    attachments: Annotated[list[FileKind] | None, _IF_SET] = None
    """The kinds of attachment that it is shown. The default is both, until it refuses one."""

    @property
    def file_kinds(self) -> list[FileKind]:
        return ["image", "pdf"] if self.attachments is None else self.attachments

    @property
    def credentials(self) -> list[str]:
        return credentials_in(self.api_key, *self.headers.values())

    @property
    def has_credential_as_key(self) -> bool:
        """Whether it is paid for by the task's user or tenant, so that no default key may be sent."""
        keys = (value for name, value in self.headers.items() if name.lower() in _KEY_HEADERS)
        return bool(credentials_in(self.api_key, *keys))

    @model_validator(mode="before")
    @classmethod
    def _api_of_platform(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("api") in get_args(Platform):
            raise ValueError(f"has api: {data['api']}; write platform: {data['api']}, with its region")
        return {"api": "anthropic", **data} if isinstance(data, dict) and data.get("platform") else data

    @model_validator(mode="after")
    def _whole_endpoint(self) -> Self:
        if self.api_key and self.api_key_env:
            raise ValueError("has both api_key and api_key_env; keep one")
        if self.platform and self.api != "anthropic":
            raise ValueError(f"has a platform, which is for Claude; remove it, or remove api: {self.api}")
        if bool(self.platform) != bool(self.region):
            raise ValueError("needs both platform and region, or neither")
        if (self.platform == "vertex") != bool(self.project):
            raise ValueError("needs both platform: vertex and project, or neither")
        if self.api == "anthropic" and not self.platform and (self.base_url or "").rstrip("/").endswith("/v1"):
            raise ValueError("has a base_url that ends in /v1, which Anthropic's SDK adds itself; remove that")
        if self.api == "anthropic" and "system" in self.parameters:
            raise ValueError("has system in its parameters, which Stewardry sends itself; write it in instructions")
        if self.api == "anthropic" and "max_output_tokens" not in self.model_fields_set:
            self.__dict__["max_output_tokens"] = _WITH_THINKING
        return self


Fallback = Annotated[Model, short_for("name", Model, str)]


class ModelSettings(Model):
    """The agent's model, and those to try when it fails."""

    fallback: Annotated[list[Fallback], Field(max_length=5), one_or_many(Fallback)] = Field(default_factory=list)
    """One with no base_url of its own is at the same endpoint, and is reached in the same way."""

    routine: Fallback | None = None
    """A cheaper model, for steps that follow results without an error, and for summaries and memory."""

    @model_validator(mode="after")
    def _inherit(self) -> Self:
        self.fallback[:] = map(self.beside, self.fallback)
        object.__setattr__(self, "routine", self.routine and self.beside(self.routine))
        return self

    def beside(self, other: Model) -> Model:
        """Return `other` with this model's endpoint and its settings, unless `other` names an endpoint of its own."""
        written = other.model_fields_set
        if other.base_url is not None or other.platform:
            return other
        if self.api == "anthropic" and "api" not in written and other.api_key_env != "OPENAI_API_KEY":
            if _OPENAIS.match(other.name):
                raise ValueError(f"would ask Anthropic for {other.name}; write {{name: {other.name}, api: chat}}")
            other = Model(api="anthropic", **{key: getattr(other, key) for key in written})
        if (other.api == "anthropic") != (self.api == "anthropic") or self._is_left_by(other):
            return other
        own = written | _KEYS if written & _KEYS else written
        inherited = {key: getattr(self, key) for key in _INHERITED if key not in own}
        return other.model_copy(update=inherited)

    def _is_left_by(self, other: Model) -> bool:
        """Whether this model is not at its vendor's default address, and `other` asks for that."""
        default_key = "ANTHROPIC_API_KEY" if self.api == "anthropic" else "OPENAI_API_KEY"
        asks = other.model_fields_set & {"base_url", "platform"} or other.api_key_env == default_key != self.api_key_env
        return bool(asks and (self.base_url or self.platform))

    def chain(self, *, routine: bool = True) -> list[Model]:
        """Return the models in the order that they are tried."""
        return [*([self.routine] if routine and self.routine else []), self, *self.fallback]
