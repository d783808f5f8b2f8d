"""A small shop, served over MCP. It keeps its own books in SQLite, and honours idempotency keys.

`python shop.py` serves stdio; `python shop.py PORT` serves http://127.0.0.1:PORT/mcp. SHOP_DB names its file, and
`python shop.py reset` takes every refund, note and reply out of it.
"""

import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

BOOKS = """
create table if not exists orders (id text primary key, customer text, status text, delivered_days_ago int, items text);
create table if not exists tickets (id text primary key, order_id text, text text);
create table if not exists entries (key text unique, ticket_id text, kind text, text text);
create table if not exists refunds (id integer primary key, key text unique, order_id text, cents int, approvers text);
insert or ignore into orders values
    ('A-7', 'C-1', 'delivered', 3, '[{"name": "teapot", "price": 48.5}, {"name": "set of cups", "price": 31.5}]'),
    ('A-8', 'C-2', 'delivered', 45, '[{"name": "desk lamp", "price": 62}]'),
    ('A-9', 'C-3', 'in transit', null, '[{"name": "wool blanket", "price": 120}]');
insert or ignore into tickets values
    ('T-1001', 'A-7', 'My teapot arrived with its spout broken off. The cups are fine. Can I get its price back?'),
    ('T-1002', 'A-8', 'I have changed my mind about the lamp and would like a refund.'),
    ('T-1003', 'A-9', '我的毯子还没有到，请问什么时候能送到？');
"""
POLICIES = {
    "damaged": "Damage reported within 30 days of delivery: refund the price of the damaged item. No return is needed.",
    "returns": "Unwanted items can be returned within 14 days of delivery. After that there is no refund.",
    "delivery": "Delivery takes up to 10 days. An order that is still in transit is not refunded.",
}

shop = MCPServer("shop", log_level="ERROR")


@contextmanager
def books() -> Iterator[sqlite3.Connection]:
    """One transaction, which has the books to itself."""
    with closing(sqlite3.connect(os.environ.get("SHOP_DB", "shop.db"))) as connection, connection:
        connection.row_factory = sqlite3.Row
        connection.execute("begin immediate")
        yield connection


def meta(ctx: Context, name: str) -> Any:
    """What Stewardry sends with each call."""
    return (ctx.request_context.meta or {}).get(f"stewardry/{name}")


def find(db: sqlite3.Connection, table: Literal["orders", "tickets"], id: str) -> dict[str, Any]:
    row = db.execute(f"select * from {table} where id = ?", [id]).fetchone()
    if row is None:
        raise ToolError(f"There is no {table[:-1]} {id}.")
    return dict(row)


def order(db: sqlite3.Connection, order_id: str) -> dict[str, Any]:
    found = find(db, "orders", order_id)
    items = json.loads(found["items"])
    cents = db.execute("select total(cents) from refunds where order_id = ?", [order_id]).fetchone()[0]
    return found | {"items": items, "total": sum(item["price"] for item in items), "refunded": cents / 100}


@shop.tool()
def get_ticket(ticket_id: str) -> dict[str, Any]:
    """Read a ticket: the customer's words, the order that it is about, and the notes and replies so far."""
    with books() as db:
        entries = db.execute("select kind, text from entries where ticket_id = ?", [ticket_id])
        return find(db, "tickets", ticket_id) | {"entries": [dict(entry) for entry in entries]}


@shop.tool()
def get_order(order_id: str) -> dict[str, Any]:
    """Look up an order: its items and prices, its delivery, and how much of it has been refunded."""
    with books() as db:
        return order(db, order_id)


@shop.tool()
def get_policy(topic: Literal["damaged", "returns", "delivery"]) -> str:
    """Read the shop's rule for one kind of complaint."""
    return POLICIES[topic]


def enter(ctx: Context, ticket_id: str, kind: str, text: str) -> str:
    with books() as db:
        find(db, "tickets", ticket_id)
        key = meta(ctx, "idempotency-key")
        db.execute("insert or ignore into entries values (?, ?, ?, ?)", [key, ticket_id, kind, text])
    return f"The {kind} is on ticket {ticket_id}."


@shop.tool()
def add_note(ctx: Context, ticket_id: str, text: str) -> str:
    """Add an internal note to a ticket. Only staff read it."""
    return enter(ctx, ticket_id, "note", text)


@shop.tool()
def reply(ctx: Context, ticket_id: str, text: str) -> str:
    """Send the customer a reply on their ticket."""
    return enter(ctx, ticket_id, "reply", text)


@shop.tool()
def refund(ctx: Context, order_id: str, amount: Annotated[float, Field(ge=0.01)]) -> dict[str, Any]:
    """Pay money back to the customer for an order, up to what has not been refunded yet."""
    key, cents = meta(ctx, "idempotency-key"), round(amount * 100)
    with books() as db:
        made = db.execute("select * from refunds where key = ?", [key]).fetchone()
        if made is None:
            found = order(db, order_id)
            if cents > round((left := found["total"] - found["refunded"]) * 100):
                raise ToolError(f"Only {left:.2f} of order {order_id} is left to refund.")
            row = [key, order_id, cents, json.dumps(meta(ctx, "approvers"))]
            made = db.execute("insert into refunds values (null, ?, ?, ?, ?) returning *", row).fetchall()[0]
    return {"id": f"R-{made['id']}", "order_id": made["order_id"], "amount": made["cents"] / 100}


if __name__ == "__main__":
    with books() as opening:
        opening.executescript(BOOKS)
    if sys.argv[1:] == ["reset"]:
        with books() as opening:
            opening.executescript("delete from refunds; delete from entries;")
    elif len(sys.argv) > 1:
        shop.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        shop.run()
