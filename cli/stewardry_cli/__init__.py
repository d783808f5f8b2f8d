"""The `stewardry` command."""

import gc

# Imports make many objects and no garbage, and looking for some would be a third of a command's time to start.
USUAL_THRESHOLDS = gc.get_threshold()
gc.set_threshold(200_000)


def settle_in() -> None:
    """Restore the usual garbage collection. A command that goes on running calls this once it has started."""
    gc.freeze()
    gc.set_threshold(*USUAL_THRESHOLDS)
