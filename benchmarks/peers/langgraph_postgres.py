"""LangGraph's agent on Postgres: each checkpoint is stored before the next node runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from rig.contender import Venue, compete
from rig.work import INSTRUCTIONS, MODEL, RunTask, Workload, read_page


@asynccontextmanager
async def langgraph_postgres(venue: Venue) -> AsyncIterator[RunTask]:
    # On a single connection the saver takes a lock, and tasks would wait for each other.
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(venue.database_url, max_size=20, kwargs=options, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        model = ChatOpenAI(model=MODEL, base_url=venue.model_url, use_responses_api=False)
        agent = create_agent(model, [read_page], system_prompt=INSTRUCTIONS, checkpointer=saver)

        async def run_task(workload: Workload, book: str) -> object:
            given = {"messages": [{"role": "user", "content": workload.goal(book)}]}
            state = await agent.ainvoke(given, {"configurable": {"thread_id": book}}, durability="sync")
            return state["messages"][-1].content

        yield run_task


if __name__ == "__main__":
    compete(langgraph_postgres)
