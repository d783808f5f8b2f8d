"""The traceback of a Python tool's exception, for staff. The model is told only its last line."""

import traceback
from pathlib import Path
from types import TracebackType

from stewardry.records.values import clean

_LONGEST = 8000
_OURS = str(Path(__file__).parents[2])


def own_frames(error: BaseException) -> TracebackType | None:
    """The frames below the last of the runtime's."""
    own = frames = error.__traceback__
    while frames:
        if frames.tb_frame.f_code.co_filename.startswith(_OURS):
            own = frames.tb_next
        frames = frames.tb_next
    return own


def of(error: BaseException | None) -> str | None:
    """Return it without the runtime's frames, and cut at its start if it is long. None if it has no others."""
    if error is None:
        return None
    described = traceback.TracebackException(type(error), error, own_frames(error))
    lines = "".join(described.format()).splitlines(keepends=True)
    size = sum(map(len, lines))
    while size > _LONGEST and len(lines) > 1:  # Whole lines go, so that no secret is cut in two.
        size -= len(lines.pop(0))
    return str(clean("".join(lines).rstrip())) if described.stack and size <= _LONGEST else None
