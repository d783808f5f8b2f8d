"""The agent as the model is shown it: its instructions and its tools."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from stewardry.records.values import Json, JsonObject, as_text, digest
from stewardry.records.versions import AgentVersion, Tool
from stewardry_activities.builtin_tools.catalogue import builtin_tools
from stewardry_activities.builtin_tools.tool import PromptShape
from stewardry_activities.plan import suspended_calls
from stewardry_activities.prompt import tool_search
from stewardry_activities.prompt.window import tokens_in
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools import schemas
from stewardry_policies import gate

_REASON = {"type": "string", "description": "Why this call is right, for the person who must approve it."}
_FEWEST = 5
"""Tools that are offered even if they pass the instructions' share of the prompt."""


@dataclass(frozen=True)
class Offer:
    tool: Tool
    reason_argument: str | None
    """An argument that is added for the approver, and taken out again before the call."""
    description: str

    @cached_property
    def parameters(self) -> JsonObject:
        schema: JsonObject = {"type": "object", "properties": {}}
        schema |= schemas.without(self.tool.parameters, self.tool.hidden)
        if self.reason_argument:
            schema["properties"] = schema["properties"] | {self.reason_argument: _REASON}
        return schema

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
        offered = (
            Offer(tool, _reason_argument(tool, version), _description(tool, version)) for tool in version.tools.values()
        )
        _OFFERS[version.id] = {alias(offer.tool.name): offer for offer in offered}
    return _OFFERS[version.id]


def alias(name: str) -> str:
    """The name itself if every provider accepts it; else a stable one that they do."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    return f"{re.sub(r'^[^A-Za-z_]|[^A-Za-z0-9_-]', '_', name)[:57]}_{digest(name, length=6)}"


def _reason_argument(tool: Tool, version: AgentVersion) -> str | None:
    if not gate.may_ask(tool, version):
        return None
    own = tool.parameters.get("properties", {})
    name = "reason_for_approver"
    while name in own:
        name += "_"
    return name


def definitions(ctx: TaskContext, shape: PromptShape, found: Sequence[str]) -> list[JsonObject]:
    """Return the definitions of the tools that a prompt offers. `found` are those that the model has searched for."""
    version = ctx.version
    available = [tool for tool in ctx.available if suspended_calls.usable(tool) or not shape.waiting]
    shape = replace(shape, many_tools=len(available) > version.context.tools)
    chosen = _chosen(ctx, available, found) if shape.many_tools else available
    described = [_definition(tool, version) for tool in chosen]
    builtins = ((tool, tool.describe(ctx, shape)) for tool in builtin_tools(ctx).values())
    return described + [_described(tool.name, text, tool.parameters) for tool, text in builtins if text]


def _chosen(ctx: TaskContext, available: list[Tool], found: Sequence[str]) -> list[Tool]:
    """Choose which of many tools to offer: those found or granted, and then those that fit the goal.

    The goal never changes, so the start of the prompt changes only with a search.
    """
    context, by_name = ctx.version.context, {tool.name: tool for tool in available}
    wanted = [name for name in [*reversed(found), *ctx.task.grants] if name in by_name]
    fitting = [tool.name for tool, _ in tool_search.ranked(available, ctx.task.goal)]
    room = context.share("instructions") - tokens_in(ctx.version.instructions)
    chosen: set[str] = set()
    for name in list(dict.fromkeys([*wanted, *fitting]))[: context.tools]:
        room -= tokens_in(_definition(by_name[name], ctx.version))
        if room >= 0 or len(chosen) < _FEWEST:
            chosen.add(name)
    return [tool for tool in available if tool.name in chosen]


def _definition(tool: Tool, version: AgentVersion) -> JsonObject:
    offer = offers(version)[name := alias(tool.name)]
    return _described(name, offer.description, offer.parameters)


def _described(name: str, description: str, parameters: JsonObject) -> JsonObject:
    return {"name": name, "description": description, "parameters": parameters}


def _description(tool: Tool, version: AgentVersion) -> str:
    risk = "It changes something." if tool.writes else "It changes nothing."
    if tool.subagent:
        risk = "It is another agent, which sees only the goal that you give it, and may change things."
    if gate.at_least(tool, version.mode).asks:
        risk += " A person approves each call before it runs."
    examples = (f"Example: {as_text(example)}" for example in tool.examples)
    return "\n".join(filter(None, [tool.description, f"Risk: {tool.risk}. {risk}", *examples]))


def instructions(ctx: TaskContext) -> str:
    version = ctx.version
    parts = [version.instructions]
    if preferences := version.policy.preferences:
        parts.append("\n- ".join(["Keep to these preferences where you can:", *preferences]))
    if ctx.masking.kinds:
        parts.append(
            "Personal data is shown to you as placeholders in square brackets. Copy one exactly, brackets and all, "
            "wherever you need its value: tools and the user then get the real thing."
        )
    if version.partial:
        parts.append("Some of your tools are missing, as their server is down. If you need one, escalate.")
    if version.output is not None:
        parts.append(f"Your final answer must be only JSON that fits this JSON Schema: {as_text(version.output)}")
    return "\n\n".join(parts)
