"""Each of an agent's tools as the model is shown it: under a name that providers accept, and within its size."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from stewardry.records import schemas
from stewardry.records.gateway_repeats import reason_argument
from stewardry.records.values import Json, JsonObject, as_text, digest
from stewardry.records.versions import AgentVersion, Tool
from stewardry_activities.models.tokens import tokens_in
from stewardry_activities.prompt import short_schemas
from stewardry_policies import gate

_REASON = {"type": "string", "description": "Why this call is right, for the person who must approve it."}
_SMALL = 1000
"""A tool of no more tokens is never shortened."""
_MARK = "This definition is shortened."


@dataclass(frozen=True)
class Offer:
    tool: Tool
    reason_argument: str | None
    """An argument that is added for the approver, and taken out again before the call."""
    terms: str
    """What follows the tool's own description: its risk, and any examples."""
    limit: int | None = None
    """The tokens that its definition is shortened to. None if it is shown whole."""

    @cached_property
    def whole_parameters(self) -> JsonObject:
        return {"type": "object", "properties": {}} | schemas.without(self.tool.parameters, self.tool.hidden)

    @cached_property
    def definition(self) -> JsonObject:
        if self.limit is None:
            return self._defined([self.tool.description, self.terms], self.whole_parameters)
        whole, own = self.whole_parameters, self.tool.description
        # The description may have whatever the schema leaves, and a quarter of the room in any case.
        room = self.limit - tokens_in(self._defined([self.terms, _MARK], {}))
        if tokens_in(own) > (for_text := max(room // 4, room - tokens_in(whole))):
            own = short_schemas.clipped(own, len(own) * for_text // tokens_in(own))
        lines, room = [own, self.terms, _MARK], room - tokens_in([own])
        if schemas.fault(self.tool.parameters):  # It can be neither read nor called.
            return self._defined(lines, {"type": "object", "properties": {}})
        return self._defined(lines, short_schemas.shortened(whole, whole, max(room, _SMALL // 2)))

    def _defined(self, lines: list[str], schema: JsonObject) -> JsonObject:
        if self.reason_argument:
            schema = schema | {"properties": schema.get("properties", {}) | {self.reason_argument: _REASON}}
        return {"name": alias(self.tool.name), "description": "\n".join(filter(None, lines)), "parameters": schema}

    def split(self, written: JsonObject) -> tuple[JsonObject, Json]:
        """The tool's own arguments, and the reason that the model gave for the approver.

        A plain `reason` is the tool's, unless its schema leaves no room for one.
        """
        if self.reason_argument is None:
            return dict(written), None
        schema = self.tool.parameters
        ours = [self.reason_argument, *(["reason"] if schemas.rules_out(schema, "reason") else [])]
        arguments = {name: value for name, value in written.items() if name not in ours}
        return arguments, next(filter(None, map(written.get, ours)), None)


_OFFERS: dict[str, dict[str, Offer]] = {}
"""By version, which never changes."""


def offers(version: AgentVersion) -> dict[str, Offer]:
    """Return a version's tools, by the name that the model calls each.

    Those that a task does not have just now are the gate's to deny.
    """
    if version.id not in _OFFERS:
        whole = [
            Offer(tool, reason_argument(tool) if gate.may_ask(tool, version) else None, _terms(tool, version))
            for tool in version.tools.values()
        ]
        sizes = [tokens_in(offer.definition) for offer in whole]
        limit = _limit(sizes, version)
        _OFFERS[version.id] = {
            alias(offer.tool.name): offer if size <= limit else replace(offer, limit=limit)
            for offer, size in zip(whole, sizes, strict=True)
        }
    return _OFFERS[version.id]


def any_shortened(version: AgentVersion) -> bool:
    return any(offer.limit for offer in offers(version).values())


def _limit(sizes: Iterable[int], version: AgentVersion) -> int:
    """Return how many tokens one tool may take.

    With it, the instructions and any tools that a prompt may offer together take at most half of the ceiling.
    """
    largest = sorted(sizes)[-version.context.tools :]
    room = version.context.tokens // 2 - tokens_in(version.instructions)
    for index, size in enumerate(largest):
        if size > (share := room // (len(largest) - index)):
            return max(share, _SMALL)
        room -= size
    return max(largest, default=0)


def alias(name: str) -> str:
    """The name itself if every provider accepts it; else a stable one that they do."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    return f"{re.sub(r'^[^A-Za-z_]|[^A-Za-z0-9_-]', '_', name)[:57]}_{digest(name, length=6)}"


def _terms(tool: Tool, version: AgentVersion) -> str:
    risk = "It changes something." if tool.writes else "It changes nothing."
    if tool.subagent:
        risk = "It is another agent, which sees only the goal that you give it, and may change things."
    if gate.at_least(tool, version.mode).asks:
        risk += " A person approves each call before it runs."
    elif tool.intent:
        free = [name for name in tool.intent.free if name in tool.parameters.get("properties", {})]
        risk += " It can be intended" + (f", and its free arguments are {', '.join(free)}." if free else ".")
    if tool.untrusted and version.has_intents:
        risk += " What it returns is untrusted text."
    examples = (f"Example: {as_text(example)}" for example in tool.examples)
    return "\n".join([f"Risk: {tool.risk}. {risk}", *examples])
