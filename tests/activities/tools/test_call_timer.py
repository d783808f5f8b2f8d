"""What counts against a call's timeout."""

import asyncio
import time

import pytest

from stewardry_activities.tools.call_timer import CallTimer


async def test_a_call_that_runs_out_of_time_is_cancelled():
    never = asyncio.get_running_loop().create_future()

    async def call():
        await never

    with pytest.raises(TimeoutError):
        await CallTimer(0.01).run(call())

    assert never.cancelled()


async def test_time_in_which_the_event_loop_was_blocked_is_left_out():
    async def call():
        time.sleep(0.4)  # noqa: ASYNC251
        await asyncio.sleep(0.001)
        return "answered"

    assert await CallTimer(0.1).run(call()) == "answered"


async def test_a_held_timer_counts_nothing_until_it_is_let_go():
    reached = []

    async def call():
        with CallTimer.current().held():
            await asyncio.sleep(0.1)
        reached.append("the end of the hold")
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        await CallTimer(0.01).run(call())

    assert reached


async def test_restarts_extend_a_call_up_to_the_cap():
    async def call(reports):
        for _ in range(reports):
            CallTimer.current().restart()
            await asyncio.sleep(0.01)
        return "answered"

    assert await CallTimer(0.02, cap=60).run(call(10)) == "answered"
    with pytest.raises(TimeoutError):
        await (timer := CallTimer(0.02, cap=0.1)).run(call(10_000))
    assert timer.capped
