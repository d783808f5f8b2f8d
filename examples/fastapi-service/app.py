"""A FastAPI service with a worker inside it. In this folder, with OPENAI_API_KEY set:

    uvicorn app:app
    curl localhost:8000/orders/7/complaints --json '{"text": "The teapot came broken."}'
    stewardry inbox
    stewardry approve TASK
    curl localhost:8000/complaints/TASK

It signs nobody in, which a real service must.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from agent import Complaint, Database, OrderSummary, Settlement, refunds
from fastapi import Body, FastAPI, HTTPException, Request
from models import Order, create_tables
from pydantic import BaseModel

from stewardry import Client, TaskNotFound, Worker


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Client]]:
    create_tables()
    async with Worker([refunds]) as worker:
        yield {"stewardry": worker.client}


app = FastAPI(lifespan=lifespan)


class Progress(BaseModel):
    task: str
    state: str
    settlement: Settlement | None = None


@app.get("/orders/{order_id}")
def read_order(order_id: int, session: Database) -> OrderSummary:
    if order := session.get(Order, order_id):
        return OrderSummary.model_validate(order)
    raise HTTPException(404)


@app.post("/orders/{order_id}/complaints", status_code=202)
async def complain(order_id: int, text: Annotated[str, Body(embed=True, pattern=r"\S")], request: Request) -> Progress:
    task = await request.state.stewardry.start(refunds, text, input=Complaint(order_id=order_id))
    return Progress(task=task, state="created")


@app.get("/complaints/{task_id}")
async def read_complaint(task_id: str, request: Request) -> Progress:
    client: Client = request.state.stewardry
    try:
        task = await client.get(task_id)
    except TaskNotFound:
        raise HTTPException(404) from None
    settlement = (await client.result(task.id, Settlement)).output if task.state == "completed" else None
    return Progress(task=task.id, state=task.state, settlement=settlement)
