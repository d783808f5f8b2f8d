"""Another agent as a tool. This only lists it: a call to it becomes a sub-task, and is never sent anywhere."""

from collections.abc import Mapping
from pathlib import Path

from stewardry.agent_file import load_agent
from stewardry.errors import InvalidInput
from stewardry.policy import ToolPolicy
from stewardry.sources import SubAgentSettings
from stewardry.values import Json, JsonObject, cut
from stewardry.versions import SubAgent
from stewardry_activities.tools import schemas
from stewardry_activities.tools.source import Invocation, Unsent
from stewardry_policies.risk import Listed

_GOAL = {"type": "string", "pattern": r"\S", "maxLength": 20_000, "description": "All that it needs to know."}


class SubAgentSource:
    def __init__(self, settings: SubAgentSettings, folder: Path, environ: Mapping[str, str]) -> None:
        child = load_agent(folder / settings.file, environ).settings
        if child.conversation:
            raise InvalidInput(f"names {child.name}, which has conversation: true, and so would never answer")
        self._listed = Listed(
            name=child.name,
            description=settings.description or cut(child.instructions.strip().split("\n\n")[0], 300),
            parameters={"type": "object", "properties": {"goal": _GOAL}, "required": ["goal"]},
            declared=ToolPolicy(risk="write" if settings.delegate else "read"),
            model_written=True,
            subagent=SubAgent(agent=child.name, timeout=settings.timeout, delegate=settings.delegate),
        )

    async def list_tools(self) -> list[Listed]:
        return [self._listed]

    def final_arguments(self, tool: Listed, arguments: JsonObject) -> JsonObject:
        return {"goal": schemas.final_arguments(tool.parameters, arguments)["goal"]}

    async def start(self) -> None:
        """It has nothing to open."""

    async def connect(self, *, writing: bool) -> None:
        raise Unsent("a sub-agent runs only on the model's own call")

    async def call(self, invocation: Invocation) -> Json:
        raise Unsent("a sub-agent runs only on the model's own call")

    async def close(self) -> None:
        """It has nothing to close."""
