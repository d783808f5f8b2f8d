"""The two ways in which a call to a Python tool runs: watched in the worker, or in a process of its own."""

import math
from dataclasses import dataclass
from functools import partial

from stewardry.records.calls import Settlement
from stewardry.records.values import JsonObject
from stewardry.tools import ToolContext
from stewardry_activities.tools.python.blocking import BlockingMonitor, Watched
from stewardry_activities.tools.python.credentials import value_for_tool
from stewardry_activities.tools.python.process import Request, ToolProcess
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import Lost


@dataclass(frozen=True, kw_only=True)
class WatchedRunner(ToolRunner):
    monitor: BlockingMonitor
    watched: Watched

    async def _send(self, arguments: JsonObject, context: ToolContext, send_by: float, resend: bool) -> Settlement:
        with self.monitor.watching(self.watched):
            return await self.monitor.timed(self.watched, super()._send(arguments, context, send_by, resend))


@dataclass(frozen=True, kw_only=True)
class IsolatedRunner(ToolRunner):
    process: ToolProcess

    async def _send(self, arguments: JsonObject, context: ToolContext, send_by: float, resend: bool) -> Settlement:
        request = Request.model_construct(
            tool=self.tool,
            name=self.listed.name,
            arguments=arguments,
            context=context,
            send_by=send_by if math.isfinite(send_by) else None,  # The monotonic clock is the same in all processes.
            resend=resend,
        )
        try:
            return await self.process.call(request, partial(value_for_tool, self.credentials))
        except Lost as error:
            return self.failed(Lost(str(error), passing=False), resend=resend)
