"""What an exception from a Python tool says of the next attempt."""

import re

_BUGS = (ArithmeticError, AssertionError, AttributeError, ImportError, LookupError, NameError, TypeError, ValueError)
_LASTING = (*_BUGS, FileNotFoundError, NotImplementedError, PermissionError, RecursionError)
"""What Python raises for a mistake in a tool's own code or setup."""
_LASTING_NAME = re.compile("NotFound|DoesNotExist|NoResult|Invalid|Validation|Integrity|Programming|Forbidden|Denied")
"""Libraries and applications share no classes for such mistakes, but they name them alike."""
_TRY_LATER = (408, 425, 429)


def refusal_status(error: BaseException) -> int | None:
    """The HTTP status, if this is a web framework's or an HTTP client's exception for a request that is wrong."""
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) and 400 <= status < 500 and status not in _TRY_LATER else None


def is_passing(error: BaseException) -> bool:
    """Whether waiting may mend it."""
    return not (isinstance(error, _LASTING) or refusal_status(error) or _LASTING_NAME.search(type(error).__name__))
