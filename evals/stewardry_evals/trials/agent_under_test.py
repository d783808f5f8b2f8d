"""An agent that is to be tried out: its files, and its versions as production would pin them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from stewardry.config.agent import Model
from stewardry.config.files import file_error
from stewardry.config.loader import AgentFile, load_agents
from stewardry.errors import Unavailable
from stewardry.records.argument_defaults import with_defaults
from stewardry.records.values import JsonObject
from stewardry.records.versions import AgentVersion, Tool
from stewardry_activities.builtin_tools import catalogue
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.errors import ModelError
from stewardry_activities.runtime.agents import AgentLoader, DeployedAgent
from stewardry_activities.tools.source_pool import Sources

RUNTIME_TOOLS = catalogue.NAMES


def acting_in(versions: Iterable[AgentVersion]) -> set[str]:
    """The names of the tools that write or send in any of the versions."""
    return {name for version in versions for name, tool in version.tools.items() if tool.acts}


@dataclass(frozen=True)
class AgentUnderTest:
    files: list[AgentFile]
    """The agent's file, and then its sub-agents'."""
    deployed: Mapping[str, DeployedAgent]

    @classmethod
    async def load(cls, path: Path, sources: Sources, model: str | None = None) -> "AgentUnderTest":
        """Load an agent and its sub-agents.

        `model` replaces the agent's model, at the same endpoint, with no fallback that could answer for it.
        """
        if path.is_dir():
            raise file_error(path, ["is a folder; name one agent's file"])
        agent_file, *subagent_files = load_agents([path], sources.environ)
        if model and model != agent_file.settings.model.name:
            replacement = agent_file.settings.model.model_copy(
                update={"name": model, "price": None, "fallback": [], "routine": None}
            )
            agent_file = replace(agent_file, settings=agent_file.settings.model_copy(update={"model": replacement}))
        deployed = {
            file.settings.name: await AgentLoader(file, sources).deployed() for file in (agent_file, *subagent_files)
        }
        if down := [reason for agent in deployed.values() for reason in agent.down]:
            raise Unavailable("\n".join(down))
        return cls([agent_file, *subagent_files], deployed)

    def with_defaults(self, tool: str, arguments: JsonObject) -> JsonObject:
        """A call's arguments as a case's patterns see them."""
        terms = next(
            (agent.version.tools[tool] for agent in self.deployed.values() if tool in agent.version.tools), None
        )
        return with_defaults(terms, arguments) if terms else arguments

    @property
    def version(self) -> AgentVersion:
        return self.deployed[self.files[0].settings.name].version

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
        for model in (*others, *(model for file in self.files for model in file.settings.model.chain())):
            try:
                Endpoints(os.environ).credentials(model)
            except ModelError as error:
                raise self.files[0].error(f"for the model {model.name}, {error}") from None
