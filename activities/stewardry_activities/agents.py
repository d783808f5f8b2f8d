"""An agent as a worker serves it today: its file, joined to the tools that its sources list."""

import asyncio
from dataclasses import dataclass, replace

from stewardry.agent_file import AgentFile
from stewardry.errors import InvalidInput, Unavailable
from stewardry.versions import AgentVersion, Tool
from stewardry_activities.tools.bound import BoundTool
from stewardry_activities.tools.builtins import BUILTINS
from stewardry_activities.tools.source import ToolSource, Unsent
from stewardry_activities.tools.sources import Sources
from stewardry_policies import risk


@dataclass(frozen=True)
class Served:
    version: AgentVersion
    withheld: list[str]
    """The tools that have no risk."""
    cautions: list[str]
    places: dict[str, tuple[ToolSource, str]]
    """Each permitted tool's source, and its name there."""

    def bind(self, tool: Tool) -> BoundTool | None:
        """A tool, perhaps of an earlier version, joined to today's source. None if it is gone or withheld."""
        return BoundTool(tool, *self.places[tool.name]) if tool.name in self.places else None


class Agent:
    def __init__(self, file: AgentFile, sources: Sources) -> None:
        self.file = file
        self._sources: list[ToolSource] = []
        self._served: Served | None = None
        self._listing = asyncio.Lock()
        for index, settings in enumerate(file.settings.tools):
            try:
                self._sources.append(sources.get(settings, file.path.parent))
            except InvalidInput as error:
                raise file.error(f"tools[{index}].python {error}") from None

    async def served(self) -> Served:
        """Tools are listed once. Raises `Unavailable` until every source has answered, or `AgentFileError`."""
        async with self._listing:
            if self._served is None:
                self._served = await self._list()
            return self._served

    async def _list(self) -> Served:
        settings = self.file.settings
        listed: dict[str, risk.Listed] = {}
        places: dict[str, tuple[ToolSource, str]] = {}
        for index, (written, source) in enumerate(zip(settings.tools, self._sources, strict=True)):
            try:
                found = await source.list_tools()
            except Unsent as error:
                raise Unavailable(f"{self.file.path}: tools[{index}]: {error}") from None
            for tool in found:
                name = written.prefix + (written.mcp.prefix if written.mcp else "") + tool.name
                if name in listed or name in BUILTINS:
                    owner = "a built-in tool" if name in BUILTINS else "an earlier source's tool"
                    raise self.file.error(f"tools[{index}] has {name}, which is also {owner}; set a prefix on it")
                listed[name] = replace(tool, name=name)
                places[name] = (source, tool.name)
        permitted = {name: terms for name in listed if (terms := risk.permit(listed[name], settings.policy))}
        if mistakes := list(risk.mistakes(settings.policy, listed, permitted)):
            raise self.file.error(*mistakes)
        pinned = {key: getattr(settings, key) for key in AgentVersion.model_fields if key != "tools"}
        return Served(
            version=AgentVersion(**pinned, tools=permitted),
            withheld=[name for name in listed if name not in permitted],
            cautions=list(risk.cautions(listed, permitted)),
            places={name: places[name] for name in permitted},
        )
