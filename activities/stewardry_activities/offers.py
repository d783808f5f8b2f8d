"""The agent as the model is shown it: its instructions and its tools."""

import re
from dataclasses import dataclass

from stewardry.values import JsonObject, as_text, digest
from stewardry.versions import AgentVersion, Tool
from stewardry_activities.scope import Scope
from stewardry_activities.tools import schemas
from stewardry_activities.tools.builtins import BUILTINS, PHASE_PARAMETERS, READ_RESULT, SET_PHASE
from stewardry_policies import access, gate

_REASON = {"type": "string", "description": "Why this call is right, for the person who must approve it."}


@dataclass(frozen=True)
class Offer:
    tool: Tool
    reason_argument: str | None
    """An argument that is added for the approver, and taken out again before the call."""

    @property
    def parameters(self) -> JsonObject:
        schema: JsonObject = {"type": "object", "properties": {}}
        schema |= schemas.without(self.tool.parameters, self.tool.hidden)
        if self.reason_argument:
            schema["properties"] = schema["properties"] | {self.reason_argument: _REASON}
        return schema


def offers(version: AgentVersion) -> dict[str, Offer]:
    """By the name that the model calls each. Those that a task does not have just now are the gate's to deny."""
    return {alias(name): Offer(tool, _reason_argument(tool, version)) for name, tool in version.tools.items()}


def alias(name: str) -> str:
    """The name itself if every provider accepts it; else a stable one that they do."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    return f"{re.sub(r'^[^A-Za-z_]|[^A-Za-z0-9_-]', '_', name)[:57]}_{digest(name, length=6)}"


def _reason_argument(tool: Tool, version: AgentVersion) -> str | None:
    if not gate.may_ask(tool, version):
        return None
    own = tool.parameters.get("properties", {})
    return next((name for name in ("reason", "reason_for_approver") if name not in own), None)


def available(scope: Scope) -> dict[str, Offer]:
    return {
        name: offer
        for name, offer in offers(scope.version).items()
        if scope.task.has_grant(offer.tool.name) or not access.unavailable(offer.tool, scope.phase)
    }


def definitions(scope: Scope, *, paging: bool) -> list[JsonObject]:
    version = scope.version
    described = [
        (name, _description(offer.tool, version), offer.parameters) for name, offer in available(scope).items()
    ]
    described += [(name, builtin.description, builtin.parameters) for name, builtin in BUILTINS.items()]
    if scope.phase and version.policy.phases[scope.phase].next:
        described.append((SET_PHASE, _ways_on(version, scope.phase), PHASE_PARAMETERS))
    tools = [{"name": name, "description": text, "parameters": parameters} for name, text, parameters in described]
    return [*tools, READ_RESULT] if paging else tools


def _ways_on(version: AgentVersion, phase: str) -> str:
    lines = [f"Move on to another phase, which has other tools. You are in {phase}, and can go to:"]
    for name in version.policy.phases[phase].next:
        tools = [alias(tool.name) for tool in version.tools.values() if not access.unavailable(tool, name)]
        lines.append(f"- {name}, with {', '.join(tools) or 'no tools'}")
    return "\n".join(lines)


def _description(tool: Tool, version: AgentVersion) -> str:
    risk = "It changes something." if tool.writes else "It changes nothing."
    if gate.at_least(tool, version.mode).asks:
        risk += " A person approves each call before it runs."
    examples = (f"Example: {as_text(example)}" for example in tool.examples)
    return "\n".join(filter(None, [tool.description, f"Risk: {tool.risk}. {risk}", *examples]))


def instructions(scope: Scope) -> str:
    version = scope.version
    parts = [version.instructions]
    if preferences := version.policy.preferences:
        parts.append("\n- ".join(["Keep to these preferences where you can:", *preferences]))
    if scope.masking.kinds:
        parts.append(
            "Personal data is shown to you as placeholders in square brackets. Copy one exactly, brackets and all, "
            "wherever you need its value: tools and the user then get the real thing."
        )
    if version.partial:
        parts.append("Some of your tools are missing, as their server is down. If you need one, escalate.")
    if version.output is not None:
        parts.append(f"Your final answer must be only JSON that fits this JSON Schema: {as_text(version.output)}")
    return "\n\n".join(parts)
