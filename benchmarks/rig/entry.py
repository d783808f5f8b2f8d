"""Stewardry as a contender: a worker and a `Client` in one process, as the peers have. Its argument is the dispatch."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rig.agents import reader_for, write_agents
from rig.contender import Venue, compete
from rig.work import RunTask, Workload
from stewardry.agent import load_agents
from stewardry.client.client import Client
from stewardry.settings import Settings
from stewardry_workers.worker import running_worker


async def run_task(client: Client, workload: Workload, book: str) -> object:
    await client.start(reader_for(workload), workload.goal(book), id=book)
    return (await client.result(book)).output


@asynccontextmanager
async def stewardry(venue: Venue) -> AsyncIterator[RunTask]:
    settings = Settings(
        temporal_address=venue.temporal_address, database_url=venue.database_url, task_queue=venue.task_queue
    )
    with TemporaryDirectory() as folder:
        agents = load_agents(write_agents(Path(folder), venue.model_url, sys.argv[1]), {})
        async with running_worker(agents, settings, drain=0), await Client.connect(settings) as client:
            yield partial(run_task, client)


if __name__ == "__main__":
    compete(stewardry)
