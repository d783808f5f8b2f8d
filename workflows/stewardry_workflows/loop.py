"""The loop: plan, gate, wait, act, observe.

It holds no state of its own. `plan` reads from the journal where the task stands, so the loop can be started afresh
whenever it is not in an activity, which is what continue-as-new does.
"""

import asyncio
from typing import assert_never

from stewardry.items import Approval, Question
from stewardry.temporal.protocol import CallRef, Complete, Fail, Run, Wait
from stewardry_workflows.activity_calls import Activities
from stewardry_workflows.task_state import TaskState


async def loop(task_state: TaskState, activities: Activities) -> None:
    while True:
        await task_state.between_steps()
        task_state.has_unread_input = False
        plan = await activities.plan()
        task_state.advance(plan)
        match plan.next:
            case Complete() | Wait(item=Question()) if task_state.has_unread_input:
                continue  # A message came while the model was thinking, and it must not go unread.
            case Complete() if task_state.pausing or task_state.overdue:
                continue  # A person has the word first.
            case Complete(output=output):
                return task_state.end("completed", output=output)
            case Fail(reason=reason):
                return task_state.end("failed", reason=reason)
            case Wait(item=Question() as question):
                await activities.ask(question)
            case Wait(item=item):
                await task_state.wait(item)
            case Run(calls=calls) as run if run.in_order or any(call.writes or call.approval for call in calls):
                task_state.open(*(call.approval for call in calls if call.approval))
                for call in calls:
                    if not await run_call(task_state, activities, call, attentive=run.attentive):
                        break
            case Run(calls=calls):
                await asyncio.gather(*(run_call(task_state, activities, call) for call in calls))
            case unknown:
                assert_never(unknown)


async def run_call(task_state: TaskState, activities: Activities, call: CallRef, *, attentive: bool = False) -> bool:
    """Act until the call has a result, waiting for a person each time that one is needed.

    False if the task is spoken to while it waits for approval. The approval stays open, and `plan` answers first.
    """
    item = call.approval or call.wait or await activities.act(call)

    def has_unread_input() -> bool:
        return attentive and isinstance(item, Approval) and task_state.has_unread_input

    while item:
        task_state.note_wait(call, item)
        await activities.tool_waits.wait(item, unless=has_unread_input)
        if has_unread_input():
            return False
        item = await activities.act(call)
    return True
