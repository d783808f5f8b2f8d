import asyncio
import inspect
import time


async def eventually(probe, what="the condition", within=60):
    """The probe's first true value."""
    deadline = time.monotonic() + within
    while True:
        value = probe()
        value = await value if inspect.isawaitable(value) else value
        if value:
            return value
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.03)
