"""Under `stewardry run`, time that a tool spends stopped in a debugger is not held against it."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_allowed = ContextVar("debugger_allowed", default=False)
_WAITS = {("pdb", "interaction"), ("pydevd", "do_wait_suspend")}
"""The module and the function in which each kind of debugger waits. VS Code and PyCharm both use pydevd."""


@contextmanager
def allowed() -> Iterator[None]:
    """Allow for debuggers in the asyncio tasks that are made inside the block."""
    token = _allowed.set(True)
    try:
        yield
    finally:
        _allowed.reset(token)


def is_loaded() -> bool:
    """Whether a debugger may be why the event loop has stood still."""
    return _allowed.get() and any(module in sys.modules for module, _ in _WAITS)


def is_stopped() -> bool:
    """Whether some thread waits in a debugger."""
    return is_loaded() and any(
        (frame.f_globals.get("__name__"), frame.f_code.co_name) in _WAITS
        for innermost in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(innermost)
    )
