"""A shop's orders, in SQLite. ORDERS_DB names the file. Both writes set a value, so a repeat changes nothing."""

import os
import sqlite3
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from stewardry import ToolContext, ToolError, setup, tool

ORDERS = """
create table if not exists orders (id text primary key, customer text, item text, total real, address, refunded);
insert or ignore into orders values
    ('A-1', 'c-1', 'Desk lamp', 59.0, '1 Example Street', null),
    ('A-2', 'c-2', 'Rain jacket', 120.0, '2 Example Street', null);
"""
Context = ToolContext[sqlite3.Connection]


@setup
def open_orders() -> Iterator[sqlite3.Connection]:
    orders = sqlite3.connect(os.environ.get("ORDERS_DB", "orders.db"))
    orders.row_factory = sqlite3.Row
    orders.executescript(ORDERS)
    yield orders
    orders.close()


def order(ctx: Context, customer_id: str, order_id: str) -> dict[str, Any]:
    row = ctx.shared.execute("select * from orders where id = ? and customer = ?", [order_id, customer_id]).fetchone()
    if row is None:
        raise ToolError(f"This customer has no order {order_id}.")
    return dict(row)


@tool(risk="read")
async def get_order(ctx: Context, customer_id: str, order_id: str) -> dict[str, Any]:
    """Look up an order: what it is, its total, where it goes, and whether it was refunded."""
    return order(ctx, customer_id, order_id)


@tool(risk="write", recovery="key")
async def redirect_order(ctx: Context, customer_id: str, order_id: str, address: str) -> str:
    """Have the carrier deliver an order to another address."""
    if order(ctx, customer_id, order_id)["refunded"]:
        raise ToolError("This order is cancelled.")
    with ctx.shared as orders:
        orders.execute("update orders set address = ? where id = ?", [address, order_id])
    return "Redirected."


@tool(effect="money", recovery="key")
async def refund_order(ctx: Context, customer_id: str, order_id: str, amount: Decimal) -> str:
    """Cancel an order, and pay its total back."""
    order(ctx, customer_id, order_id)
    with ctx.shared as orders:
        orders.execute("update orders set refunded = ? where id = ?", [float(amount), order_id])
    return "Refunded."
