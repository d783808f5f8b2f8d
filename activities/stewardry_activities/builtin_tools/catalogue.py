"""The list of built-in tools."""

from stewardry_activities.builtin_tools import (
    ask_and_escalate,
    describe_tool,
    find_tools,
    intend,
    open_attachment,
    read_link,
    read_result,
    set_phase,
    unseal,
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
    open_attachment.OPEN_ATTACHMENT,
    withdraw.WITHDRAW,
    intend.INTEND,
    unseal.UNSEAL,
]


NAMES = [tool.name for tool in _ALL]


def builtin_tools(ctx: TaskContext) -> dict[str, BuiltinTool]:
    """Return the built-in tools that a task has, by name.

    An agent's own tool of the same name comes first, so that a new built-in one breaks no agent.
    """
    of_its_kind = (tool for tool in _ALL if tool.in_gateways or not ctx.version.gateway)
    return {tool.name: tool for tool in of_its_kind if tool.exists(ctx) and tool.name not in ctx.version.tools}
