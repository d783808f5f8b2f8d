from datetime import timedelta

import pytest

from harness.polling import eventually
from harness.rig import NOTE
from stewardry.temporal import executions
from stewardry.testing import call


@pytest.fixture
async def users(rig):
    """The user of each of some tasks that have been pruned. Three are u1's, with a sub-task."""
    scripts = {"Delegate": [call("clerk", goal="Note"), "Done."], "Note": [NOTE, "Done."], "Chat": ["Done."]}
    rig.model.script = lambda request: scripts[request.goal][request.turn]
    rig.agent(name="clerk")
    await rig.worker(rig.agent(tools=[{"mcp": {"url": rig.shop.url}}, {"agent": "clerk.yaml"}]))
    for goal, user in [("Delegate", {"id": "u1"}), ("Chat", {"id": "u1"}), ("Chat", {"id": "u2"}), ("Chat", None)]:
        await (await rig.start(goal, user=user)).completes()
    users = {task.id: task.user for task in await rig.client.list()}

    async def all_listed():
        listed = await rig.temporal.count_workflows(f"TaskQueue = '{rig.settings.task_queue}'")
        return listed.count == len(users)

    await eventually(all_listed)
    assert (await rig.client.retention.prune(timedelta(milliseconds=1), ledger=True)).tasks == 4
    return users


async def test_erase_finds_the_histories_of_pruned_tasks_also_as_the_release_pruned_them(rig, users):
    assert (await rig.client.retention.erase("u1", dry_run=True)).executions == 3

    await rig.sql("delete from stewardry.task_digests")

    assert (await rig.client.retention.erase("u1", dry_run=True)).executions == 3


@pytest.mark.slow
@pytest.mark.release
async def test_erase_deletes_the_histories_of_a_users_pruned_tasks_and_of_no_others(rig, users):
    assert (await rig.client.retention.erase("u1")).executions == 3

    async def only_others_are_left():
        left = [user for task_id, user in users.items() if await executions.describe(rig.temporal, task_id)]
        return sorted(left, key=str) == [None, {"id": "u2"}]

    await eventually(only_others_are_left)
    assert await rig.sql("select from stewardry.task_digests where sha256('u1') = any(users)") == []
