"""Steps that Temporal times out. Only one that stops its worker is held against the task."""

import asyncio
import time

import pytest

from stewardry.testing import HttpError
from stewardry_activities.plan import next_action

pytestmark = [pytest.mark.slow, pytest.mark.release, pytest.mark.timeout(180)]
PAST_THE_HEARTBEAT_TIMEOUT = 12


async def test_a_step_is_not_blamed_for_heartbeats_that_an_overloaded_temporal_misses(rig, monkeypatch):
    async def slowly(request):
        if len(rig.model.requests) > 3:
            return "Done."
        await asyncio.sleep(PAST_THE_HEARTBEAT_TIMEOUT)
        return HttpError(503)

    monkeypatch.setattr("temporalio.activity.heartbeat", lambda *details: None)
    task = await rig.run(slowly)

    ended = await rig.client.wait(task.id)

    assert (ended.state, ended.pending) == ("completed", [])


async def test_a_step_that_keeps_freezing_its_worker_is_handed_over(rig, monkeypatch):
    async def freeze(*arguments, **options):
        time.sleep(PAST_THE_HEARTBEAT_TIMEOUT)  # noqa: ASYNC251
        raise RuntimeError("too late")

    monkeypatch.setattr(next_action, "decide", freeze)
    task = await rig.run(["Done."])

    (handover,) = (await rig.client.wait(task.id)).pending

    assert "died or froze 3 times while it planned" in handover.reason
