"""What an agent file may say under `triggers` and `notify`. The docstrings on the fields are editors' help."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal, Self, get_args
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from stewardry.config.field_types import Count, Expression, Name, VariableName, one_or_many, short_for
from stewardry.config.policy import Lift
from stewardry.config.validation import ConfigModel, suggest
from stewardry.records.tasks import Bounded, NotBlank
from stewardry.records.values import Duration, JsonObject, digest

TriggerName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]
Topic = Literal["approval", "question", "reminder", "handover", "budget", "deadline", "finished"]


def _cron(text: str) -> str:
    fields = text.split()
    try:
        CronSim(text, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"should be minute, hour, day, month and weekday, such as '0 9 * * MON': {error}") from None
    if len(fields) != 5 or re.search(r"#|(?<![A-Z]{2})L", text.upper()):
        raise ValueError("should have five fields, without L or #, which Temporal does not take")
    if not fields[2].startswith("*") and not fields[4].startswith("*"):
        raise ValueError("has both a day and a weekday. Cron runs on either and Temporal only on both, so give one")
    return " ".join(fields)


def _time_zone(name: str) -> str:
    if name not in (known := available_timezones()):
        raise ValueError(f"is not a time zone; {suggest(name, known) or 'write one such as Europe/Berlin'}")
    return name


def _as_cel(user: object) -> object:
    """Turn a mapping of CEL expressions into one expression that builds that mapping."""
    if isinstance(user, dict) and all(isinstance(value, str) for value in user.values()):
        return "{" + ", ".join(f"{str(name)!r}: dyn({value})" for name, value in user.items()) + "}"
    return user


class WebhookSource(ConfigModel):
    secret_env: VariableName
    """The environment variable, where `stewardry serve` runs, that holds the sender's whsec_ secret."""


class Trigger(ConfigModel):
    """What starts or wakes a task: `webhook` or `cron`."""

    webhook: WebhookSource | None = None
    cron: Annotated[str, AfterValidator(_cron)] | None = None
    """Minute, hour, day, month and weekday."""
    time_zone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    overlap: Literal["skip", "allow"] = "skip"
    """For cron. skip: no task is started while the one before is still open."""
    goal: Annotated[str, NotBlank, Bounded] | None = None
    """For a new task. A webhook without one only wakes tasks."""
    user: Annotated[Expression, BeforeValidator(_as_cel, str | dict[str, str])] | None = None
    """CEL over event: whom it is about, as an id or as a mapping. It is a new task's user."""
    priority: Annotated[Count, Field(le=5)] = 3
    """Of a new task, on Temporal's queue. 1 goes first."""
    when: Expression | None = None
    """CEL over event. The others are acknowledged and dropped."""
    key: Expression | None = None
    """CEL over event: the matter that it is about. It goes to the open task on that matter, if there is one."""
    match_fact: Name | None = None
    """A task is also on the matter if this fact of its own has the key as its value, or among its keys."""
    batch: Duration | None = None
    """The events that come this soon after a first one are delivered together."""
    facts: dict[Name, Annotated[Lift, short_for("value", Lift, str)]] = Field(default_factory=dict)
    """What rules may know from the event, each in CEL over event."""
    tell: Expression | None = None
    """CEL over event: what the model reads. The default is the whole event."""
    untrusted: bool = True
    """false: `tell` lets nothing through that an outsider can write, so the task is not tainted."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.webhook is None) == (self.cron is None):
            raise ValueError("needs either webhook or cron")
        others = ("time_zone", "overlap") if self.webhook else _FOR_WEBHOOKS
        usual = Trigger.model_construct()
        if wrong := [name for name in others if getattr(self, name) != getattr(usual, name)]:
            raise ValueError(f"has {wrong[0]}, which is for {'cron' if self.webhook else 'a webhook'}; remove it")
        if self.goal is None and self.key is None:
            raise ValueError("needs a goal to start a task with" + ", or a key to find one by" * bool(self.webhook))
        if self.match_fact and self.key is None:
            raise ValueError("has match_fact, which needs a key to compare the fact with")
        if not self.untrusted and self.tell is None:
            raise ValueError("has untrusted: false, which needs tell, or the model would read all of the event")
        return self


_FOR_WEBHOOKS = ("when", "key", "match_fact", "batch", "facts", "tell", "untrusted")


class WebhookTarget(ConfigModel):
    url: str
    secret_env: VariableName
    """The environment variable that holds the whsec_ secret with which each request is signed."""


class Channel(ConfigModel):
    """Where notifications go: `webhook` or `apprise`."""

    webhook: WebhookTarget | None = None
    apprise: str | None = None
    """An Apprise URL, such as slack://…, mailtos://…, feishu://… or dingtalk://…. Write it as ${VAR}."""
    about: Annotated[list[Topic], one_or_many(Topic)] = Field(default=list(get_args(Topic)), min_length=1)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.webhook is None) == (self.apprise is None):
            raise ValueError("needs either webhook or apprise")
        return self

    @property
    def id(self) -> str:
        return digest(self.webhook and self.webhook.url, self.apprise)

    @property
    def stored(self) -> JsonObject:
        """What Postgres keeps of the channel. Its address is left out, since that is a secret."""
        return {"id": self.id, "about": self.about}
