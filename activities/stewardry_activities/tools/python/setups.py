"""What `@setup` functions give. Each runs once in a worker, however many sources share it."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from stewardry.config.references import located
from stewardry.errors import InvalidInput


class Setups:
    def __init__(self) -> None:
        self._shared: dict[Callable[[], Any], object] = {}
        self._turn = asyncio.Lock()
        self._exit = AsyncExitStack()

    async def shared(self, hook: Callable[[], Any]) -> object:
        """Return what a `@setup` function gives. Raises `InvalidInput`."""
        async with self._turn:
            if hook not in self._shared:
                try:
                    self._shared[hook] = await self._enter(hook)
                except Exception as error:
                    cause = located(error, str(Path(inspect.getfile(hook)).parent))
                    raise InvalidInput(f"The @setup function {hook.__name__} failed: {cause}") from error
        return self._shared[hook]

    async def _enter(self, hook: Callable[[], Any]) -> object:
        if inspect.isasyncgenfunction(hook):
            return await self._exit.enter_async_context(asynccontextmanager(hook)())
        if inspect.isgeneratorfunction(hook):
            return self._exit.enter_context(contextmanager(hook)())
        return await hook() if inspect.iscoroutinefunction(hook) else hook()

    async def close(self) -> None:
        await self._exit.aclose()
