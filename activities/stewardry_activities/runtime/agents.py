"""Loading an agent as a worker deploys it: its definition, joined to the tools that its sources list."""

import asyncio
import logging
import os
import time
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from stewardry.agent import Agent, load_agents
from stewardry.config.models import Model
from stewardry.config.policy import Policy, Safeguards
from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput, Unavailable
from stewardry.records import schemas
from stewardry.records.versions import AgentVersion, Tool
from stewardry_activities.consent.service import Service
from stewardry_activities.consent.user_tokens import NeedsConsent
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.recent import Recent
from stewardry_activities.memory.embedders import ensure_installed
from stewardry_activities.models import prices
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.errors import ModelError
from stewardry_activities.runtime import channels, task_schemas
from stewardry_activities.runtime.secrets import Secrets
from stewardry_activities.tools.listings import Listing
from stewardry_activities.tools.openapi import notes
from stewardry_activities.tools.openapi.source import OpenApiSource
from stewardry_activities.tools.python.source import PythonSource
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import ToolSource
from stewardry_activities.tools.source_pool import Sources
from stewardry_policies import tool_policy, triggers
from stewardry_policies.lint import errors

_RELIST_AFTER = 1.0
_WAIT_TO_PIN = 2.0
_MOST_TASK_TOOLS = 1000
_log = logging.getLogger("stewardry.worker")
_DERIVED = ("tools", "partial", "plan_approval", "signed", "seals")
_RESERVED = {"ask_user", "escalate", "read_result"}
"""The built-in tools whose names no tool of an agent may take."""


@dataclass(frozen=True, kw_only=True)
class DeployedAgent:
    version: AgentVersion
    listed: dict[str, tool_policy.ToolSpec]
    """Every tool, with a risk or not, by its prefixed name."""
    places: dict[str, tuple[ToolSource, tool_policy.ToolSpec]]
    """Each permitted tool's source, and the tool as that source lists it."""
    down: list[str]
    """Why each source that did not answer did not."""
    policy: Policy
    secrets: Secrets
    left_out: list[tuple[str, str]] = field(default_factory=list)
    """Each operation of an API that cannot be sent as its document says, by its prefixed name, and why not."""
    servers: dict[str, str] = field(default_factory=dict)
    """For each tool of an MCP server or an API, how people are told of that."""
    credentials: list[str] = field(default_factory=list)
    """The names of those that its models and tools are known to use."""
    listed_per_task: list[int] = field(default_factory=list)
    """The places in `tools` of the servers that need a credential, whose tools are therefore not here."""

    def bind(self, tool: Tool, credentials: CallCredentials | None = None) -> ToolRunner | None:
        """Join a tool, perhaps of an earlier version, to its deployed source. None if it is gone or has no risk."""
        if tool.name not in self.places:
            return None
        return ToolRunner(tool, *self.places[tool.name], self.secrets, credentials or CallCredentials())


