"""An agent whose tools use the same session as the service's routes. `stewardry check agent:refunds` lists them."""

from typing import Annotated

from fastapi import Depends
from models import Order, Refund, get_session
from pydantic import BaseModel, ConfigDict
from sqlalchemy.orm import Session

from stewardry import Agent, ToolContext, ToolError, tool

Database = Annotated[Session, Depends(get_session)]


class Complaint(BaseModel):
    order_id: int


class OrderSummary(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    item: str
    cents: int
    refunded_cents: int


class Settlement(BaseModel):
    refunded_cents: int
    reply: str


@tool(risk="read")
def get_order(session: Database, order_id: int) -> OrderSummary:
    """Look up the order that the complaint is about."""
    return OrderSummary.model_validate(_order(session, order_id))


@tool(risk="high", recovery="key")
def refund(session: Database, ctx: ToolContext, order_id: int, cents: int) -> str:
    """Pay money back for the order.

    Args:
        cents: How much, in cents.
    """
    order = _order(session, order_id)
    if session.get(Refund, ctx.idempotency_key) is None:
        if not 0 < cents <= (left := order.cents - order.refunded_cents):
            raise ToolError(f"At most {left} cents can be refunded.")
        session.add(Refund(key=ctx.idempotency_key, order_id=order.id, cents=cents))
    return "refunded"


def _order(session: Session, order_id: int) -> Order:
    if order := session.get(Order, order_id, with_for_update=True):
        return order
    raise ToolError(f"There is no order {order_id}.")


refunds = Agent(
    name="refunds",
    instructions="You settle complaints about orders. Look the order up before you act.",
    model="gpt-5-mini",
    tools=[get_order, refund],
    input=Complaint,
    output=Settlement,
    policy={"tools": {"*": {"bind": {"order_id": "input.order_id"}}}},
)
