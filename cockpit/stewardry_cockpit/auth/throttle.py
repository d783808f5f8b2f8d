"""Limits on the rate of requests. Each process counts for itself."""

import math
import time

import limits
from fastapi import HTTPException
from limits.aio.storage import MemoryStorage
from limits.aio.strategies import FixedWindowRateLimiter


class Throttle:
    def __init__(self, rate: str) -> None:
        self._rate = limits.parse(rate)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    async def count(self, *who: str) -> None:
        if not await self._limiter.hit(self._rate, *who):
            window = await self._limiter.get_window_stats(self._rate, *who)
            wait = max(1, math.ceil(window.reset_time - time.time()))
            refusal = f"Too many requests: the limit is {self._rate}. Try again in {wait} s."
            raise HTTPException(429, refusal, headers={"Retry-After": str(wait)})
