"""Which tools an agent has, and on what terms."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, get_args

from stewardry.config.policy import Mode, Policy, Risk, ToolPolicy
from stewardry.records.values import JsonObject
from stewardry.records.versions import SubAgent, Tool, ToolRule

PLACEHOLDER = re.compile(r"\{(?:args\.)?(\w+)\}")
"""An argument's place in an `impact` template."""


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """A tool as its source describes it."""

    name: str
    description: str
    parameters: JsonObject
    declared: ToolPolicy = field(default_factory=ToolPolicy)
    """What its decorator declares. An MCP server's annotations are only its claims, and never loosen anything."""
    open_world: bool = False
    """Its MCP server says that it deals with outsiders."""
    gets_key: bool = True
    """False for a function that takes no context."""
    model_written: bool = False
    subagent: SubAgent | None = None
    sleeps: bool = False
    long_numbers: bool = False
    """Whether its source can send a number with more digits than a float keeps, which is stored as a string."""
    null_defaults: bool = False


def permit(listed: ToolSpec, policy: Policy, mode: Mode = "auto") -> Tool | None:
    """The tool with its terms, or None if nothing gives it a risk. `mode` is the agent's.

    The entry under its exact name wins over patterns, a longer pattern over a shorter one, and patterns over the
    decorator. But only the exact name can lower a risk or a mode, or clear a guard such as `untrusted`, so that a broad
    pattern never frees a tool by accident.
    """
    general, exact = _layers(listed, policy)
    risk = exact.risk or implied_risk(listed, policy)
    if risk is None:
        return None
    terms: dict[str, Any] = {"description": listed.description}
    approval = policy.approval
    for layer in (*general, exact):
        terms |= {key: value for key, value in layer if value is not None}
        approval = approval.changed_by(layer.approval)
    for guard in ("withheld", "untrusted", "sends", "private"):
        terms[guard] = (
            any(getattr(layer, guard) for layer in general) if getattr(exact, guard) is None else terms[guard]
        )
    terms |= _about_outsiders(listed, [*general, exact], terms)
    tightest = max([mode, *(layer.mode for layer in general if layer.mode)], key=get_args(Mode).index)
    arguments = listed.parameters.get("properties", {})
    bound = {name: value for layer in general for name, value in (layer.bind or {}).items() if name in arguments}
    phases = [name for name, phase in policy.phases.items() if matches(listed.name, phase.tools)]
    terms |= {
        "risk": risk,
        "approval": approval,
        "mode": exact.mode or (None if tightest == mode else tightest),
        "bind": bound | (exact.bind or {}),
        "facts": {name: lift for layer in (*general, exact) for name, lift in (layer.facts or {}).items()},
        "phases": phases if policy.phases else None,
        "intent": terms.get("intent") or None,
    }
    return Tool(
        name=listed.name,
        parameters=listed.parameters,
        model_written=listed.model_written,
        subagent=listed.subagent,
        sleeps=listed.sleeps,
        null_defaults=listed.null_defaults,
        **terms,
    )


def _about_outsiders(listed: ToolSpec, layers: Sequence[ToolPolicy], terms: Mapping[str, Any]) -> dict[str, Any]:
    """`sealed`, `untrusted` and `sends`. What a server claims holds only where the policy is silent."""
    named = [] if layers[-1].sealed is False else [layer.sealed for layer in layers if layer.sealed]
    paths = sorted({path for sealed in named if isinstance(sealed, list) for path in sealed})
    sealed = True in named or paths or False
    untrusted, sends = (
        terms[guard] or (listed.open_world and all(getattr(layer, guard) is None for layer in layers))
        for guard in ("untrusted", "sends")
    )
    if sealed:  # The policy has said where outsiders' text is, unless it also says that the rest is theirs.
        untrusted = terms["untrusted"] and sealed is not True
    return {"sealed": sealed, "untrusted": untrusted, "sends": sends}


def _layers(listed: ToolSpec, policy: Policy) -> tuple[list[ToolPolicy], ToolPolicy]:
    """A tool's general settings (its decorator's, then its patterns', shortest first), and those for its exact name."""
    patterns = sorted((key for key in policy.tools if key != listed.name and fnmatchcase(listed.name, key)), key=len)
    return [listed.declared, *(policy.tools[key] for key in patterns)], policy.tools.get(listed.name, ToolPolicy())


def implied_risk(listed: ToolSpec, policy: Policy) -> Risk | None:
    """What the tool's risk is unless the file gives it one by its exact name."""
    general, exact = _layers(listed, policy)
    if any(layer.effect for layer in (*general, exact)):
        return "high"
    return max((layer.risk for layer in general if layer.risk), key=get_args(Risk).index, default=None)


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def permitted(listed: Mapping[str, ToolSpec], policy: Policy, mode: Mode) -> dict[str, Tool]:
    """Each tool that has a risk, with the rules that apply to it."""
    tools = {name: tool for name in listed if (tool := permit(listed[name], policy, mode))}
    rules: dict[str, list[ToolRule]] = {name: [] for name in tools}
    for number, rule in enumerate(policy.rules):
        names = [name for name in tools if matches(name, rule.tool) and (rule.over is None or tools[name].writes)]
        for name in names:
            approval, counted = tools[name].approval.changed_by(rule.approval), () if rule.over is None else names
            rules[name].append(ToolRule(number=number, rule=rule, approval=approval, counted=counted))
    return {name: tool.model_copy(update={"rules": rules[name]}) for name, tool in tools.items()}
