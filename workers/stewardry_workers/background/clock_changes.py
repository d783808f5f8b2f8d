"""The times of a cron trigger as a Temporal Schedule takes them, put right for the days on which the clocks change.

Temporal skips a local time that a change leaves out, and can match a repeated one twice. East of Greenwich it also runs
the hour before a repeated one again, in place of that hour's first pass. Where midnight is left out, it mistakes the
weekday. So the cron expression is given exceptions and additions for each such day.
"""

from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim
from temporalio.client import ScheduleCalendarSpec, ScheduleIntervalSpec, ScheduleRange, ScheduleSpec

_YEARS_BACK = 5
"""For backfills."""
_YEARS_AHEAD = 20
_MOST_IN_AN_HOUR = 12
"""A schedule with more runs than this in an hour is a rhythm, however it is written."""
_HOURS = frozenset(range(24))
_EPOCH = datetime.fromtimestamp(0, UTC)
_SECOND = timedelta(seconds=1)
_MINUTE = timedelta(minutes=1)


def schedule_spec(cron: str, time_zone: str) -> ScheduleSpec:
    """Return a spec under which each fixed time of day runs once, and a rhythm goes on through a change."""
    zone, parsed, (minute, hour, *_) = ZoneInfo(time_zone), CronSim(cron, _EPOCH), cron.split()
    rhythm = "*" in minute + hour or parsed.hours == _HOURS or len(parsed.minutes) > _MOST_IN_AN_HOUR
    crons, skipped, instants = [cron], [], list[datetime]()
    for day in _days_of_change(zone):
        touched = _hours_touched(day, zone)
        if 0 not in touched and parsed.hours.isdisjoint(touched | {min(touched, default=0) - 1}):
            continue
        times = _times(cron, day)
        if not rhythm and parsed.hours & touched:
            # An exception goes by local time, and would catch the one run that is wanted too. So that is a second late.
            skipped.append(_each_minute_of(day, _HOURS))
            instants += [run + _SECOND for run in _once_each(times, zone)]
            continue
        if idle := _HOURS - {local.hour for local in times}:
            skipped.append(_each_minute_of(day, idle))
        if times and 0 in touched:
            crons.append(f"{minute} {hour} {day.day} {day.month} * {day.year}")
        repeated = [local for local in times if _jump(local, zone) < timedelta()]
        instants += [_instant(local.replace(fold=fold), zone) for local in repeated for fold in (0, 1)]
    # Intervals count from 1970, so each of these matches its instant, and then nothing for over fifty years.
    intervals = [ScheduleIntervalSpec(every=instant - _EPOCH) for instant in instants]
    return ScheduleSpec(cron_expressions=crons, time_zone_name=time_zone, skip=skipped, intervals=intervals)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time())


def _times(cron: str, day: date) -> list[datetime]:
    return list(takewhile(lambda local: local.date() == day, CronSim(cron, _midnight(day) - _SECOND)))


def _days_of_change(zone: ZoneInfo) -> Iterator[date]:
    year = datetime.now(UTC).year
    for ordinal in range(date(year - _YEARS_BACK, 1, 1).toordinal(), date(year + _YEARS_AHEAD + 1, 1, 1).toordinal()):
        day = date.fromordinal(ordinal)
        if zone.utcoffset(_midnight(day)) != zone.utcoffset(datetime.combine(day, time(23, 59, fold=1))):
            yield day


def _hours_touched(day: date, zone: ZoneInfo) -> set[int]:
    """The hours of which the day's change leaves out or repeats some part."""
    quarters = (_midnight(day) + 15 * number * _MINUTE for number in range(24 * 4))
    return {local.hour for local in quarters if _jump(local, zone)}


def _jump(local: datetime, zone: ZoneInfo) -> timedelta:
    """How far the clocks jump over a local time: forward if it is left out, back if it is repeated, or not at all."""
    return _instant(local, zone) - _instant(local.replace(fold=1), zone)


def _instant(local: datetime, zone: ZoneInfo) -> datetime:
    """Unless its `fold` is set, a time that is repeated or left out is read as if the clocks had not changed yet."""
    return local.replace(tzinfo=zone).astimezone(UTC)


def _once_each(times: list[datetime], zone: ZoneInfo) -> list[datetime]:
    """Return an instant for each of a day's local times. One that is left out stays within that day."""
    left_out = [local for local in times if _jump(local, zone) > timedelta()]
    runs = {_instant(local, zone) for local in times if local not in left_out}
    for local in left_out:
        run = _instant(local, zone)
        if run.astimezone(zone).date() != local.date():
            run -= _jump(local, zone)
        elif run in runs:
            run = _moment_of_change(local, zone)
        runs.add(run)
    return sorted(runs)


def _moment_of_change(left_out: datetime, zone: ZoneInfo) -> datetime:
    while _jump(left_out - _MINUTE, zone):
        left_out -= _MINUTE
    return _instant(left_out, zone)


def _each_minute_of(day: date, hours: Collection[int]) -> ScheduleCalendarSpec:
    """The first second of each minute in some of a day's hours."""
    return ScheduleCalendarSpec(
        minute=[ScheduleRange(0, 59)],
        hour=[ScheduleRange(hour) for hour in sorted(hours)],
        day_of_month=[ScheduleRange(day.day)],
        month=[ScheduleRange(day.month)],
        year=[ScheduleRange(day.year)],
        comment="The clocks change.",
    )
