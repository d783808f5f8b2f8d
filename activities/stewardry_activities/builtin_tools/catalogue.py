"""The list of built-in tools."""

from stewardry_activities.builtin_tools import (
    ask_and_escalate,
    describe_tool,
    find_tools,
    read_link,
    read_result,
    set_phase,
    withdraw,
    working_state,
)
from stewardry_activities.builtin_tools.tool import BuiltinTool
from stewardry_activities.runtime.task_context import TaskContext

_ALL = [
    ask_and_escalate.ASK_USER,
    ask_and_escalate.ESCALATE,
    set_phase.SET_PHASE,
    working_state.SET_PLAN,
    working_state.UPDATE_STATE,
    find_tools.FIND_TOOLS,
    describe_tool.DESCRIBE_TOOL,
    read_result.READ_RESULT,
    read_link.READ_LINK,
    withdraw.WITHDRAW,
]


NAMES = [tool.name for tool in _ALL]


def builtin_tools(ctx: TaskContext) -> dict[str, BuiltinTool]:
    """Return the built-in tools that a task has, by name.

    An agent's own tool of the same name comes first, so that a new built-in one breaks no agent.
    """
    return {tool.name: tool for tool in _ALL if tool.exists(ctx) and tool.name not in ctx.version.tools}
