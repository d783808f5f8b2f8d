"""A workflow of a user's own, which Temporal's sandbox imports afresh for each run."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from stewardry import run_agent

with workflow.unsafe.imports_passed_through():
    from pydantic import BaseModel


class Receipt(BaseModel):
    amount: int


@workflow.defn
class Ticket:
    def __init__(self):
        self.leaving = False

    @workflow.run
    async def run(self, queue: str, failures: int) -> int:
        settling = asyncio.create_task(
            run_agent("refunds", "Settle it.", id=f"{queue}-7", input={"order": "7"}, output=Receipt, task_queue=queue)
        )
        leaving = asyncio.create_task(workflow.wait_condition(lambda: self.leaving))
        await workflow.wait([settling, leaving], return_when=asyncio.FIRST_COMPLETED)
        if self.leaving:
            return 0
        if workflow.info().attempt <= failures:
            raise ApplicationError("a later step failed")
        return (await settling).output.amount

    @workflow.signal
    def leave(self):
        self.leaving = True
