"""Why a model call failed, which decides what happens next."""

import re
from typing import Literal

import httpx2

from stewardry.records.values import Json, as_text, clean, cut

Cause = Literal["passing", "account", "request", "overflow"]
"""passing: try again later. account: a person must mend a key or a balance. request: it would fail again as it is.
overflow: it would fail again unless it is made shorter."""

_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|maximum context|prompt is too long|input (is )?too long|range of input length"
    r"|input token count|too many (input )?tokens|reduce the length",
    re.IGNORECASE,
)
_OUT_OF_CREDIT = ("insufficient_quota", "Arrearage", "billing_hard_limit_reached")
_SPEND_LIMIT = re.compile(r"API key not valid|credit balance is too low|reached your .{0,30}API usage limits")
_NO_FILES = re.compile(r"image input is not supported|missing data required for image input|not a multimodal model")
"""Local servers say so with the status 500."""
_DASHSCOPE = re.compile(r"aliyun|dashscope|allocated quota", re.IGNORECASE)
_STATUS_OF = {
    **dict.fromkeys(["invalid_request_error", "invalid_prompt", "validationException"], 400),
    **dict.fromkeys(["authentication_error", "invalid_api_key", "permission_error", "billing_error"], 401),
    **dict.fromkeys(["rate_limit_error", "throttlingException"], 429),
}


class HttpFailure(Exception):
    """A response with an error's status. `body` is the provider's `error` object, or whatever it sent."""

    def __init__(self, response: httpx2.Response, body: Json) -> None:
        self.response, self.body = response, body


class ModelError(Exception):
    """A failed model request. `billed` means that the provider may have done the work, or part of it."""

    def __init__(self, cause: Cause, message: str, retry_after: float | None = None, *, billed: bool = False) -> None:
        super().__init__(cut(clean(message), 1000))
        self.cause = cause
        self.retry_after = retry_after
        self.billed = billed
        self.status: int | None = None
        self.quirk = False
        """It told of a quirk of the model's, so the request may be written anew and sent again."""


class NoModelCredential(ModelError):
    """The task's user and tenant lack the model's credential. No other model is asked, at someone else's cost."""

    def __init__(self, message: str) -> None:
        super().__init__("account", message)


def raise_if_error(body: Json) -> None:
    """Raise `ModelError` if a response's body holds an error.

    An error may come with the status 200: as the whole body, in a choice, or inside a stream.
    """
    places = [body, *(body.get("choices") or [])]
    if error := next((place["error"] for place in places if place.get("error")), None):
        detail = error if isinstance(error, dict) else {}
        codes = [str(detail.get(key)) for key in ("status_code", "code", "status", "type")]
        statuses = (int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF.get(code) for code in codes)
        raise classify(next(filter(None, statuses), 500), error)


def classify(status: int, error: Json, *, host: str = "", retry_after: float | None = None) -> ModelError:
    """Return the `ModelError` for a failed response. `error` is the provider's `error` object, or whatever it sent."""
    if isinstance(error, list) and error and isinstance(error[0], dict):
        error = error[0].get("error", error[0])  # Gemini wraps it in a list.
    detail = error if isinstance(error, dict) else {}
    message = f"HTTP {status}: {as_text(detail.get('message') or error)}"
    if isinstance(metadata := detail.get("metadata"), dict) and metadata.get("raw"):
        message += f": {as_text(metadata['raw'])}"  # OpenRouter's own message says only that its provider failed.
    code = detail.get("code")
    if code == "insufficient_quota" and _DASHSCOPE.search(host + message):
        return ModelError("passing", message, retry_after)  # There it means tokens per minute.
    if status in (401, 402, 403) or code in _OUT_OF_CREDIT or _SPEND_LIMIT.search(message):
        return ModelError("account", message)
    if status == 413 or (status != 429 and _OVERFLOW.search(f"{code} {message}")):
        return ModelError("overflow", message)
    if _NO_FILES.search(message):
        return ModelError("request", message)
    # Groq answers 400 when its model writes a bad call, and another sample may be good.
    if status in (408, 409, 429) or status >= 500 or code == "tool_use_failed":
        return ModelError("passing", message, retry_after)
    return ModelError("request", message)
