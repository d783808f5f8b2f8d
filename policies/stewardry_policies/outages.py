"""How long a task waits before it tries a failing model or tool again."""

from datetime import timedelta

from stewardry.records.outages import PassingFault

_MINUTE, _HOUR = 60.0, 3600.0
_WHILE_RECOVERING = 4.0


def next_try(fault: PassingFault, waited: timedelta, jitter: float) -> timedelta:
    """The delay for a task that has `waited` so far. `jitter`, from 0 to 1, spreads the tasks over its second half.

    It doubles up to a minute. It grows again only once people have been asked, and faster if each try costs money.
    """
    seconds, left = waited.total_seconds(), (fault.patience - waited).total_seconds()
    longest = min(max(seconds, 1.0), _WHILE_RECOVERING if fault.recovering else _MINUTE)
    if left <= 0 and not fault.recovering:
        longest = max(seconds / 2 if fault.billed else min(seconds / 30, _HOUR), _MINUTE)
    delay = max(longest * (1 - jitter / 2), min(fault.retry_after * (1 + jitter / 4), _MINUTE))
    return timedelta(seconds=min(delay, left + 0.01) if left > 0 else delay)
