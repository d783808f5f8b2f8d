import signal

import pytest
from temporalio.service import RPCError

from harness import commands
from harness.polling import eventually
from stewardry_workers.background import deploys

CRON = {"cron": "0 9 29 2 *", "goal": "Check."}


@pytest.fixture(autouse=True)
def _look_often(monkeypatch):
    monkeypatch.setattr(deploys, "EVERY", 0.05)


def release(rig, label, *names, budget=100, **settings):
    """A folder of agents, each with a schedule that is named for the release."""
    folder = rig.folder / label
    folder.mkdir()
    for name in names or ["refunds"]:
        agent = {"tools": [], "policy": {"tools": {}}, "triggers": {label: CRON}, "limits": {"daily_cost": budget}}
        path = rig.agent(name=name, **agent | settings)
        path.rename(folder / path.name)
    return folder


async def published(rig):
    """The budget and the triggers of `refunds`, and the schedules that Temporal has for it."""
    ((budget, triggers),) = await rig.sql(
        "select daily_cost, array(select json_object_keys(triggers)) from stewardry.agents where name = 'refunds'"
    )
    return budget, triggers, [label for label in ("old", "new") if await exists(rig, "refunds", label)]


def schedule(rig, agent, label):
    return rig.temporal.get_schedule_handle(f"{rig.settings.task_queue}/{agent}/{label}")


async def exists(rig, agent, label):
    try:
        return bool(await schedule(rig, agent, label).describe())
    except RPCError:
        return False


async def becomes(probe, wanted):
    async def holds():
        return await probe() == wanted

    await eventually(holds, what=wanted, within=30)


OLD, NEW = (100, ["old"], ["old"]), (5, ["new"], ["new"])


async def test_an_old_worker_that_restarts_changes_nothing_until_the_newer_ones_have_gone(rig):
    old, new = release(rig, "old"), release(rig, "new", budget=5)
    await (await rig.worker(old))()
    stop_new = await rig.worker(new)

    await rig.worker(old)
    assert await published(rig) == NEW

    await stop_new()
    await becomes(lambda: published(rig), OLD)
    await rig.worker(new)
    assert await published(rig) == NEW


async def test_a_rollback_that_has_settled_outranks_the_deploy_that_it_replaced(rig, monkeypatch):
    old, new = release(rig, "old"), release(rig, "new", budget=5)
    for folder in (old, new):
        await (await rig.worker(folder))()
    monkeypatch.setattr(deploys, "SETTLES_AFTER", 0)
    await rig.worker(old)

    await rig.worker(new)

    assert await published(rig) == OLD


async def test_an_agent_that_a_deploy_leaves_out_loses_its_schedules_once_its_workers_have_gone(rig):
    old = release(rig, "old", "refunds", "returns", "audits")
    stop_old = await rig.worker(old)
    await schedule(rig, "audits", "old").pause()
    await rig.worker(release(rig, "new"))
    assert await exists(rig, "returns", "old")

    await stop_old()

    await becomes(lambda: exists(rig, "returns", "old"), False)
    await rig.worker(old)
    assert await exists(rig, "returns", "old")
    assert (await schedule(rig, "audits", "old").describe()).schedule.state.paused


async def test_a_worker_leaves_the_schedules_of_another_fleet_alone_until_that_has_been_gone_for_a_day(rig):
    clerk = rig.agent(name="clerk", tools=[], policy={"tools": {}})
    theirs = release(rig, "old", "returns", tools=[{"agent": str(clerk)}])
    await (await rig.worker(theirs))()

    await rig.worker(release(rig, "new", tools=[{"agent": str(clerk)}]))
    assert await exists(rig, "returns", "old")

    await rig.sql("update stewardry.deploys set seen_at = now() - interval '25 hours' where agent = 'returns'")
    await becomes(lambda: exists(rig, "returns", "old"), False)


@pytest.mark.slow
async def test_with_build_ids_the_build_that_temporal_calls_current_decides(rig):
    async def start(folder):
        rig.settings = rig.settings.model_copy(update={"build_id": folder.name})
        await rig.worker(folder)

    async def promote(build):
        command = ("worker", "deployment", "set-current-version", "--deployment-name", rig.settings.task_queue)
        ran = await commands.execute(commands.temporal_cli(), *command, "--build-id", build, "--yes", env=rig.env)
        return ran.status == 0

    await start(release(rig, "old", "refunds", "returns"))
    await eventually(lambda: promote("old"))
    await becomes(lambda: rig.sql("select from stewardry.deploys where current_build = ''"), [])
    await start(release(rig, "new", budget=5))
    assert (await published(rig), await exists(rig, "returns", "old")) == (OLD, True)

    for build, settings in [("new", NEW), ("old", OLD)]:
        await eventually(lambda build=build: promote(build))
        await becomes(lambda: published(rig), settings)
        await becomes(lambda: exists(rig, "returns", "old"), build == "old")


@pytest.mark.slow
async def test_a_rollback_takes_effect_once_the_lease_of_a_killed_worker_has_run_out(rig):
    old, new = release(rig, "old"), release(rig, "new", budget=5)
    await rig.worker(old)
    killed = await rig.spawn("worker", new)
    assert await published(rig) == NEW

    killed.send_signal(signal.SIGKILL)
    await killed.wait()
    await rig.sql("update stewardry.worker_leases set until = until - $1::interval", deploys.LEASE)

    await becomes(lambda: published(rig), OLD)
