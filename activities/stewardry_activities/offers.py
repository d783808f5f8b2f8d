"""The tools as the model is shown them."""

import re
from dataclasses import dataclass

from stewardry.values import JsonObject, digest
from stewardry.versions import AgentVersion, Tool
from stewardry_activities.tools import schemas
from stewardry_activities.tools.builtins import BUILTINS
from stewardry_policies import gate

_REASON = {"type": "string", "description": "Why this call is right, for the person who must approve it."}


@dataclass(frozen=True)
class Offer:
    tool: Tool
    reason_argument: str | None
    """An argument that is added for the approver, and taken out again before the call."""

    @property
    def parameters(self) -> JsonObject:
        schema: JsonObject = {"type": "object", "properties": {}}
        schema |= schemas.without(self.tool.parameters, self.tool.key_argument)
        if self.reason_argument:
            schema["properties"] = schema["properties"] | {self.reason_argument: _REASON}
        return schema


def offers(version: AgentVersion) -> dict[str, Offer]:
    """By the name that the model calls each."""
    return {alias(name): Offer(tool, _reason_argument(tool, version)) for name, tool in version.tools.items()}


def alias(name: str) -> str:
    """The name itself if every provider accepts it; else a stable one that they do."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    return f"{re.sub(r'^[^A-Za-z_]|[^A-Za-z0-9_-]', '_', name)[:57]}_{digest(name, length=6)}"


def _reason_argument(tool: Tool, version: AgentVersion) -> str | None:
    if not gate.may_ask(tool, version.mode):
        return None
    own = tool.parameters.get("properties", {})
    return next((name for name in ("reason", "reason_for_approver") if name not in own), None)


def definitions(version: AgentVersion) -> list[JsonObject]:
    described = [(name, offer.tool.description, offer.parameters) for name, offer in offers(version).items()]
    described += [(name, builtin.description, builtin.parameters) for name, builtin in BUILTINS.items()]
    return [
        {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
        for name, description, parameters in described
    ]
