"""Pydantic AI on Temporal: each model call and each tool call is an activity."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from rig.contender import Venue, compete
from rig.work import INSTRUCTIONS, MODEL, RunTask, Workload, read_page
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

agent = Agent(
    OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=Venue.given().model_url)),
    name="reader",
    instructions=INSTRUCTIONS,
    tools=[read_page],
    capabilities=[TemporalDurability()],
)


@workflow.defn
class Reading:
    @workflow.run
    async def run(self, goal: str) -> str:
        return (await agent.run(goal, usage_limits=UsageLimits(request_limit=None))).output


@asynccontextmanager
async def pydantic_temporal(venue: Venue) -> AsyncIterator[RunTask]:
    client = await Client.connect(venue.temporal_address, plugins=[PydanticAIPlugin()])

    async def run_task(workload: Workload, book: str) -> object:
        return await client.execute_workflow(Reading.run, workload.goal(book), id=book, task_queue=venue.task_queue)

    async with Worker(
        client,
        task_queue=venue.task_queue,
        workflows=[Reading],
        plugins=[AgentPlugin(agent)],
        workflow_runner=UnsandboxedWorkflowRunner(),  # Stewardry does not pay for the sandbox either.
    ):
        yield run_task


if __name__ == "__main__":
    compete(pydantic_temporal)
