"""Which tools an agent has, and on what terms."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, get_args

from stewardry.agents import CheckRecovery, ImpactTool, Policy, Risk, ToolPolicy
from stewardry.validation import suggest
from stewardry.values import JsonObject, cut
from stewardry.versions import Tool

PLACEHOLDER = re.compile(r"\{(?:args\.)?(\w+)\}")
"""An argument's place in an `impact` template."""


@dataclass(frozen=True, kw_only=True)
class Listed:
    """A tool as its source describes it."""

    name: str
    description: str
    parameters: JsonObject
    declared: ToolPolicy = field(default_factory=ToolPolicy)
    """By its decorator. An MCP server's annotations are only its claims, and are not taken."""
    gets_key: bool = True
    """False for a function that takes no context."""


def permit(listed: Listed, policy: Policy) -> Tool | None:
    """The tool with its terms, or None if nothing gives it a risk.

    Its exact name wins over patterns, a longer pattern over a shorter one, and those over the decorator. The exception
    is that only the exact name can lower a risk, so that a broad pattern never frees a tool by accident.
    """
    patterns = sorted((key for key in policy.tools if key != listed.name and fnmatchcase(listed.name, key)), key=len)
    general = [listed.declared, *(policy.tools[key] for key in patterns)]
    exact = policy.tools.get(listed.name, ToolPolicy())
    risk = exact.risk or max((said.risk for said in general if said.risk), key=get_args(Risk).index, default=None)
    if risk is None:
        return None
    terms: dict[str, Any] = {"description": listed.description}
    approval = policy.approval
    for said in (*general, exact):
        terms |= {key: value for key, value in said if value is not None}
        if said.approval:
            approval = approval.model_copy(update=said.approval.model_dump(exclude_unset=True))
    terms |= {"risk": risk, "approval": approval}
    return Tool(name=listed.name, parameters=listed.parameters, **terms)


def mistakes(policy: Policy, listed: Mapping[str, Listed], permitted: Mapping[str, Tool]) -> Iterator[str]:
    """What in the policy names a tool or an argument that is not there."""
    every = f"the tools are {cut(', '.join(listed), 500)}" if listed else "add its source under tools"
    for key in policy.tools:
        if key not in listed and not any(wildcard in key for wildcard in "*?["):
            yield f"policy.tools.{key} matches no tool; {suggest(key, listed) or every}"
    for tool in permitted.values():
        where = f"policy.tools.{tool.name}"
        if isinstance(tool.recovery, CheckRecovery):
            yield from _not_a_read(f"{where}.recovery.check", tool.recovery.check, permitted)
        if isinstance(tool.impact, ImpactTool):
            yield from _not_a_read(f"{where}.impact.tool", tool.impact.tool, permitted)
        arguments = tool.parameters.get("properties", {})
        for name in PLACEHOLDER.findall(tool.impact) if isinstance(tool.impact, str) else ():
            if arguments and name not in arguments:
                remedy = suggest(name, arguments) or f"it has {', '.join(arguments)}"
                yield f"{where}.impact has {{{name}}}, which is not an argument of the tool; {remedy}"
        if tool.writes and policy.tools.get(tool.name, ToolPolicy()).cache:
            yield f"{where}.cache is for reads, and this tool writes; remove it"
        if tool.key_argument and tool.key_argument not in arguments:
            remedy = suggest(tool.key_argument, arguments) or f"it has {', '.join(arguments) or 'none'}"
            yield f"{where}.key_argument {tool.key_argument} is not an argument of the tool; {remedy}"


def _not_a_read(where: str, name: str, permitted: Mapping[str, Tool]) -> Iterator[str]:
    reads = [tool.name for tool in permitted.values() if not tool.writes]
    if name not in reads:
        yield f"{where} names {name}, which is not a read tool; {suggest(name, reads) or 'give it the risk read'}"


def cautions(listed: Mapping[str, Listed], permitted: Mapping[str, Tool]) -> Iterator[str]:
    """What is allowed, but is more often a mistake than meant."""
    for name, tool in permitted.items():
        if tool.recovery == "key" and not tool.key_argument and not listed[name].gets_key:
            yield f"{name} has recovery: key but takes no ToolContext, so it never sees the key. Can it run twice?"
