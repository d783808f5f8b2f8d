"""`ask_user` and `escalate`, which every agent has."""

from stewardry.records.calls import Result
from stewardry.records.values import JsonObject
from stewardry_activities.builtin_tools.tool import BuiltinTool, EndsStep


def _text(name: str, description: str) -> JsonObject:
    """The parameters of a tool that takes one text, and ignores anything beside it."""
    text = {"type": "string", "minLength": 1, "description": description}
    return {"type": "object", "properties": {name: text}, "required": [name]}


ASK_USER = BuiltinTool(
    name="ask_user",
    parameters=_text("question", "The question, as the user will read it."),
    describe=lambda ctx, shape: "Ask the user for something that you need and cannot look up, and wait for the answer.",
    run=EndsStep(
        kind="question",
        argument="question",
        result=Result(status="ok", message="The user's answer is the next message."),
    ),
)
ESCALATE = BuiltinTool(
    name="escalate",
    parameters=_text("reason", "What stops you, and what the operator should do."),
    describe=lambda ctx, shape: "Hand the task to a human operator, when you cannot or should not go on.",
    run=EndsStep(
        kind="escalation",
        argument="reason",
        result=Result(status="ok", message="An operator has looked and handed the task back. Any note follows."),
    ),
)
