"""A task as one attempt of an activity sees it."""

from dataclasses import dataclass
from uuid import UUID

from stewardry.calls import Call, Verdict, idempotency_key
from stewardry.store import agents, calls, ledger
from stewardry.store.database import Database
from stewardry.store.tasks import TaskRow
from stewardry.tools import ToolContext
from stewardry.versions import AgentVersion
from stewardry_activities.agents import Served
from stewardry_activities.retries import try_again
from stewardry_activities.runtime import Runtime
from stewardry_activities.tools.bound import BoundTool
from stewardry_policies import gate


@dataclass(frozen=True)
class Scope:
    runtime: Runtime
    task: TaskRow
    version: AgentVersion
    """The one that the task has pinned."""
    today: Served

    @classmethod
    async def of(cls, runtime: Runtime, task: TaskRow) -> "Scope":
        assert task.version is not None, "a task pins its version before its first step"
        return cls(runtime, task, await runtime.pinned(task.version), await runtime.today(task.agent))

    @property
    def key(self) -> UUID:
        return self.task.key

    @property
    def database(self) -> Database:
        return self.runtime.database

    def tool(self, name: str) -> BoundTool | None:
        """The tool on the task's own terms. None if it is gone, or if a read has become a write since."""
        pinned, current = self.version.tools.get(name), self.today.version.tools.get(name)
        if pinned is None or current is None or (current.writes and not pinned.writes):
            return None
        return self.today.bind(pinned)

    async def verdict(self, call: Call) -> Verdict:
        """As things stand now: the stricter of what the task's own policy says and what today's says."""
        today, pinned = self.today.version, self.version.tools[call.tool]
        current = today.tools.get(call.tool, pinned) if call.writes else pinned
        capped = pinned.max_calls or current.max_calls
        made = await self.database.read(calls.made_before, self.key, call) if capped else 0
        reported_in = await self.database.read(ledger.reported_in, self.key, call) if call.writes else None
        return gate.strictest(
            gate.judge(gate.Proposal(tool=current, mode=today.mode, reported_in=reported_in, made_before=made)),
            gate.judge(gate.Proposal(tool=pinned, mode=self.version.mode, made_before=made)),
        )

    async def leave_to_newer_worker(self, tool: str) -> None:
        """End this attempt if the tool is missing only because this worker is older, or has not yet listed it."""
        if self.today.version.partial:
            raise try_again(self.today.down[0])
        latest = await self.database.read(agents.latest_version, self.task.agent)
        if tool not in self.today.version.tools and latest and tool in (await self.runtime.pinned(latest)).tools:
            raise try_again(f"no running worker has the tool {tool}")

    def context(self, call: Call, approvers: tuple[str, ...] = ()) -> ToolContext:
        return ToolContext(
            idempotency_key=idempotency_key(self.key, call.step, call.position),
            task_id=self.task.id,
            agent=self.task.agent,
            user=self.task.user or {},
            approvers=approvers,
        )
