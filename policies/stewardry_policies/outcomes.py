"""What a failed attempt proves, whatever kind of tool it went to.

Doubt is the default: an attempt may have changed something unless it has one of the proofs that are named here. An
exception's class is no proof, and nor is an error code that servers also use after running.
"""

from dataclasses import dataclass
from typing import Literal

from stewardry.records.calls import Outcome

_CUT_SHORT = (408, 460, 499)
"""The 4xx statuses with which a proxy or a server gives up on a request that it may have passed on or begun."""


@dataclass(frozen=True)
class Failure:
    """What was seen of an attempt that gave no result."""

    kind: Literal["never_left", "tool_error", "http_status", "mcp_error", "other"]
    status: int | None = None
    passing: bool = False
    """Whether the failure is transient, so that the same request may be taken in a moment."""


def outcome_of(failure: Failure, *, errors_final: bool = False, resend: bool = False) -> Outcome:
    """How an attempt ended. `unsent` and `refused` say that nothing changed; `reported` and `unknown` do not.

    `errors_final` is the tool's `errors: final`. `resend` says that an earlier attempt at the same write may have
    arrived. Any answer to this attempt may then be due to the earlier one having landed.
    """
    if failure.kind == "never_left":
        return "unsent"
    if resend:
        return "unknown"
    definite = failure.status is not None and 400 <= failure.status < 500 and failure.status not in _CUT_SHORT
    if failure.kind == "tool_error" or (failure.kind == "http_status" and definite):
        return "unsent" if failure.passing else "refused"
    if failure.kind == "mcp_error":
        return "refused" if errors_final else "reported"
    return "unknown"