class AgentLoader:
    """Checks an agent, opens its tool sources, and makes its deployed version from what they list."""

    def __init__(self, agent: Agent, sources: Sources) -> None:
        self.agent = agent
        self.secrets = Secrets(agent.settings, sources.environ)
        self._all_sources = sources
        self._sources: list[ToolSource] = []
        self._deployed: DeployedAgent | None = None
        self._listing: asyncio.Task[DeployedAgent] | None = None
        self._listed_at = 0.0
        self._listings: list[Listing] = []
        self._ever_listed: set[str] = set()
        self._by_listings = Recent[tuple[str | None, ...], DeployedAgent](50)
        self._task_tools: dict[str, Tool] = {}
        if found := list(task_schemas.mistakes(agent.settings)):
            raise agent.error(*found)
        for index, subagent in agent.subagents.items():
            if subagent.settings.gateway:
                raise agent.error(f"tools[{index}].agent is the gateway {subagent.name}, which takes no goal")
        self.unpriced = prices.unpriced(agent.settings.billed_models(), Endpoints(sources.environ))
        """The names of its models that have no known price."""
        limits = agent.settings.limits
        limited = [key for key in ("cost", *limits.daily) if key.endswith("cost") and key in limits.model_fields_set]
        below = load_agents([agent])[1:] if limited else []  # They spend from its budget.
        models = [model for each in (agent, *below) for model in each.settings.chain()]
        if limited and (unpriced := prices.unpriced(models, Endpoints(sources.environ))):
            raise agent.error(
                f"limits.{limited[0]} cannot be kept, since {unpriced[0]} has no known price; set its price"
            )
        try:
            if agent.settings.memory and agent.settings.memory.embeddings:
                ensure_installed(agent.settings.memory.embeddings)
        except InvalidInput as error:
            raise agent.error(str(error)) from None
        if found := [
            *triggers.mistakes(agent.settings.triggers),
            *triggers.shut_out(agent.settings),
            *channels.mistakes(agent, sources.environ),
            *_without_page(agent),
        ]:
            raise agent.error(*found)
        for index, settings in enumerate(agent.settings.tools):
            try:
                self._sources.append(sources.get(agent, index))
            except InvalidInput as error:
                raise agent.error(f"tools[{index}].{settings.kind} {error}") from None

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The deployed version's tools, as far as they have been listed."""
        return ChainMap(self._deployed.version.tools, self._task_tools) if self._deployed else {}

    @property
    def version(self) -> AgentVersion | None:
        """The deployed version, once all its tools have been listed."""
        return self._deployed.version if self._deployed and not self._deployed.version.partial else None

    async def relisted(self) -> DeployedAgent:
        """Return the deployed agent after its servers have been asked again, whatever they have announced."""
        for source in self._sources:
            self._all_sources.forget_listing(source)
        return await self.deployed(to_pin=True)

    async def deployed(self, *, to_pin: bool = False) -> DeployedAgent:
        """Return the deployed agent, listing its tools if that has not been done.

        Raises `AgentFileError`, or `Unavailable` while none of the agent's tools is known.

        A source that is down, or whose tools may have changed, is asked again in the background. Only a task about to
        pin a version waits for that.
        """
        outdated = any(map(self._all_sources.is_outdated, self._sources, self._listings))
        if self._deployed and not (self._deployed.down or outdated):
            return self._deployed
        due = to_pin or self._deployed is None or time.monotonic() > self._listed_at + _RELIST_AFTER
        if self._listing is None or (self._listing.done() and due):
            self._listing = asyncio.create_task(self._list_again() if self._deployed else self._list())
            self._listing.add_done_callback(lambda task: task.cancelled() or task.exception())
        if self._deployed is None:
            return await asyncio.shield(self._listing)
        if to_pin:
            await asyncio.wait([self._listing], timeout=_WAIT_TO_PIN)
        return self._deployed

    async def for_task(
        self,
        deployed: DeployedAgent,
        credentials: CallCredentials,
        *,
        to_pin: bool,
        afresh: bool,
        asks_but_for: Sequence[Service] | None = None,
    ) -> DeployedAgent:
        """Return the deployed agent with the tools that its `listed_per_task` servers show to some credentials.

        Raises `Unsent` if one has never listed them and cannot now, or `AgentFileError`.
        """
        listings, sources = list(self._listings), self._all_sources
        for index in deployed.listed_per_task:
            of_source = sources.per_task[self._sources[index]]
            try:
                listings[index] = await of_source.of(credentials, sources.database, to_pin=to_pin, afresh=afresh)
            except NeedsConsent as need:
                if asks_but_for is not None and need.service not in asks_but_for:
                    raise
        key = (deployed.version.id, *(listing.content for listing in listings))
        self._by_listings[key] = made = self._by_listings.get(key) or self._joined(listings, for_task=True)
        return made

    async def _list_again(self) -> DeployedAgent:
        try:
            return await self._list()
        except InvalidInput as error:
            _log.warning("The tools that a server now lists are not used: %s", error)
            raise

    async def _list(self) -> DeployedAgent:
        self._listings = listings = await asyncio.gather(*map(self._all_sources.listing, self._sources))
        self._listed_at = time.monotonic()
        self._deployed = self._joined(listings)
        self._ever_listed |= self._deployed.listed.keys()
        return self._deployed

    def _joined(self, listings: list[Listing], *, for_task: bool = False) -> DeployedAgent:
        """Make the deployed agent from what its sources have listed."""
        down = [
            f"{self.agent.origin}: tools[{index}]: {listing.down}"
            for index, listing in enumerate(listings)
            if listing.down
        ]
        if down and all(listing.tools is None for listing in listings):
            raise Unavailable("\n".join(down))
        settings, places = self.agent.settings, self._places(listings)
        listed = {name: replace(tool, name=name) for name, (_, tool) in places.items()}
        left_out = list(self._left_out())
        for source, listing in zip(settings.tools, listings, strict=True):
            left_out += [(source.full_prefix + name, reason) for name, reason in listing.left_out]
        # Terms for an operation that is left out guard nothing that can run, so the agent's other tools are served.
        absent = {name for name, _ in left_out} - listed.keys()
        terms = {key: tool_terms for key, tool_terms in settings.policy.tools.items() if key not in absent}
        policy = settings.policy.model_copy(update={"tools": terms})
        permitted = tool_policy.permitted(listed, policy, settings.mode)
        partial = any(listing.tools is None for listing in listings)
        # Nor do terms for a tool that a server has withdrawn while the worker runs.
        shrunk = bool(self._ever_listed - listed.keys())
        per_task = [index for index, listing in enumerate(listings) if listing.per_task]
        incomplete = partial or shrunk or bool(per_task) or (for_task and _is_shown_fewer(policy, listed))
        found = errors.mistakes(policy, listed, permitted, partial=incomplete, triggers=settings.triggers)
        if found := [*found, *_bad_examples(permitted), *self._without_risk(places, permitted)]:
            raise self.agent.error(*found, *notes.left_out(left_out))
        if for_task and len(self._task_tools) < _MOST_TASK_TOOLS:
            self._task_tools |= permitted
        pinned = {key: getattr(settings, key) for key in AgentVersion.model_fields if key not in _DERIVED}
        pinned["policy"] = Safeguards(**{key: getattr(policy, key) for key in Safeguards.model_fields})
        return DeployedAgent(
            version=AgentVersion(
                **pinned,
                plan_approval=policy.approval if settings.approve_plan else None,
                signed=policy.signed,
                seals=any(tool.sealed for tool in permitted.values())
                or any(trigger.sealed for trigger in settings.triggers.values()),
                tools=permitted,
                partial=partial,
            ),
            listed=listed,
            places={name: places[name] for name in permitted},
            down=down,
            policy=policy,
            secrets=self.secrets,
            left_out=left_out,
            servers={
                name: f"the {'MCP server' if source.mcp else 'API'} at tools[{index}]"
                for index, source in enumerate(settings.tools)
                for name, (owner, _) in places.items()
                if owner is self._sources[index] and (source.mcp or source.openapi)
            },
            credentials=list(dict.fromkeys(self._credentials(places, permitted))),
            listed_per_task=per_task,
        )

    def _credentials(
        self, places: Mapping[str, tuple[ToolSource, tool_policy.ToolSpec]], permitted: Mapping[str, Tool]
    ) -> Iterator[str]:
        yield from self.agent.settings.credentials
        for name, tool in permitted.items():
            source, listed = places[name]
            yield from source.credentials(listed.name, writing=tool.writes) if isinstance(source, PythonSource) else ()

    def _left_out(self) -> Iterator[tuple[str, str]]:
        for settings, source in zip(self.agent.settings.tools, self._sources, strict=True):
            for operation in source.left_out if isinstance(source, OpenApiSource) else ():
                yield (
                    operation.name if operation.name.startswith("/") else settings.full_prefix + operation.name,
                    operation.reason,
                )

    def _without_risk(
        self, places: Mapping[str, tuple[ToolSource, object]], permitted: Container[str]
    ) -> Iterator[str]:
        """Name each callable that is listed by itself and would not be offered, which cannot be what was meant."""
        for index, given in self.agent.objects.items():
            for name, (source, _) in places.items():
                if callable(given) and source is self._sources[index] and name not in permitted:
                    yield f"tools[{index}] has {name}, which has no risk; give it one in @tool, or under policy.tools"

    def _places(self, listings: list[Listing]) -> dict[str, tuple[ToolSource, tool_policy.ToolSpec]]:
        places: dict[str, tuple[ToolSource, tool_policy.ToolSpec]] = {}
        reserved = _RESERVED | {"set_phase"} if self.agent.settings.policy.phases else _RESERVED
        for index, (source, listing) in enumerate(zip(self._sources, listings, strict=True)):
            for tool in listing.tools or []:
                name = self.agent.settings.tools[index].full_prefix + tool.name
                if name in places or name in reserved:
                    owner = "a built-in tool" if name in reserved else "an earlier source's tool"
                    raise self.agent.error(f"tools[{index}] has {name}, which is also {owner}; set a prefix on it")
                places[name] = (source, tool)
        return places


