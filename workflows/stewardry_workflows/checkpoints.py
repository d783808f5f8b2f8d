"""How far the workflow knows the journal to have got."""

from collections.abc import Callable, Sequence

from stewardry.records.checkpoints import Checked, Checking, Checkpoint, Rollback


class Checkpoints:
    def __init__(self, known: Sequence[Checkpoint]) -> None:
        self.known = tuple(known)
        """The latest from each of the activities that ran side by side, since a restore may have come between them."""
        self.on_rollback: Callable[[Rollback], None] = lambda rollback: None

    def learn(self, request: Checking, reply: Checked) -> None:
        """Replace the checkpoints that an activity has checked by its own, and pass on any rollback."""
        if reply.checkpoint or reply.rollback:  # A worker of format 1 has looked at none.
            unchecked = [
                checkpoint for checkpoint in self.known if checkpoint not in (*request.checkpoints, reply.checkpoint)
            ]
            self.known = (*unchecked, *filter(None, [reply.checkpoint]))
        if reply.rollback:
            self.on_rollback(reply.rollback)
