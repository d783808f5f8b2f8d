"""What a sub-agent that is not a delegate is left with under the task that calls it.

This only shapes the sub-agent's prompts and results. Each of its calls is also judged by the policies of the tasks
above it.
"""

from typing import get_args

from stewardry.config.policy import Filters, Intent, Risk
from stewardry.records.undo import with_undos_of
from stewardry.records.versions import AgentVersion, Tool
from stewardry_policies.gate import access


def under(child: AgentVersion, parent: AgentVersion, phase: str | None) -> AgentVersion:
    """The child's version as it runs under the parent.

    It keeps only those of its tools that the parent has under the same name, and gets the parent's filters too.
    """
    filters = Filters(**{side: [*own, *getattr(parent.policy.filters, side)] for side, own in child.policy.filters})
    tools = {
        name: _stricter_of(tool, parent.tools[name])
        for name, tool in child.tools.items()
        if name in parent.tools
        and not access.unavailable(parent.tools[name], phase)
        and _same_kind(tool, parent.tools[name])
    }
    policy = child.policy.model_copy(update={"filters": filters})
    if parent.policy.attachments.unscreened and not child.policy.withholds_attachments:
        policy = policy.model_copy(update={"attachments": policy.attachments.model_copy(update={"unscreened": True})})
    return _changed(child, tools=tools, policy=policy)


def to_undo_under(child: AgentVersion, parent: AgentVersion) -> AgentVersion:
    """The child's version as it undoes its writes under the parent.

    It keeps all its tools, since no model chooses among them, and a compensation is often withheld from the parent.
    """
    tools = {
        name: _stricter_of(tool, parent.tools[name]) if name in parent.tools else tool
        for name, tool in with_undos_of(parent.tools, child.tools).items()
    }
    return _changed(child, tools=tools)


def _same_kind(own: Tool, parent_tool: Tool) -> bool:
    """Whether both tools call the same sub-agent in the same way, or neither calls one.

    If the parent may call an agent only under its own policy, its sub-agent must not call that agent as a delegate.
    """
    ours, theirs = (tool.subagent and (tool.subagent.agent, tool.subagent.delegate) for tool in (own, parent_tool))
    return ours == theirs


def _changed(version: AgentVersion, **changes: object) -> AgentVersion:
    """The version with some fields changed. It is built anew, since a copy would keep the cached id."""
    return AgentVersion.model_validate({name: getattr(version, name) for name in AgentVersion.model_fields} | changes)


def _stricter_of(own: Tool, parent_tool: Tool) -> Tool:
    stricter = {
        "risk": max(own.risk, parent_tool.risk, key=get_args(Risk).index),
        "bind": {**own.bind, **parent_tool.bind},
        "pick": parent_tool.pick or own.pick,
        "untrusted": own.untrusted or parent_tool.untrusted,
        "sends": own.sends or parent_tool.sends,
        "intent": own.intent and parent_tool.intent and _free_in_both(own.intent, parent_tool.intent),
    }
    return own.model_copy(update=stricter)


def _free_in_both(own: Intent, parents: Intent) -> Intent:
    return Intent(free=[name for name in own.free if name in parents.free])
