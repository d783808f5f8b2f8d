"""Gathering what the gate needs to know of whether an intent spares a tainted task's call."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from stewardry.records.argument_defaults import with_defaults
from stewardry.records.calls import Call
from stewardry.records.versions import Tool
from stewardry.store import knowledge, sources
from stewardry.store.session import Lookups
from stewardry_activities.gate.given_text import GivenText
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies.gate import origins
from stewardry_policies.gate.inputs import GateInputs
from stewardry_policies.gate.untrusted_text import INTEND, free_arguments

_NEVER_PUT_TO_ANYONE = ("deny", "no_plan", "skipped", "precheck", "too_much")
"""A call that ends so uses no intent up. One that people refused does, or the model could make it in other words."""


class IntentLookups:
    """Asks for it. `tools` is the call's tool as each policy has it."""

    def __init__(self, lookups: Lookups, ctx: TaskContext, call: Call, tools: Sequence[Tool]) -> None:
        self._intents = lookups.add(sources.intents(ctx.key, call, INTEND, _NEVER_PUT_TO_ANYONE))
        self._private = lookups.add(knowledge.private_read(ctx.root, ctx.key, call.step))
        self._addresses = origins.addresses_in([free_arguments(t, with_defaults(t, call.arguments)) for t in tools])
        self._given = GivenText(ctx, call.step, lookups, clean_only=True) if self._addresses else None

    @classmethod
    def if_needed(cls, lookups: Lookups, ctx: TaskContext, call: Call, tools: Sequence[Tool]) -> "IntentLookups | None":
        needed = ctx.taint_before(call.step) and any(tool.acts and tool.intent for tool in tools)
        return cls(lookups, ctx, call, tools) if needed else None

    async def added_to(self, inputs: GateInputs) -> GateInputs:
        """The inputs with what has been looked up."""
        if self._given:
            inputs = replace(
                inputs, sourced=await asyncio.to_thread(origins.sourced, self._addresses, self._given.sources)
            )
        return replace(inputs, intents=self._intents.value, private=self._private.value)