def ensure_credentials(agent: Agent, *others: Model) -> None:
    """Raise `AgentFileError` if the environment lacks the key of one of the agent's models, or of `others`."""
    for model in (*others, *agent.settings.chain()):
        try:
            Endpoints(os.environ).endpoint(model)
        except ModelError as error:
            raise agent.error(f"for the model {model.name}, {error}") from None


async def load_deployed(agent: Agent, listed_for: CallCredentials | None = None) -> DeployedAgent:
    """Load an agent for a check, and close its connections again. Raises `Unavailable` if any source is down."""
    sources = Sources(os.environ)
    sources.listed_for = listed_for
    try:
        deployed = await AgentLoader(agent, sources).deployed()
    finally:
        await sources.close()
    if deployed.down:
        raise Unavailable("\n".join(deployed.down))
    return deployed


def _without_page(agent: Agent) -> Iterator[str]:
    """Name each source whose consent a requester would be asked for, with nowhere to give it."""
    for each in load_agents([agent]) if agent.settings.requesters else ():
        for index, source in enumerate(each.settings.tools):
            if (server := source.mcp or source.openapi) and server.consent and not server.consent.page:
                place = f"tools[{index}].{source.kind}.consent" + f" of {each.settings.name}" * (each is not agent)
                yield f"{place} needs page, the page of your front end where requesters answer"


def _is_shown_fewer(policy: Policy, listed: Mapping[str, object]) -> bool:
    """Whether a policy has terms for tools that a credential is not shown, and none of those looks like a typo."""
    absent = [key for key in policy.tools if not any(tool_policy.matches(name, [key]) for name in listed)]
    unnamed = [name for name in listed if name not in policy.tools]
    return bool(absent) and not any(suggest(key, unnamed) for key in absent)


def _bad_examples(tools: dict[str, Tool]) -> Iterator[str]:
    for tool in tools.values():
        for index, example in enumerate(tool.examples):
            try:
                schemas.validate(schemas.without(tool.parameters, tool.hidden), example)
            except InvalidInput as error:
                yield f"policy.tools.{tool.name}.examples[{index}] is not a valid call: {error}"
