"""The list of them."""

from stewardry_activities.inner import finding, paging, phases, withdrawing, working
from stewardry_activities.inner.tool import Inner
from stewardry_activities.scope import Scope

_ALL = [
    phases.SET_PHASE,
    working.SET_PLAN,
    working.UPDATE_STATE,
    finding.FIND_TOOLS,
    paging.READ_RESULT,
    withdrawing.WITHDRAW,
]


NAMES = [tool.name for tool in _ALL]


def of(scope: Scope) -> dict[str, Inner]:
    """An agent's own tool of the same name comes first, so that a new one here breaks no agent."""
    return {tool.name: tool for tool in _ALL if tool.exists(scope) and tool.name not in scope.version.tools}
