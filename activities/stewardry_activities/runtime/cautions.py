"""What `check` notes about a valid agent: things that are allowed, but may not be meant."""

from collections.abc import Iterator
from dataclasses import replace

from stewardry.config.agent import Context
from stewardry.records import schemas
from stewardry_activities.models import prices
from stewardry_activities.prompt.offers import Offer, offers
from stewardry_activities.prompt.window import tokens_in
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
    if (tokens := prices.estimate_tokens(deployed.version.instructions)) > _LONG_INSTRUCTIONS:
        yield (
            f"the instructions have about {tokens:,} tokens, which every step pays for. Past {_LONG_INSTRUCTIONS}, "
            "consider moving rules into policy and reference text into memory."
        )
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
    faults = [(name, fault) for name, tool in tools.items() if (fault := schemas.fault(tool.parameters))]
    for fault, names in by_reason(faults, "their schemas have further faults"):
        yield f"{some_of(names)} cannot be called, since {fault}"


def _shortened(shortened: list[Offer]) -> Iterator[str]:
    sizes = {offer.tool.name: tokens_in(replace(offer, limit=None).definition) for offer in shortened}
    if largest := [f"{name} ({sizes[name]:,})" for name in sorted(sizes, key=lambda name: -sizes[name])]:
        yield (
            f"to fit context.tokens, the model is shown {some_of(largest)} shortened to {shortened[0].limit:,} tokens. "
            "It can read the rest with describe_tool, and calls are checked against the whole schema."
        )
