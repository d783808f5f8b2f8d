"""The source of the `wait` tool. This only lists it: a call to it becomes a timer in the workflow."""

from stewardry.config.policy import ToolPolicy
from stewardry.errors import InvalidInput
from stewardry.records import schemas
from stewardry.records.tasks import read_moment
from stewardry.records.values import JsonObject
from stewardry_activities.tools.source import ListedOnly
from stewardry_policies.tool_policy import ToolSpec

_WAIT = ToolSpec(
    name="wait",
    model_written=True,
    sleeps=True,
    description="Sleep until a time. An event about this task's matter, or a message, wakes you earlier.",
    parameters={
        "type": "object",
        "properties": {
            "until": {
                "type": "string",
                "description": "A duration such as 90s, 30m or 2d, or a time such as 2030-01-31T17:00:00Z.",
            },
            "note": {"type": "string", "maxLength": 500, "description": "What you are waiting for."},
        },
        "required": ["until"],
        "additionalProperties": False,
    },
    declared=ToolPolicy(risk="read"),
)


class WaitSource(ListedOnly):
    listed = _WAIT

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        final = schemas.final_arguments(tool.parameters, arguments)
        try:
            return final | {"until": read_moment(final["until"])}
        except ValueError as error:
            raise InvalidInput(f"until {error}") from None
