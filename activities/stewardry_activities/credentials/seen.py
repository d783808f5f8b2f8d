"""The values of the credentials that this process has read, kept only to take them out of results and logs."""

import re
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache

from stewardry.records.credentials import Owner
from stewardry.records.values import CUT_MARK
from stewardry_activities.runtime.secret_values import within_credential
from stewardry_activities.runtime.secrets import Redaction, literal_forms

_MOST = 10_000
_ANCHOR = 8
_FEW_ANCHORS = 200
_RUN = re.compile("[A-Za-z0-9]+")
_LONG_RUN = re.compile(f"[A-Za-z0-9]{{{_ANCHOR},}}")
_UNMISTAKABLE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{20,}|(?=.*[a-z][A-Z])[\w+/=~-]{32,}|\d{32,}", re.ASCII)
_SHORTEST_IN_LOGS = 4


@dataclass(frozen=True)
class _Seen:
    name: str
    account: Owner
    parts: tuple[str, ...]
    anchors: frozenset[str]
    """Letters and digits, of which a text has one if it holds the value in any spelling."""


@lru_cache(maxsize=2048)
def _seen(name: str, account: Owner, value: str) -> _Seen:
    parts = tuple(within_credential(name, value))
    return _Seen(name, account, parts, frozenset(_anchor(form) for part in parts for form in literal_forms(part)))


class OwnValues:
    """The values that one call has read. It keeps them itself, so they are taken out whatever others read meanwhile."""

    def __init__(self, owner: Owner) -> None:
        self._account, self._seen = _account(owner), dict[str, _Seen]()

    def add(self, name: str, value: str) -> None:
        self._seen[value] = _seen(name, self._account, value)
        SEEN.remember(name, self._account, value)

    def redaction(self, text: str) -> Redaction:
        """What takes these, and others of the same tenant's, out of the strings in a text. No other tenant's count."""
        found = [*SEEN.found_in(text, self._account), *self._in(text)]
        return Redaction({part: f"credential:{seen.name}" for seen in found for part in seen.parts})

    def out_of_log(self, text: str) -> str:
        """A line that the call itself has caused, without its values."""
        parts = (part for seen in self._in(text) for part in seen.parts if len(part) >= _SHORTEST_IN_LOGS)
        return _unnamed(parts, text)

    def _in(self, text: str) -> list[_Seen]:
        is_cut = CUT_MARK in text
        return [seen for seen in list(self._seen.values()) if is_cut or any(each in text for each in seen.anchors)]


class SeenValues:
    """Holds the values that were read last. A text is searched only for those whose anchor it has."""

    def __init__(self) -> None:
        self._seen: OrderedDict[Owner, OrderedDict[str, _Seen]] = OrderedDict()
        self._count = 0
        self._long: dict[str, set[_Seen]] = {}
        self._short: dict[str, set[_Seen]] = {}
        self._lock = threading.RLock()  # Any thread may log.

    def __bool__(self) -> bool:
        return bool(self._seen)

    def remember(self, name: str, owner: Owner, value: str) -> None:
        with self._lock:
            values = self._seen.setdefault(account := _account(owner), OrderedDict())
            if value not in values:
                values[value] = seen = _seen(name, account, value)
                self._count += 1
                for anchor in seen.anchors:
                    self._index(anchor).setdefault(anchor, set()).add(seen)
            values.move_to_end(value)
            self._seen.move_to_end(account)
            if self._count > _MOST:
                self._forget_one()

    def _index(self, anchor: str) -> dict[str, set[_Seen]]:
        return self._long if len(anchor) == _ANCHOR else self._short

    def _forget_one(self) -> None:
        """Forget the oldest value of whoever has most, so that no tenant pushes out another's."""
        values = max(self._seen.values(), key=len)
        seen = values.popitem(last=False)[1]
        self._count -= 1
        if not values:
            del self._seen[seen.account]
        for anchor in seen.anchors:
            (index := self._index(anchor))[anchor].discard(seen)
            if not index[anchor]:
                del index[anchor]

    def out_of(self, text: str) -> str:
        """A line of the log, without the running call's values, and without anyone's that cannot be a word.

        Any tenant can store any text, and must not be able to blank out the lines of others with it.
        """
        text = own.out_of_log(text) if (own := RUNNING.get()) else text
        return _unnamed(filter(_UNMISTAKABLE.fullmatch, (part for seen in self._in(text) for part in seen.parts)), text)

    def found_in(self, text: str, account: Owner) -> list[_Seen]:
        return [seen for seen in self._in(text) if seen.account == account] if account in self._seen else []

    def _in(self, text: str) -> list[_Seen]:
        if not self._seen:
            return []
        with self._lock:
            few = len(self._long) < _FEW_ANCHORS
            tried = [*self._short, *(self._long if few else ())]
        anchors = {anchor for anchor in tried if anchor in text}
        anchors.update(() if few else filter(self._long.__contains__, _stretches(text)))
        with self._lock:
            return [seen for anchor in anchors for seen in self._index(anchor).get(anchor, ())]


def without_own(text: str) -> str:
    """An error, without the credentials of the call that is running."""
    return own.redaction(text).out_of(text) if (own := RUNNING.get()) else text


def _unnamed(values: Iterable[str], text: str) -> str:
    names = dict.fromkeys(values, "credential")
    return Redaction(names).out_of(text) if names else text


def _account(owner: Owner) -> Owner:
    """A tenant, or a user who has none."""
    return Owner(tenant=owner.tenant) if owner.tenant else owner


def _anchor(form: str) -> str:
    return max(_RUN.findall(form), key=len, default="")[-_ANCHOR:]


def _stretches(text: str) -> Iterator[str]:
    for run in set(_LONG_RUN.findall(text)):
        yield from (run[start : start + _ANCHOR] for start in range(len(run) - _ANCHOR + 1))


SEEN = SeenValues()
"""There is one for the process, as there is one log."""
RUNNING: ContextVar[OwnValues | None] = ContextVar("credentials", default=None)
"""The values of the call that this task or thread is making."""
