"""Using the client while Temporal and Postgres come and go."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from stewardry.errors import Unavailable

Value = TypeVar("Value")


async def patiently(request: Callable[[], Awaitable[Value]]) -> Value:
    """Only `Unavailable` is tried again. The client promises that error, so any other is a fault worth seeing."""
    while True:
        try:
            return await request()
        except Unavailable:
            await asyncio.sleep(0.5)
