"""What an agent file may say under `triggers` and `notify`. The docstrings on the fields are editors' help."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Literal, Self, get_args
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from stewardry.config.field_types import Count, Expression, Name, SealedPaths, VariableName, one_or_many, short_for
from stewardry.config.policy import Lift
from stewardry.config.validation import ConfigModel, suggest
from stewardry.records.tasks import Bounded, NotBlank
from stewardry.records.tenants import Tenant
from stewardry.records.values import Duration, JsonObject, digest, is_falsy, is_none

TriggerName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]
SenderName = Literal["standard", "svix", "stripe", "github", "shopify", "zendesk", "slack"]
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


_time_zones = cache(available_timezones)


def _time_zone(name: str) -> str:
    if name not in (known := _time_zones()):
        raise ValueError(f"is not a time zone; {suggest(name, known) or 'write one such as Europe/Berlin'}")
    return name


def _as_cel(user: object) -> object:
    """Turn a mapping of CEL expressions into one expression that builds that mapping."""
    if isinstance(user, dict) and all(isinstance(value, str) for value in user.values()):
        return "{" + ", ".join(f"{str(name)!r}: dyn({value})" for name, value in user.items()) + "}"
    return user


class WebhookSource(ConfigModel):
    sender: SenderName = Field(default="standard", exclude_if=lambda sender: sender == "standard")
    """Whose signature is checked. standard is Standard Webhooks."""
    secret_env: VariableName
    """The environment variable, where `stewardry serve` runs, that holds the sender's signing secret."""
    previous_secret_env: VariableName | None = Field(default=None, exclude_if=is_none)
    """A variable whose secret is taken too, while it is set. It is for changing the secret."""
    topics: Annotated[list[str], one_or_many(str)] = Field(default=[], exclude_if=is_falsy)
    """For shopify: the topics to take, such as orders/paid. The others are acknowledged and dropped."""

    @model_validator(mode="after")
    def _topics_fit_sender(self) -> Self:
        if self.sender == "shopify" and not self.topics:
            raise ValueError("needs topics, such as [orders/paid], since Shopify does not sign an event's topic")
        if self.sender != "shopify" and self.topics:
            raise ValueError("has topics, which is for sender: shopify; choose events with `when`")
        if wrong := [topic for topic in self.topics if topic.isupper()]:
            raise ValueError(f"has the topic {wrong[0]}; write it as Shopify's header does, such as orders/paid")
        return self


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
    tenant: Expression | None = Field(default=None, exclude_if=is_none)
    """CEL over event: the tenant whose tasks it starts and wakes. A fixed one is quoted twice, as "'acme'"."""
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
    sealed: SealedPaths = Field(default=False, exclude_if=is_falsy)
    """The fields of that which outsiders can write, or true for all. The model gets handles for them."""
    untrusted: bool = True
    """false: the model reads nothing that an outsider can write, so the task is not tainted. `sealed` implies it."""

    @model_validator(mode="before")
    @classmethod
    def _trusted_once_sealed(cls, data: object) -> object:
        return {"untrusted": False} | data if isinstance(data, dict) and data.get("sealed") else data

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
        if not self.untrusted and self.tell is None and not self.sealed:
            raise ValueError(
                "has untrusted: false, which needs tell or sealed, or the model would read all of the event"
            )
        return self


_FOR_WEBHOOKS = ("when", "key", "match_fact", "batch", "facts", "tell", "sealed", "untrusted")


class WebhookTarget(ConfigModel):
    url: str
    secret_env: VariableName
    """The environment variable that holds the whsec_ secret with which each request is signed."""


def _slack_channel(channel: str) -> str:
    if not re.fullmatch(r"[CG][A-Z0-9]{6,}", channel):
        raise ValueError("should be a channel's id, such as C0123ABCD, which Slack shows at the foot of its details")
    return channel


class Channel(ConfigModel):
    """Where notifications go: `slack`, `webhook` or `apprise`."""

    slack: Annotated[str, AfterValidator(_slack_channel)] | None = None
    """The id of a Slack channel, in which approvals get buttons. The cockpit has the app's tokens."""
    webhook: WebhookTarget | None = None
    apprise: str | None = None
    """An Apprise URL, such as slack://…, mailtos://…, feishu://… or dingtalk://…. Write it as ${VAR}."""
    about: Annotated[list[Topic], one_or_many(Topic)] = Field(default=list(get_args(Topic)), min_length=1)
    tenant: Tenant = None
    """It hears only of this tenant's tasks. A channel without one is the platform's, and hears of all."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.chat, self.webhook, self.apprise)) != 1:
            raise ValueError("needs one of slack (a channel's id, and not its #name), webhook and apprise")
        return self

    @property
    def chat(self) -> tuple[str, str] | None:
        """The chat app and its channel, if it is the cockpit that posts here and not a worker."""
        return ("slack", self.slack) if self.slack else None

    @property
    def id(self) -> str:
        address = self.chat or (self.webhook and self.webhook.url, self.apprise)
        return digest(*address, *filter(None, [self.tenant]))

    @property
    def stored(self) -> JsonObject:
        """What Postgres keeps of the channel. A URL is left out, since that is a secret."""
        chat = {"app": self.chat[0], "to": self.chat[1]} if self.chat else {}
        return {"id": self.id, **self.model_dump(include={"about", "tenant"}), **chat}
