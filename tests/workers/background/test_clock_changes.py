from collections import Counter
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import ScheduleBackfill, ScheduleOverlapPolicy

from harness.polling import eventually

YEAR = datetime.now(UTC).year + 1
ONCE_A_DAY = [
    ("30 2 * * *", "Europe/Berlin"),
    ("50 1 * * *", "Europe/Berlin"),  # The hour before the one that is repeated.
    ("30 1 * * *", "America/New_York"),
    ("0 0 * * *", "America/Santiago"),  # Midnight is left out.
    ("30 23 * * *", "America/Nuuk"),  # The day's last hour is left out.
    ("45 1 * * *", "Australia/Lord_Howe"),  # Half an hour.
    ("15 2 * * *", "Antarctica/Troll"),  # Two hours.
]


async def deploy(rig, *schedules):
    triggers = {
        f"t{n}": {"cron": cron, "time_zone": zone, "goal": "Check."} for n, (cron, zone) in enumerate(schedules)
    }
    await rig.worker(rig.agent(triggers=triggers))
    return [f"{rig.settings.task_queue}/refunds/{name}" for name in triggers]


async def runs(rig, schedule_id, zone, start=date(YEAR, 1, 1), days=365):
    """The local times at which the server says that it will run a schedule."""
    request = ListScheduleMatchingTimesRequest(namespace=rig.temporal.namespace, schedule_id=schedule_id)
    midnight = datetime(start.year, start.month, start.day, tzinfo=ZoneInfo(zone))
    request.start_time.FromDatetime(midnight - timedelta(seconds=1))
    request.end_time.FromDatetime(midnight + timedelta(days=days, seconds=-1))
    answer = await rig.temporal.workflow_service.list_schedule_matching_times(request, retry=True)
    return [each.ToDatetime(UTC).astimezone(ZoneInfo(zone)) for each in answer.start_time]


def last_sunday(month):
    return max(day for number in range(25, 32) if (day := date(YEAR, month, number)).weekday() == 6)


async def test_a_fixed_time_has_one_run_on_each_day_of_the_year(rig):
    for schedule_id, (cron, zone) in zip(await deploy(rig, *ONCE_A_DAY), ONCE_A_DAY, strict=True):
        times = await runs(rig, schedule_id, zone)
        assert (len(times), len({each.date() for each in times})) == (365, 365), zone
        assert Counter(f"{each.minute} {each.hour} * * *" for each in times)[cron] >= 364, zone


async def test_a_weekday_is_not_mistaken_where_midnight_is_left_out(rig):
    zone = "America/Santiago"
    saturdays, sundays = await deploy(rig, ("0 9 * * SAT", zone), ("0 9 * * SUN", zone))
    assert Counter(each.weekday() for each in await runs(rig, saturdays, zone, days=364)) == {5: 52}
    assert Counter(each.weekday() for each in await runs(rig, sundays, zone, days=364)) == {6: 52}


async def test_several_times_each_keep_their_run_and_a_rhythm_goes_on(rig):
    zone = "Europe/Berlin"
    crons = ("30 2,3 * * *", "0,30 2 * * *", "*/15 * * * *", "0 0-23 * * *")
    *fixed, quarterly, hourly = await deploy(rig, *[(cron, zone) for cron in crons])
    for schedule_id in fixed:
        assert [f"{each:%H:%M}" for each in await runs(rig, schedule_id, zone, last_sunday(3), 1)] == ["03:00", "03:30"]
        assert len(await runs(rig, schedule_id, zone, last_sunday(10), 1)) == 2
    for day in (last_sunday(3), last_sunday(10)):
        for schedule_id, seconds in [(quarterly, 900), (hourly, 3600)]:
            times = [each.timestamp() for each in await runs(rig, schedule_id, zone, day, 1)]
            assert {later - earlier for earlier, later in pairwise(times)} == {seconds}


@pytest.mark.slow
async def test_a_backfill_over_each_change_starts_one_task(rig):
    rig.model.script = ["Checked."]
    (schedule_id,) = await deploy(rig, ("30 2 * * *", "Europe/Berlin"))
    days = (datetime(2026, 3, 29, tzinfo=UTC), datetime(2026, 10, 25, tzinfo=UTC))
    await rig.temporal.get_schedule_handle(schedule_id).backfill(
        *(ScheduleBackfill(day, day + timedelta(hours=12), ScheduleOverlapPolicy.ALLOW_ALL) for day in days)
    )

    async def started():
        ids = sorted(task.id.removeprefix("cron-refunds-t0-") for task in await rig.client.list(state="completed"))
        return len(ids) > 1 and ids

    assert await eventually(started) == ["2026-03-29T01:30:01Z", "2026-10-25T00:30:01Z"]
