"""The tools of Stewardry's agents."""

from rig import work
from stewardry import tool

read_page = tool(risk="read")(work.read_page)


@tool(risk="high")
async def order_book(book: str) -> str:
    """Buy a copy of a book."""
    return f"{book} is on its way."
