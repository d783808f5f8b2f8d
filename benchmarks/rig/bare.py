"""The least that any loop of two activities a step can do, and so a ceiling. Its argument is the dispatch.

It has no journal, policy or budget, and its prompt is the goal and the latest page.
"""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

import aiohttp
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from rig.contender import Venue, compete
from rig.work import RunTask, Workload, read_page

_PATIENCE = timedelta(minutes=1)


@workflow.defn
class Bare:
    @workflow.run
    async def run(self, dispatch: str, goal: str, book: str) -> str:
        execute: Any = workflow.execute_local_activity if dispatch == "local" else workflow.execute_activity
        step = 1
        while not (answer := await execute("plan", args=[goal, book, step], start_to_close_timeout=_PATIENCE)):
            await execute("act", args=[book, step], start_to_close_timeout=_PATIENCE)
            step += 1
        return str(answer)


@asynccontextmanager
async def bare(venue: Venue) -> AsyncIterator[RunTask]:
    latest: dict[str, str] = {}

    @activity.defn
    async def plan(goal: str, book: str, step: int) -> Any:
        prompt = {"messages": [goal, latest.pop(book, "")]}
        url, headers = f"{venue.model_url}/chat/completions", {"Stewardry-Step": str(step)}
        async with http.post(url, json=prompt, headers=headers) as response:
            return (await response.json())["choices"][0]["message"]["content"]

    @activity.defn
    async def act(book: str, page: int) -> None:
        latest[book] = await read_page(book, page)

    async def run_task(workload: Workload, book: str) -> object:
        arguments = [sys.argv[1], workload.goal(book), book]
        return await client.execute_workflow(Bare.run, args=arguments, id=book, task_queue=venue.task_queue)

    client = await Client.connect(venue.temporal_address)
    worker = Worker(
        client,
        task_queue=venue.task_queue,
        workflows=[Bare],
        activities=[plan, act],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    async with aiohttp.ClientSession(raise_for_status=True) as http, worker:
        yield run_task


if __name__ == "__main__":
    compete(bare)
