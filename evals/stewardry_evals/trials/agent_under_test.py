"""An agent that is to be tried out: its definition, and its versions as production would pin them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from stewardry.agent import Agent, AgentOrPath, load_agents
from stewardry.config.files import file_error
from stewardry.config.models import Model
from stewardry.errors import Unavailable
from stewardry.records.argument_defaults import with_defaults
from stewardry.records.values import JsonObject
from stewardry.records.versions import AgentVersion, Tool
from stewardry_activities.builtin_tools import catalogue
from stewardry_activities.runtime.agents import AgentLoader, DeployedAgent, ensure_credentials
from stewardry_activities.tools.source_pool import Sources

RUNTIME_TOOLS = catalogue.NAMES


def acting_in(versions: Iterable[AgentVersion]) -> set[str]:
    """The names of the tools that write or send in any of the versions."""
    return {name for version in versions for name, tool in version.tools.items() if tool.acts}


@dataclass(frozen=True)
class AgentUnderTest:
    agents: list[Agent]
    """The agent, and then its sub-agents."""
    deployed: Mapping[str, DeployedAgent]

    @classmethod
    async def load(cls, given: AgentOrPath, sources: Sources, model: str | None = None) -> "AgentUnderTest":
        """Load an agent and its sub-agents.

        `model` replaces the agent's model, at the same endpoint, with no fallback that could answer for it.
        """
        if not isinstance(given, Agent) and Path(given).is_dir():
            raise file_error(given, ["is a folder; name one agent's file"])
        agent, *subagents = load_agents([given], sources.environ)
        if model not in (agent.model.name, None, ""):
            alone: JsonObject = {"name": model, "price": None, "fallback": [], "routine": None}
            agent = agent.changed(model=agent.model.model_copy(update=alone))
        deployed = {each.name: await AgentLoader(each, sources).deployed() for each in (agent, *subagents)}
        if down := [reason for each in deployed.values() for reason in each.down]:
            raise Unavailable("\n".join(down))
        return cls([agent, *subagents], deployed)

    def with_defaults(self, tool: str, arguments: JsonObject) -> JsonObject:
        """A call's arguments as a case's patterns see them."""
        terms = next(
            (agent.version.tools[tool] for agent in self.deployed.values() if tool in agent.version.tools), None
        )
        return with_defaults(terms, arguments) if terms else arguments

    @property
    def version(self) -> AgentVersion:
        return self.deployed[self.agents[0].name].version

    @property
    def tools(self) -> dict[str, Tool]:
        return {
            name: tool for agent in reversed([*self.deployed.values()]) for name, tool in agent.version.tools.items()
        }

    @property
    def listed(self) -> list[str]:
        """Every tool name that a model could reasonably call: those that the sources list, and the built-in ones."""
        return [*(name for agent in self.deployed.values() for name in agent.listed), *RUNTIME_TOOLS]

    @property
    def acting(self) -> set[str]:
        return acting_in(agent.version for agent in self.deployed.values())

    def ensure_credentials(self, *others: Model) -> None:
        for agent in self.agents:
            ensure_credentials(agent, *others)
