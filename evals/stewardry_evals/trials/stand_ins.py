"""Standing between a worker and its tools. The gate, the ledger and recovery all run as in production."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from stewardry.agent import Agent
from stewardry.config.tool_sources import SourceSettings
from stewardry.records.attachments import named_in
from stewardry.records.credentials import Owner
from stewardry.records.values import Json, JsonObject, as_text
from stewardry.tools import File, ToolError
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.tools.files import Files
from stewardry_activities.tools.listings import Listing
from stewardry_activities.tools.source import Invocation, Lost, Rehearsed, Reported, ToolSource, Unsent, WithAttachments
from stewardry_activities.tools.source_pool import Sources
from stewardry_evals.grading.matching import WithDefaults, matches, over_arguments
from stewardry_evals.sets.schema import Case, StandIn
from stewardry_policies.cel import expressions
from stewardry_policies.cel.expressions import Unevaluable
from stewardry_policies.tool_policy import ToolSpec


class RealSources(Sources):
    """The real tool sources, which all sandboxes share. Their `@setup` hooks run only once a real call needs them."""

    def __init__(self, environ: Mapping[str, str], credentials: CredentialReader, owner: Owner | None = None) -> None:
        """A server that needs a credential is listed once, with `owner`'s."""
        super().__init__(environ)
        self.credentials, self.listed_for = credentials, CallCredentials(credentials, owner)
        self._started: dict[ToolSource, asyncio.Task[None]] = {}

    async def ready(self, source: ToolSource) -> None:
        if source not in self._started:
            self._started[source] = asyncio.create_task(source.start())
        await asyncio.shield(self._started[source])


@dataclass
class TrialStandIns:
    """The stand-ins of one trial."""

    task_id: str
    case: Case
    with_defaults: WithDefaults
    faults: list[str] = field(default_factory=list)
    """What turned out to be wrong with the case itself."""
    _used: Counter[int] = field(default_factory=Counter)

    def take(self, tool: str, arguments: JsonObject) -> StandIn | None:
        for index, stand_in in enumerate(self.case.stand_ins):
            if self._used[index] != stand_in.times and matches(stand_in, tool, arguments):
                self._used[index] += 1
                return stand_in
        return None


class StandInSources(Sources):
    """One sandbox's tool sources, which put stand-ins in front of the real ones.

    `acting` are the tools that write or send, in any version that is being run.
    """

    def __init__(self, real: RealSources, acting: Collection[str]) -> None:
        super().__init__(real.environ)
        self.real, self.acting = real, acting
        self.stand_ins: TrialStandIns | None = None

    def get(self, agent: Agent, index: int) -> ToolSource:
        return _Source(self, self.real.get(agent, index), agent.settings.tools[index])

    def is_outdated(self, source: ToolSource, listing: Listing) -> bool:
        """Never: all the trials of a run are of one version."""
        return False

    def forget_listing(self, source: ToolSource) -> None:
        """Do nothing, for the same reason."""

    async def listing(self, source: ToolSource) -> Listing:
        assert isinstance(source, _Source)
        return await self.real.listing(source.real)


@dataclass
class _Source:
    sandbox: StandInSources
    real: ToolSource
    settings: SourceSettings

    async def list_tools(self) -> list[ToolSpec]:
        return await self.real.list_tools()

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        return self.real.final_arguments(tool, arguments)

    async def start(self) -> None:
        """Do nothing: the real source is opened by the first call that needs it."""

    async def connect(self, tool: str, credentials: CallCredentials, *, writing: bool) -> None:
        """Do nothing: only the call shows whether a connection is needed."""

    async def close(self) -> None:
        """Do nothing: the real source outlives the sandbox."""

    async def call(self, invocation: Invocation) -> Json:
        stand_ins, name = self.sandbox.stand_ins, self.settings.full_prefix + invocation.tool
        if stand_ins is None or not invocation.context.task_id.startswith(stand_ins.task_id):
            raise Unsent("its trial is over")
        arguments = stand_ins.with_defaults(name, invocation.arguments)
        if stand_in := stand_ins.take(name, arguments):
            return self._play(stand_ins, stand_in, arguments)
        if (invocation.writes or name in self.sandbox.acting) and name not in stand_ins.case.real:
            raise Rehearsed("Not run: the call is recorded in shadow. Go on as if it had succeeded.")
        await self.sandbox.real.ready(self.real)
        await self.real.connect(invocation.tool, invocation.credentials, writing=invocation.writes)
        return await self.real.call(invocation)

    def _play(self, stand_ins: TrialStandIns, stand_in: StandIn, arguments: JsonObject) -> Json:
        if stand_in.error:
            raise Reported(stand_in.error) if self.settings.mcp else ToolError(stand_in.error)
        if stand_in.fails:
            # A case tests what its agent does about a failure, and not how long it waits first.
            if stand_in.fails == "lost":
                raise Lost("the connection broke", passing=False)
            raise Unsent("the connection was refused", passing=False)
        try:
            computed = {
                name: over_arguments(expressions.value, source, arguments) for name, source in stand_in.computed.items()
            }
        except Unevaluable as error:
            stand_ins.faults.append(f"A computed field of the stand-in for {stand_in.tool} has no value: {error}")
            raise ToolError("The tool failed.") from None
        data = (stand_in.result or {}) | computed if computed else stand_in.result
        files = [stand_ins.case.files[name] for name in stand_in.attachments]
        return _with_files(data, files) if files else data


def _with_files(data: Json, given: list[File]) -> WithAttachments:
    """A result with some files. They are listed in its data, unless that names them, as a recorded one does."""
    files, text = Files(), as_text(data)
    placeholders = [files.add(file.content, file.name) for file in given]
    if not named_in(text, files.attachments):
        fields = data if isinstance(data, dict) else {} if data is None else {"data": data}
        data = fields | {"attachments": placeholders}
    return WithAttachments(data, files.attachments)
