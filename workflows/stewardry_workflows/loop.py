"""The loop: plan, gate, wait, act, observe.

It holds no state of its own. `plan` reads from the journal where the task stands, so the loop can be started afresh
whenever it is not in an activity, which is what continue-as-new does.
"""

import asyncio
from typing import assert_never

from stewardry.items import Approval, Handover, Question
from stewardry.temporal.protocol import CallRef, Complete, Fail, Run, Wait
from stewardry_workflows.activity_calls import Dispatch
from stewardry_workflows.task_state import Desk


async def loop(desk: Desk, dispatch: Dispatch) -> None:
    while True:
        await desk.between_steps()
        desk.spoken_to = False
        plan = await dispatch.plan()
        desk.advance(plan)
        match plan.next:
            case Complete() | Wait(item=Question()) if desk.spoken_to:
                continue  # A message came while the model was thinking, and it must not go unread.
            case Complete() if desk.pausing or desk.overdue:
                continue  # A person has the word first.
            case Complete(output=output):
                return desk.end("completed", output=output)
            case Fail(reason=reason):
                return desk.end("failed", reason=reason)
            case Wait(item=Question() as question):
                await dispatch.ask(question)
            case Wait(item=item):
                await desk.wait(item)
            case Run(calls=calls) as run if run.in_order or any(call.writes or call.approval for call in calls):
                desk.open(*(call.approval for call in calls if call.approval))
                for call in calls:
                    if not await run_call(desk, dispatch, call, attentive=run.attentive):
                        break
            case Run(calls=calls):
                await asyncio.gather(*(run_call(desk, dispatch, call) for call in calls))
            case unknown:
                assert_never(unknown)


async def run_call(desk: Desk, dispatch: Dispatch, call: CallRef, *, attentive: bool = False) -> bool:
    """Act until the call has a result, waiting for a person each time that one is needed.

    False if the task is spoken to while it waits for approval. The approval stays open, and `plan` answers first.
    """
    item = call.approval or await dispatch.act(call, resumed=False)

    def spoken_to() -> bool:
        return attentive and isinstance(item, Approval) and desk.spoken_to

    while item:
        await desk.wait(item, unless=spoken_to)
        if spoken_to():
            return False
        item = await dispatch.act(call, resumed=isinstance(item, Handover) and not item.hold)
    return True
