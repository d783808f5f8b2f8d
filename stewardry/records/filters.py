"""What narrows a list of tasks, open items, writes or trigger events."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Self, TypedDict

from pydantic import AfterValidator, BeforeValidator, ValidationError, ValidationInfo, model_validator

from stewardry.config.validation import BY_HAND, ConfigModel, problems
from stewardry.errors import InvalidInput
from stewardry.records.audit import Action
from stewardry.records.tasks import Provenance, State
from stewardry.records.values import clean, read_duration

MAX_SEARCH = 1000
"""Characters in a search. It is enough for any task's id."""

When = str | datetime | date | timedelta
"""A time with its zone, a day in UTC, or how long ago, such as "30d"."""


class _SharedArguments(TypedDict, total=False):
    search: str | None
    """Words that must all be there, each whole or as the start of a word."""
    since: When | None
    until: When | None
    """A day is included, and a time is not."""


class ArrivalArguments(_SharedArguments, total=False):
    """The filters of trigger events, as keyword arguments."""

    agent: str | None


class SearchArguments(_SharedArguments, total=False):
    tool: str | None
    """The name of the tool of a write or an approval."""
    approver: str | None
    """The name of someone who has voted for one."""


class FilterArguments(ArrivalArguments, SearchArguments, total=False):
    """The filters of tasks, the inbox and the ledger, as keyword arguments."""


class AuditArguments(TypedDict, total=False):
    """The filters of the audit log, as keyword arguments."""

    action: str | None
    agent: str | None
    task: str | None
    by: str | None
    """The name of whoever acted, or made the token that was used."""
    since: When | None
    until: When | None


def _moment(given: object, info: ValidationInfo) -> datetime | None:
    if given is None or not (text := str(given).strip()):
        return None
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(text) + timedelta(days=info.field_name == "until")
        return datetime.combine(day, time(), UTC)
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.astimezone(UTC)
    with suppress(ValueError, OverflowError):
        return datetime.now(UTC) - read_duration(given)
    raise ValueError(
        "should be a day such as 2030-01-31, a time with its zone such as 2030-01-31T17:00:00Z, "
        f"or a duration such as 30d, not {text!r:.60}"
    )


def _trimmed(text: str | None) -> str | None:
    if text and len(text) > MAX_SEARCH:
        raise ValueError(f"has {len(text):,} characters, and the limit is {MAX_SEARCH:,}")
    return clean(text or "").strip() or None


_Moment = Annotated[datetime | None, BeforeValidator(_moment)]
_Name = Annotated[str | None, AfterValidator(clean)]
_Typed = Annotated[str | None, AfterValidator(_trimmed)]


class _Shared(ConfigModel):
    agent: _Name = None
    since: _Moment = None
    until: _Moment = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since should be earlier than until, or nothing can match")
        return self

    @classmethod
    def read(cls, **given: Any) -> Self:
        """Raises `InvalidInput`."""
        try:
            return cls.model_validate(given, context=BY_HAND)
        except ValidationError as error:
            raise InvalidInput(f"{'; '.join(problems(error))}.") from None


class Filters(_Shared):
    """`FilterArguments`, once they have been read."""

    search: _Typed = None
    tool: _Typed = None
    approver: _Typed = None


class AuditFilters(_Shared):
    action: Action | None = None
    task: _Typed = None
    by: _Typed = None


class TaskFilters(Filters):
    state: State | None = None
    user: _Name = None
    """The id of the tasks' user."""
    rating: bool | None = None
    origin: Provenance = "production"
    for_requester: bool = False
    """Without sub-tasks, undos, and the tasks of agents that are closed to requesters."""
