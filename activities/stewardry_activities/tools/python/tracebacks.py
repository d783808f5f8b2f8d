"""The traceback of a Python tool's exception, for staff. The model is told only its last line."""

import traceback
from pathlib import Path

from stewardry.records.values import clean

_LONGEST = 8000
_OURS = str(Path(__file__).parents[2])


def of(error: BaseException | None) -> str | None:
    """Return it without the runtime's frames, and cut at its start if it is long. None if it has no others."""
    if error is None:
        return None
    described = traceback.TracebackException.from_exception(error)
    last_of_ours = max((at for at, frame in enumerate(described.stack) if frame.filename.startswith(_OURS)), default=-1)
    del described.stack[: last_of_ours + 1]
    lines = "".join(described.format()).splitlines(keepends=True)
    size = sum(map(len, lines))
    while size > _LONGEST and len(lines) > 1:  # Whole lines go, so that no secret is cut in two.
        size -= len(lines.pop(0))
    return str(clean("".join(lines).rstrip())) if described.stack and size <= _LONGEST else None
