"""What `check` notes about a valid agent: things that are allowed, but may not be meant."""

from collections.abc import Iterator
from dataclasses import replace

from stewardry.config.agent import Context
from stewardry.config.models import Model
from stewardry.records import schemas
from stewardry.records.versions import ToolRule
from stewardry_activities.models import quirks
from stewardry_activities.models.tokens import estimate_tokens, tokens_in
from stewardry_activities.prompt.offers import Offer, offers
from stewardry_activities.runtime.agents import DeployedAgent
from stewardry_activities.tools.openapi import notes
from stewardry_activities.tools.openapi.source import OpenApiSource
from stewardry_policies.lint import descriptions, errors
from stewardry_policies.lint.summaries import by_reason, some_of

_LONG_INSTRUCTIONS = 800
_BUILT_IN = 1000
"""About how many tokens the built-in tools take once a task is long."""


def cautions(deployed: DeployedAgent) -> Iterator[str]:
    tools = deployed.version.tools
    yield from notes.left_out(deployed.left_out)
    unread = [
        (name, reason)
        for name, (source, tool) in deployed.places.items()
        if isinstance(source, OpenApiSource)
        for reason in source.unread.get(tool.name, [])
    ]
    yield from notes.unread(unread)
    yield from errors.cautions(deployed.policy, deployed.version.mode, deployed.listed, tools)
    yield from descriptions.cautions(tools)
    yield from _on_gateway(deployed) if deployed.version.gateway else _on_prompts(deployed)
    faults = [(name, fault) for name, tool in tools.items() if (fault := schemas.fault(tool.parameters))]
    for fault, names in by_reason(faults, "their schemas have further faults"):
        yield f"{some_of(names)} cannot be called, since {fault}"


def _on_gateway(deployed: DeployedAgent) -> Iterator[str]:
    tools = deployed.version.tools.values()
    if not tools and not deployed.listed_per_task:
        yield "this gateway serves no tool. Add a source under tools, and give each tool a risk."
    per_task = [tool.name for tool in tools if tool.max_calls or any(map(_is_per_task, tool.rules))]
    if per_task:
        yield f"the limits per task on {some_of(per_task)} start afresh whenever a caller likes. Use per: user."
    if unbindable := [tool.name for tool in tools if any("input." in source for source in tool.bind.values())]:
        yield f"{some_of(unbindable)} cannot be called, since a session has no input for bind to read."


def _is_per_task(applied: ToolRule) -> bool:
    return applied.rule.over is not None and "task" in applied.rule.shared


def _on_prompts(deployed: DeployedAgent) -> Iterator[str]:
    tools = deployed.version.tools
    if (tokens := estimate_tokens(deployed.version.instructions)) > _LONG_INSTRUCTIONS:
        yield (
            f"the instructions have about {tokens:,} tokens, which every step pays for. Past {_LONG_INSTRUCTIONS}, "
            "consider moving rules into policy and reference text into memory."
        )
    for model in deployed.version.chain():
        yield from _on_model(model)
    shown = offers(deployed.version).values()
    yield from _shortened([offer for offer in shown if offer.limit])
    listed = sorted(tokens_in(offer.definition) for offer in shown)
    if (
        least := tokens + _BUILT_IN + sum(listed[: deployed.version.context.tools])
    ) > deployed.version.context.tokens * 0.8:
        yield f"the instructions and tools take about {least:,} tokens, which leaves little of context.tokens."
    embeddings = deployed.version.memory and deployed.version.memory.embeddings
    if embeddings and "/" in (embeddings.name or "") and embeddings.base_url is None:
        yield f"memories are sent to OpenAI's endpoint for {embeddings.name}. To run it here, write local: NAME."
    if len(tools) > min(Context().tools, most := deployed.version.context.tools):
        offered = f"Of more than {most}, only those that fit the goal are offered. " if len(tools) > most else ""
        yield f"there are {len(tools):,} tools. {offered}Models choose better among few; try phases or sub-agents."


def _on_model(model: Model) -> Iterator[str]:
    if "no_reasoning_with_tools" in quirks.by_name(model, model.api) and (model.base_url or model.parameters):
        yield f"{model.name} cannot both reason and call tools through chat completions; set model.api: responses."
    if model.api != "anthropic":
        if model.name.startswith("claude-"):
            yield f"{model.name} is asked through OpenAI's API, as at a gateway. Otherwise set model.api: anthropic."
        return
    if sampling := [name for name in ("temperature", "top_p", "top_k") if model.parameters.get(name) is not None]:
        yield f"Anthropic's current API refuses {sampling[0]}; remove it from the parameters of {model.name}."
    if (model.parameters.get("thinking") or {}).get("budget_tokens", 0) >= model.max_output_tokens:
        yield f"Anthropic refuses a thinking budget that is not below max_output_tokens; raise that for {model.name}."


def _shortened(shortened: list[Offer]) -> Iterator[str]:
    sizes = {offer.tool.name: tokens_in(replace(offer, limit=None).definition) for offer in shortened}
    if largest := [f"{name} ({sizes[name]:,})" for name in sorted(sizes, key=lambda name: -sizes[name])]:
        yield (
            f"to fit context.tokens, the model is shown {some_of(largest)} shortened to {shortened[0].limit:,} tokens. "
            "It can read the rest with describe_tool, and calls are checked against the whole schema."
        )
