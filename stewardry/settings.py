"""Settings, which are environment variables."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from platformdirs import site_cache_path, user_cache_path, user_data_path
from pydantic import AfterValidator, Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict
from temporalio.client import Client as TemporalClient
from temporalio.envconfig import ClientConfig

from stewardry.config.validation import problems
from stewardry.errors import InvalidInput, Unavailable
from stewardry.keyring import Keyring
from stewardry.records.values import Duration, Record
from stewardry.temporal.codec import encrypting
from stewardry.temporal.protocol import DATA_CONVERTER

DEFAULT_TEMPORAL_ADDRESS = "localhost:7233"
COCKPIT_PORT = 8700


class Addresses(Record):
    """Where a pair of embedded servers listens."""

    temporal_address: str
    database_url: str = Field(repr=False)
    temporal_ui: str | None = None


def web_address(url: str) -> str:
    if not re.match(r"https?://[^/\s]", url):
        raise ValueError("should start with http:// or https://")
    return url.rstrip("/")


def _default_cache() -> Path:
    # Postgres will not run as root, and no other user can reach into root's home.
    return site_cache_path("stewardry") if os.geteuid() == 0 else user_cache_path("stewardry")


class FromEnvironment(BaseSettings):
    """Each field is read from `STEWARDRY_<FIELD>`, unless it is passed."""

    model_config = SettingsConfigDict(env_prefix="STEWARDRY_", env_ignore_empty=True, frozen=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            raise InvalidInput(
                "\n".join(
                    re.sub(r"^\w+", lambda name: f"STEWARDRY_{name[0].upper()}", each) for each in problems(error)
                )
            ) from None


class Settings(FromEnvironment):
    database_url: str | None = Field(default=None, repr=False)
    task_queue: str = "stewardry"
    preferred_queue: str | None = None
    """Set by `stewardry run`, whose worker takes the activities of its own task and of no other."""
    home: Path = Field(default_factory=lambda: user_data_path("stewardry"))
    cache: Path = Field(default_factory=_default_cache)
    """Where the embedded servers' programs are installed."""
    temporal_address: str | None = None
    """A server that needs no credentials. If unset, Temporal's standard variables and profiles apply."""
    public_url: Annotated[str, AfterValidator(web_address)] | None = None
    """Where people reach the cockpit."""
    temporal_ui: Annotated[str, AfterValidator(web_address)] | None = None
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    log_format: Literal["text", "json"] = "text"
    max_activities: PositiveInt = 100
    """Steps and calls that a worker runs at once, on each of its queues; and as many local ones."""
    pool_size: PositiveInt = 10
    cached_workflows: Annotated[int, Field(ge=0)] = 1000
    build_id: str | None = None
    """With it, a worker gets tasks only while its build is its deployment's current version."""
    payload_keys: str | None = Field(default=None, repr=False)
    credential_keys: str | None = Field(default=None, repr=False)
    vault: str | None = None
    """A `Vault` of one's own, as `package.module:attribute`."""
    audit_keys: str | None = Field(default=None, repr=False)
    audit_interval: Duration | None = timedelta(seconds=30)
    """Between the audit log's checkpoints. None is for a database that will be thrown away, which gets none."""
    stalled_after: Duration = timedelta(minutes=2)

    @property
    def addresses_file(self) -> Path:
        """Holds the `Addresses` of this home's embedded servers while they run."""
        return self.home.expanduser() / "addresses.json"

    @property
    def cockpit_url(self) -> str:
        return self.public_url or f"http://127.0.0.1:{COCKPIT_PORT}"

    def credential_keyring(self) -> Keyring | None:
        """The keys of stored credentials, if any are set. Raises `InvalidInput`."""
        return Keyring(self.credential_keys, "STEWARDRY_CREDENTIAL_KEYS") if self.credential_keys else None

    def link(self, task_id: str, item: str | None = None) -> str:
        """To a task in the cockpit, or to one of its cards."""
        return f"{self.cockpit_url}/#/tasks/{quote(task_id, safe='')}" + (f"?item={item}" if item else "")

    def temporal_link(self, task_id: str) -> str | None:
        if self.temporal_ui is None:
            return None
        namespace = self._temporal_options().get("namespace") or "default"
        return f"{self.temporal_ui}/namespaces/{quote(namespace, safe='')}/workflows/{quote(task_id, safe='')}"

    def at(self, addresses: Addresses) -> "Settings":
        return self.model_copy(update=addresses.model_dump(exclude_none=True))

    def wants_embedded(self) -> bool:
        """Whether nothing is configured. Half a configuration is an error, so that no task is kept on a laptop."""
        if self.database_url:
            return False
        if self._temporal_options().get("target_host"):
            raise InvalidInput(
                "A Temporal address is set, but STEWARDRY_DATABASE_URL is not. "
                "Set it too, or unset TEMPORAL_ADDRESS to use the embedded servers."
            )
        return True

    def _temporal_options(self) -> dict[str, Any]:
        if self.temporal_address:
            return {"target_host": self.temporal_address}
        try:
            return dict(ClientConfig.load_client_connect_config())
        except RuntimeError as error:
            raise InvalidInput(f"Temporal's settings cannot be read: {error}") from None

    async def connect_temporal(self) -> TemporalClient:
        options: dict[str, Any] = {"target_host": DEFAULT_TEMPORAL_ADDRESS, **self._temporal_options()}
        converter = encrypting(DATA_CONVERTER, self.payload_keys) if self.payload_keys else DATA_CONVERTER
        try:
            return await TemporalClient.connect(**options, data_converter=converter)
        except (RuntimeError, ValueError) as error:
            raise Unavailable(
                f"Temporal cannot be reached at {options['target_host']}; check TEMPORAL_ADDRESS. {error}"
            ) from None
