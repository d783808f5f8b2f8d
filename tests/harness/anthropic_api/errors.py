"""Refusals, and the body that each platform gives an error."""

from stewardry.testing import HttpError

TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Refusal(Exception):
    """A request broke a rule."""

    def __init__(self, message, status=400):
        self.error = HttpError(status, message)


def require(condition, message, status=400):
    if not condition:
        raise Refusal(message, status)


def error_event(error):
    """An `HttpError` in Anthropic's shape. Its `code` becomes `details.error_code`."""
    details = {"details": {"error_code": error.code}} if error.code else {}
    kind = TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": error.message} | details}


def error_body(error, request):
    if request.platform == "bedrock-runtime":
        return {"message": error.message}
    return error_event(error) | {"request_id": request.id}
