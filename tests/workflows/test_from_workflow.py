"""`run_agent`, from a sandboxed workflow on a worker and a client that know nothing of Stewardry."""

from datetime import timedelta

import pytest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

from harness.parent_workflows import Ticket
from harness.rig import NOTE, REFUND

ANSWER = '{"amount": 80}'
OUTPUT = {"type": "object"}


@pytest.fixture
async def start_parent(rig):
    client, queue = await Client.connect(rig.settings.temporal_address), f"{rig.settings.task_queue}-theirs"
    retry = RetryPolicy(initial_interval=timedelta(milliseconds=10), maximum_attempts=3)

    async def start(script, failures=0):
        rig.model.script = script
        await rig.worker(rig.agent(output=OUTPUT))
        arguments = [rig.settings.task_queue, failures]
        handle = await client.start_workflow(Ticket.run, args=arguments, id=queue, task_queue=queue, retry_policy=retry)
        return handle, rig.task(f"{rig.settings.task_queue}-7")

    async with Worker(client, task_queue=queue, workflows=[Ticket]):
        yield start


async def test_a_parent_that_is_retried_gets_the_result_and_the_write_is_not_made_again(rig, start_parent):
    parent, _ = await start_parent([NOTE, ANSWER], failures=2)

    assert await parent.result() == 80
    assert (len(rig.shop.received), len(rig.model.requests)) == (1, 2)


@pytest.mark.parametrize("end", ["leave", "cancel", "terminate"])
async def test_however_the_parent_ends_its_task_is_cancelled_and_not_terminated(rig, start_parent, end):
    parent, task = await start_parent([REFUND, ANSWER])
    await task.pending("approval")

    await (parent.signal(Ticket.leave) if end == "leave" else getattr(parent, end)())

    await task.reaches("cancelled")
    with pytest.raises(WorkflowFailureError):
        await task.handle.result()
    assert ((await task.handle.describe()).status.name, await rig.client.inbox()) == ("CANCELED", [])


async def test_a_task_that_does_not_complete_fails_the_parent_for_good(rig, start_parent):
    parent, task = await start_parent([REFUND, ANSWER])
    await task.pending("approval")

    await task.cancel()

    with pytest.raises(WorkflowFailureError) as raised:
        await parent.result()
    assert (raised.value.cause.type, raised.value.cause.message) == ("TaskNotCompleted", f"{task.id} is cancelled.")


async def test_an_id_that_names_another_task_is_a_conflict(rig, start_parent):
    await rig.start("Something else", id=f"{rig.settings.task_queue}-7")
    parent, _ = await start_parent([ANSWER])

    with pytest.raises(WorkflowFailureError) as raised:
        await parent.result()
    assert raised.value.cause.type == "TaskConflict"


async def test_the_parents_own_id_is_a_conflict(rig):
    await rig.worker(rig.agent())
    queue = rig.settings.task_queue

    async with Worker(rig.temporal, task_queue=f"{queue}-theirs", workflows=[Ticket]):
        with pytest.raises(WorkflowFailureError) as raised:
            await rig.temporal.execute_workflow(
                Ticket.run, args=[queue, 0], id=f"{queue}-7", task_queue=f"{queue}-theirs"
            )

    assert raised.value.cause.type == "TaskConflict"
