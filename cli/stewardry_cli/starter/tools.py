"""The agent's tools. A function's signature and docstring are what the model is told about it."""

from decimal import Decimal

from stewardry import ToolContext, ToolError, tool

ORDERS = {"7": {"item": "Teapot", "total": Decimal("80.00")}}
REFUNDS: dict[str, str] = {}


@tool(risk="read")
def get_order(order_id: str) -> dict[str, object]:
    """Look up an order: what was bought, and its total."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


# high: a person approves each call. key: a call whose outcome is unknown may be sent again, since the key makes
# the second one harmless. Pass the key on to your payment provider.
@tool(risk="high", recovery="key")
def refund(ctx: ToolContext, order_id: str, amount: Decimal) -> str:
    """Pay money back to the customer for an order."""
    get_order(order_id)
    return REFUNDS.setdefault(ctx.idempotency_key, f"Refunded {amount} for order {order_id}.")
