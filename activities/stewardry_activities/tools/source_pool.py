"""The tool sources that a worker has open. Agents that name the same source share it."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from stewardry.agent import Agent
from stewardry.records.values import digest
from stewardry.store import agents
from stewardry.store.database import Database
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.tools.listings import TOOLS, Listing
from stewardry_activities.tools.openapi.source import OpenApiSource
from stewardry_activities.tools.python.importing import Code
from stewardry_activities.tools.python.setups import Setups
from stewardry_activities.tools.python.source import PythonSource
from stewardry_activities.tools.source import ToolSource, Unsent
from stewardry_activities.tools.subagent import SubAgentSource
from stewardry_activities.tools.task_listings import TaskListings
from stewardry_activities.tools.wait import WaitSource

if TYPE_CHECKING:
    from stewardry_activities.tools.mcp.source import McpSource


class Sources:
    def __init__(self, environ: Mapping[str, str], *, isolating: bool = True) -> None:
        """`isolating`: importing Python tools is all that they need, so another process may run one that crashes."""
        self._isolating = isolating
        self._setups = Setups()
        self.database: Database | None = None
        """Where each MCP server's tools are remembered, for a worker that starts while the server is down."""
        self.environ = environ
        self.listed_for: CallCredentials | None = None
        """Set outside production: the one owner for whom a server that needs a credential is listed."""
        self.per_task: dict[ToolSource, TaskListings] = {}
        self._open: dict[str, ToolSource] = {}
        self._servers: dict[ToolSource, str] = {}
        self._listings: dict[ToolSource, Listing] = {}

    def get(self, agent: Agent, index: int) -> ToolSource:
        """Return one of an agent's sources, made once. Raises `InvalidInput` if its code or document cannot load."""
        settings, folder = agent.settings.tools[index], agent.folder
        identity = digest(settings.model_dump(exclude={"prefix": True, "mcp": {"prefix"}}), str(folder.resolve()))
        if settings.mcp and settings.mcp.listed_per_task:
            from stewardry_activities.tools.mcp.for_user import McpForUser
            from stewardry_activities.tools.mcp.per_credential import McpPerCredential

            kind = McpForUser if settings.mcp.consent else McpPerCredential
            source = self._once(identity, partial(kind, settings.mcp, folder, self.environ))
            self.per_task.setdefault(source, TaskListings(cast(McpPerCredential, source), identity))
            return source
        if settings.mcp:
            from stewardry_activities.tools.mcp.source import McpSource  # The SDK takes a second to import.

            source = self._once(identity, partial(McpSource, settings.mcp, folder, self.environ))
            self._servers[source] = identity
            return source
        if settings.openapi:
            return self._once(identity, partial(OpenApiSource, settings.openapi, folder, self.environ))
        if settings.agent:
            return SubAgentSource(settings.agent, agent.subagents[index].settings)
        if settings.builtin == "wait":
            return self._once(settings.builtin, WaitSource)
        if settings.builtin:
            from stewardry_activities.tools.compute import ComputeSource

            return self._once(settings.builtin, ComputeSource)
        code = Code.of(agent, index)
        owner = agent.objects[index] if code is None or code.place else code.imported()
        make = partial(PythonSource, owner, self._setups, code if self._isolating else None)
        return self._once(f"python {id(owner)}", make)

    def _once(self, identity: str, make: Callable[[], ToolSource]) -> ToolSource:
        if identity not in self._open:
            self._open[identity] = make()
        return self._open[identity]

    def is_outdated(self, source: ToolSource, listing: Listing) -> bool:
        """Whether a server may have other tools by now than in a listing that this has given."""
        return source in self._servers and (self._listings.get(source) is not listing or _server(source).outdated)

    def forget_listing(self, source: ToolSource) -> None:
        if source in self._servers:
            _server(source).forget_listing()

    async def listing(self, source: ToolSource) -> Listing:
        """Return a source's tools, or its last ones if it is down. Only an outdated list is asked for again."""
        if source in self.per_task:
            return await self._listed_with_credential(source)
        known, server = self._listings.get(source), self._servers.get(source)
        if known and not self.is_outdated(source, known):
            return known
        try:
            tools = await source.list_tools()
        except Unsent as error:
            if known:
                return replace(known, down=str(error))
            stored = await self.database.read(agents.listing, server) if self.database and server else None
            return Listing(None if stored is None else TOOLS.validate_python(stored), str(error))
        left_out = tuple(_server(source).listed.left_out.items()) if server else ()
        self._listings[source] = listing = Listing(tools, left_out=left_out)
        if self.database and server and listing != known:
            await self.database.write(agents.save_listing, server, TOOLS.dump_python(tools, mode="json"))
        return listing

    async def _listed_with_credential(self, source: ToolSource) -> Listing:
        if self.listed_for is None:
            return Listing([], per_task=True)
        try:
            return await self.per_task[source].of(self.listed_for, None, to_pin=False)
        except Unsent as error:
            return Listing(None, str(error))

    async def start(self) -> None:
        for source in self._open.values():
            await source.start()

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._setups.close)
            for source in self._open.values():
                stack.push_async_callback(source.close)


def _server(source: ToolSource) -> "McpSource":
    return cast("McpSource", source)
