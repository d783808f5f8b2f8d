"""Why a model call failed, which decides what happens next."""

from typing import Literal

from stewardry.values import Json, as_text, clean, cut

Cause = Literal["passing", "account", "request"]
"""passing: try again later. account: a person must mend a key or a balance. request: it would fail again as it is."""


class ModelError(Exception):
    def __init__(self, cause: Cause, message: str, retry_after: float | None = None) -> None:
        super().__init__(cut(clean(message), 1000))
        self.cause = cause
        self.retry_after = retry_after


def from_status(status: int, body: Json, retry_after: float | None = None) -> ModelError:
    """`body` is the provider's `error` object, or whatever else it sent."""
    detail = body if isinstance(body, dict) else {}
    message = f"HTTP {status}: {as_text(detail.get('message') or body)}"
    if status == 404:
        message += " (check the model's name, and that base_url ends as the provider says, often in /v1)"
    if status in (401, 402, 403) or detail.get("code") == "insufficient_quota":
        return ModelError("account", message)
    return ModelError("passing" if status in (408, 409, 429) or status >= 500 else "request", message, retry_after)
