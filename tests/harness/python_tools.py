"""A Python function as a tool that can be run with no servers."""

from types import ModuleType

from stewardry import ToolContext, tool
from stewardry.config.policy import Policy
from stewardry_activities.tools.python.setups import Setups
from stewardry_activities.tools.python.source import PythonSource
from stewardry_activities.tools.runner import ToolRunner
from stewardry_policies import tool_policy

CONTEXT = ToolContext(idempotency_key="k", task_id="t")


async def runner_for(function, at_risk="write", **terms):
    module = ModuleType("tools")
    module.function = tool(risk=at_risk)(function)
    (listed,) = await (source := PythonSource(module, Setups())).list_tools()
    return ToolRunner(tool_policy.permit(listed, Policy()).model_copy(update=terms), source, listed)
