"""The OpenAI Agents SDK on Temporal: each model call and each tool call is an activity. Tracing is off."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from agents import Agent, OpenAIProvider, RunConfig, Runner, set_tracing_disabled
from openai import AsyncOpenAI
from rig import work
from rig.contender import Venue, compete
from rig.work import INSTRUCTIONS, MODEL, RunTask, Workload
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.openai_agents import OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

read_page = activity.defn(work.read_page)
agent = Agent(
    name="reader",
    instructions=INSTRUCTIONS,
    model=MODEL,
    tools=[activity_as_tool(read_page, start_to_close_timeout=timedelta(seconds=60))],
)


@workflow.defn
class Reading:
    @workflow.run
    async def run(self, goal: str) -> str:
        # With these versions a plain string reaches the activity as an iterator over its letters, and is refused.
        given = [{"role": "user", "content": [{"type": "input_text", "text": goal}]}]
        result = await Runner.run(agent, given, max_turns=10_000, run_config=RunConfig(tracing_disabled=True))
        return result.final_output


@asynccontextmanager
async def openai_temporal(venue: Venue) -> AsyncIterator[RunTask]:
    provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=venue.model_url, max_retries=0), use_responses=False)
    plugin = OpenAIAgentsPlugin(model_provider=provider, add_temporal_spans=False)
    client = await Client.connect(venue.temporal_address, plugins=[plugin])

    async def run_task(workload: Workload, book: str) -> object:
        return await client.execute_workflow(Reading.run, workload.goal(book), id=book, task_queue=venue.task_queue)

    async with Worker(
        client,
        task_queue=venue.task_queue,
        workflows=[Reading],
        activities=[read_page],
        workflow_runner=UnsandboxedWorkflowRunner(),  # Stewardry does not pay for the sandbox either.
    ):
        set_tracing_disabled(True)
        yield run_task


if __name__ == "__main__":
    compete(openai_temporal)
