"""The tools that every agent has. They call nothing outside the task."""

from dataclasses import dataclass
from typing import Literal

from stewardry.calls import Result
from stewardry.values import JsonObject


@dataclass(frozen=True, kw_only=True)
class Builtin:
    description: str
    argument: str
    argument_description: str
    ending: Literal["question", "escalation"]
    result: Result

    @property
    def parameters(self) -> JsonObject:
        described = {"type": "string", "minLength": 1, "description": self.argument_description}
        return {"type": "object", "properties": {self.argument: described}, "required": [self.argument]}


BUILTINS = {
    "ask_user": Builtin(
        description="Ask the user for something that you need and cannot look up, and wait for the answer.",
        argument="question",
        argument_description="The question, as the user will read it.",
        ending="question",
        result=Result(status="ok", message="The user's answer is the next message."),
    ),
    "escalate": Builtin(
        description="Hand the task to a human operator, when you cannot or should not go on.",
        argument="reason",
        argument_description="What stops you, and what the operator should do.",
        ending="escalation",
        result=Result(status="ok", message="An operator has looked and handed the task back. Any note follows."),
    ),
}

READ_RESULT: JsonObject = {
    "name": "read_result",
    "description": "Read an earlier result that was shown cut, one page at a time.",
    "parameters": {
        "type": "object",
        "properties": {
            "call_id": {"type": "string", "description": "As given where the result was cut."},
            "offset": {"type": "integer", "minimum": 0, "description": "In characters. The default is 0."},
        },
        "required": ["call_id"],
    },
}
"""Offered only once a result has been cut."""

RESERVED = {*BUILTINS, READ_RESULT["name"]}

SET_PHASE = "set_phase"
"""Offered only to an agent that has phases."""
PHASE_PARAMETERS: JsonObject = {
    "type": "object",
    "properties": {"phase": {"type": "string", "maxLength": 200}},
    "required": ["phase"],
}
