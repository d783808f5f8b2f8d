"""The tools that every agent has. They call nothing outside the task."""

from dataclasses import dataclass
from typing import Literal

from stewardry.records.calls import Result
from stewardry.records.values import JsonObject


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

RESERVED = {*BUILTINS, "read_result"}
