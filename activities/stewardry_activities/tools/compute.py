"""The source of the `compute` tool: model-written Python, run by Monty.

Monty is an interpreter of its own, in a process of its own. It reaches files, the network and the environment only
through what its host hands it, and it is handed nothing.
"""

import asyncio
import re

from pydantic_monty import AsyncMonty, CollectString, MontyError, MontyRuntimeError, MontySyntaxError, ResourceLimits

from stewardry.config.policy import ToolPolicy
from stewardry.records import schemas
from stewardry.records.values import Json, JsonObject
from stewardry.tools import ToolError
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.tools.source import Invocation
from stewardry_policies.tool_policy import ToolSpec

MAX_MEMORY = 64_000_000
MAX_PRINTED = 100_000
_AT_ONCE = 4

_COMPUTE = ToolSpec(
    name="compute",
    model_written=True,
    description=(
        "Run a short Python program, for arithmetic, dates, or reshaping data. The answer is the value of its last "
        "expression, and whatever it prints. It has no files and no network, and only part of the standard library, "
        "such as math, datetime, json and re."
    ),
    parameters={
        "type": "object",
        "properties": {"code": {"type": "string", "description": "The program."}},
        "required": ["code"],
        "additionalProperties": False,
    },
    declared=ToolPolicy(risk="read"),
)


class ComputeSource:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def list_tools(self) -> list[ToolSpec]:
        return [_COMPUTE]

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        return schemas.final_arguments(tool.parameters, arguments)

    async def start(self) -> None:
        """Each call has an interpreter of its own, so that no task sees what another left."""

    async def connect(self, tool: str, credentials: CallCredentials, *, writing: bool) -> None:
        """There is nothing to connect to."""

    async def call(self, invocation: Invocation) -> Json:
        # The program is stopped before the call's own deadline, so that the model is told and nothing is retried.
        seconds = invocation.timeout / 2
        limits = ResourceLimits(max_feed_duration_secs=seconds, max_total_sleep_secs=0, max_memory=MAX_MEMORY)
        code = re.sub(r"\A\s*```\w*\n(.*)```\s*\Z", r"\1", invocation.arguments["code"], flags=re.DOTALL)
        printed = CollectString(MAX_PRINTED)
        try:
            async with self._slots, AsyncMonty(max_processes=1) as pool, pool.checkout(limits=limits) as session:
                value = await session.feed_run(code, print_callback=printed)
        except MontyError as error:
            said = error.display() if isinstance(error, MontyRuntimeError | MontySyntaxError) else str(error)
            said += f"\nPrinted before that: {printed.output}" if printed.output else ""
            raise ToolError(said, code="program_failed", suggestion="Correct the program.") from None
        return {"value": value, "printed": printed.output}

    async def close(self) -> None:
        """Nothing outlives a call."""
