"""What a sub-agent that is not a delegate is left with under the task that calls it.

This is only what shapes its prompts and its results. Each call is also judged by the policies above it themselves.
"""

from typing import get_args

from stewardry.config.policy import Filters, Risk
from stewardry.records.versions import AgentVersion, Tool
from stewardry_policies.gate import access


def under(child: AgentVersion, parent: AgentVersion, phase: str | None) -> AgentVersion:
    """It keeps only those of its tools that the parent has under the same name, and gets the parent's filters too."""
    filters = Filters(**{side: [*own, *getattr(parent.policy.filters, side)] for side, own in child.policy.filters})
    tools = {
        name: _shared(tool, parent.tools[name])
        for name, tool in child.tools.items()
        if name in parent.tools
        and not access.unavailable(parent.tools[name], phase)
        and _same_kind(tool, parent.tools[name])
    }
    return _changed(child, tools=tools, policy=child.policy.model_copy(update={"filters": filters}))


def _same_kind(own: Tool, parents: Tool) -> bool:
    """A sub-agent must not call as a delegate one that the parent may call only under its own policy."""
    ours, theirs = (tool.subagent and (tool.subagent.agent, tool.subagent.delegate) for tool in (own, parents))
    return ours == theirs


def _changed(version: AgentVersion, **changes: object) -> AgentVersion:
    """A copy would keep the cached id."""
    return AgentVersion.model_validate({name: getattr(version, name) for name in AgentVersion.model_fields} | changes)


def _shared(own: Tool, parents: Tool) -> Tool:
    stricter = {
        "risk": max(own.risk, parents.risk, key=get_args(Risk).index),
        "bind": {**own.bind, **parents.bind},
        "pick": parents.pick or own.pick,
        "untrusted": own.untrusted or parents.untrusted,
        "sends": own.sends or parents.sends,
    }
    return own.model_copy(update=stricter)
