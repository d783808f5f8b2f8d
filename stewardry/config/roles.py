"""The built-in roles, and what a role of one's own may read."""

import unicodedata

from pydantic import Field

from stewardry.records.ballots import REQUESTER
from stewardry.records.values import Record

STAFF = ("viewer", "operator", "admin")
"""The staff roles, in rising order. Each may do all that those before it may."""
_BUILT_IN = (*STAFF, REQUESTER)
_SPELLINGS = {role: role for role in _BUILT_IN} | {"administrator": "admin"}


class Scope(Record):
    """The tasks that someone may read: those under the policy of one of these agents or versions."""

    agents: list[str] | None = None
    """None is every agent."""
    versions: list[str] = Field(default_factory=list)
    """A task keeps the version that it began on, whose approvals may name a role that its agent has since dropped."""

    @property
    def empty(self) -> bool:
        return self.agents == [] and not self.versions

    def has(self, agent: str) -> bool:
        return self.agents is None or agent in self.agents


EVERYTHING = Scope()


def near_miss(role: str) -> str | None:
    """Return the built-in role that `role` misspells, by case, by spaces around it or by one typo.

    Allowing two typos would catch real roles, such as `reviewer` and `moderator`.
    """
    if role in _BUILT_IN:
        return None
    plain = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", role))).casefold().strip()
    return next((meant for spelling, meant in _SPELLINGS.items() if _within_one_edit(plain, spelling)), None)


def not_misspelt(role: str) -> str:
    """Returns `role`, or raises `ValueError` for a near miss of a built-in one."""
    if meant := near_miss(role):
        raise ValueError(f"has the role {role!r}, which is too like a built-in one; did you mean {meant}?")
    return role


def _within_one_edit(one: str, other: str) -> bool:
    """Whether two words differ by at most one edit: a letter added, dropped or changed, or two neighbours swapped."""
    same = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
    one, other = one[same:], other[same:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return swapped or one[1:] in (other, other[1:]) or one == other[1:]
