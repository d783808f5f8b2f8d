"""How many streams each caller has open. Each process counts for itself, and no caller's count limits another."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from stewardry.records.principals import Identity, Principal
from stewardry_cockpit.settings import Options


class OpenStreams:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._open: Counter[Identity] = Counter()

    @contextmanager
    def one_more(self, caller: Principal) -> Iterator[None]:
        """Count a stream for as long as the block runs. Raises 429 if the caller has as many as they may."""
        who = caller.identity
        most = self._options.requester_max_streams if caller.is_requester else self._options.max_streams
        if self._open[who] >= most:
            refusal = f"Too many open streams: the limit is {most:,} for each caller. Close one first."
            raise HTTPException(429, refusal, headers={"Retry-After": "5"})
        self._open[who] += 1
        try:
            yield
        finally:
            self._open[who] -= 1
            if not self._open[who]:
                del self._open[who]
