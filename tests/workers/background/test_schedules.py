import pytest
from temporalio.service import RPCError

from harness.polling import eventually


async def test_a_schedule_follows_the_file_and_starts_tasks(rig):
    async def deploy(**triggers):
        stop = await rig.worker(rig.agent(triggers=triggers))
        await stop()

    async def hours():
        spec = (await schedule.describe()).schedule.spec
        return spec.calendars[0].hour[0].start, spec.time_zone_name

    rig.model.script = ["Checked."]
    schedule = rig.temporal.get_schedule_handle(f"{rig.settings.task_queue}/refunds/daily")
    daily = {"cron": "0 9 29 2 *", "goal": "Check the open refunds.", "user": "'books'"}
    await deploy(daily=daily)
    assert await hours() == (9, "UTC")

    await schedule.pause()
    await rig.worker(rig.agent(triggers={"daily": daily | {"cron": "0 7 29 2 *", "time_zone": "Asia/Shanghai"}}))
    await eventually(lambda: _is(hours, (7, "Asia/Shanghai")))
    assert (await schedule.describe()).schedule.state.paused
    await schedule.trigger()
    (task,) = await eventually(lambda: rig.client.list(state="completed"))
    assert (task.goal, task.user) == ("Check the open refunds.", {"id": "books"})

    await rig.stop_worker()
    await deploy()
    with pytest.raises(RPCError, match=r"not found|already completed"):
        await schedule.describe()


async def _is(probe, wanted):
    return await probe() == wanted
