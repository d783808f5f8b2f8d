"""Pydantic AI on DBOS: each model call is a step, and so is each tool call, which its decorator makes one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS, SetWorkflowID
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from rig.contender import Venue, compete
from rig.work import INSTRUCTIONS, MODEL, RunTask, Workload, read_page


@asynccontextmanager
async def pydantic_dbos(venue: Venue) -> AsyncIterator[RunTask]:
    DBOS(
        config={
            "name": "reader",
            "system_database_url": venue.database_url,
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    agent = Agent(
        OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=venue.model_url)),
        name="reader",
        instructions=INSTRUCTIONS,
        tools=[DBOS.step()(read_page)],
        capabilities=[DBOSDurability()],
    )

    @DBOS.workflow()
    async def reading(goal: str) -> str:
        return (await agent.run(goal, usage_limits=UsageLimits(request_limit=None))).output

    async def run_task(workload: Workload, book: str) -> object:
        with SetWorkflowID(book):
            return await reading(workload.goal(book))

    DBOS.launch()
    try:
        yield run_task
    finally:
        DBOS.destroy()


if __name__ == "__main__":
    compete(pydantic_dbos)
