"""The `stewardry` command."""

import gc

# Imports make many objects and no garbage, and looking for some would be a third of a command's time to start.
USUAL_THRESHOLDS = gc.get_threshold()
gc.set_threshold(200_000)


def settle_in() -> None:
    """For a command that goes on running, once it has started."""
    gc.freeze()
    gc.set_threshold(*USUAL_THRESHOLDS)
