"""Another agent as a tool. This only lists it: a call to it becomes a sub-task, and is never sent anywhere."""

from stewardry.config.agent import AgentSettings
from stewardry.config.policy import ToolPolicy
from stewardry.config.tool_sources import SubAgentSettings
from stewardry.errors import InvalidInput
from stewardry.records import schemas
from stewardry.records.values import JsonObject, cut
from stewardry.records.versions import SubAgent
from stewardry_activities.tools.source import ListedOnly
from stewardry_policies.tool_policy import ToolSpec

_GOAL = {
    "type": "string",
    "pattern": r"\S",
    "maxLength": 20_000,
    "description": "All that it needs to know, with the id of any attachment that it is to see.",
}


class SubAgentSource(ListedOnly):
    def __init__(self, settings: SubAgentSettings, child: AgentSettings) -> None:
        if child.conversation:
            raise InvalidInput(f"names {child.name}, which has conversation: true, and so would never answer")
        self.listed = ToolSpec(
            name=child.name,
            description=settings.description or cut(child.instructions.strip().split("\n\n")[0], 300),
            parameters={"type": "object", "properties": {"goal": _GOAL}, "required": ["goal"]},
            declared=ToolPolicy(risk="write" if settings.delegate else "read"),
            model_written=True,
            subagent=SubAgent(agent=child.name, timeout=settings.timeout, delegate=settings.delegate),
        )

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        return {"goal": schemas.final_arguments(tool.parameters, arguments)["goal"]}
