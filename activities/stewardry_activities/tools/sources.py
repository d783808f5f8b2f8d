"""The tool sources that a worker has open. Agents that name the same source share it."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from stewardry.agents import SourceSettings
from stewardry_activities.tools.python import PythonSource, import_tools
from stewardry_activities.tools.source import ToolSource


class Sources:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._open: dict[Hashable, ToolSource] = {}

    def get(self, settings: SourceSettings, folder: Path) -> ToolSource:
        """Raises `InvalidInput` if the source's code cannot be loaded."""
        if (mcp := settings.mcp) is not None:
            from stewardry_activities.tools.mcp import McpSource  # The SDK takes a second to import.

            identity = (mcp.model_dump_json(exclude={"prefix"}), folder.resolve() if mcp.command else None)
            return self._once(identity, lambda: McpSource(mcp, folder, self._environ))
        module = import_tools(settings.python or "", folder)
        return self._once(module, lambda: PythonSource(module))

    def _once(self, identity: Hashable, make: Callable[[], ToolSource]) -> ToolSource:
        if identity not in self._open:
            self._open[identity] = make()
        return self._open[identity]

    async def start(self) -> None:
        for source in self._open.values():
            await source.start()

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            for source in self._open.values():
                stack.push_async_callback(source.close)
