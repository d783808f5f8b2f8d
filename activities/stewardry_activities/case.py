"""A task as one attempt of an activity sees it."""

from dataclasses import dataclass
from uuid import UUID

from stewardry.calls import Call, idempotency_key
from stewardry.store.database import Database
from stewardry.store.tasks import Facts
from stewardry.tools import ToolContext
from stewardry.versions import AgentVersion
from stewardry_activities.agents import Served
from stewardry_activities.runtime import Runtime
from stewardry_activities.tools.bound import BoundTool


@dataclass(frozen=True)
class Case:
    runtime: Runtime
    task: Facts
    version: AgentVersion
    """The one that the task has pinned."""
    today: Served

    @classmethod
    async def of(cls, runtime: Runtime, task: Facts) -> "Case":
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

    def context(self, call: Call, approvers: tuple[str, ...] = ()) -> ToolContext:
        return ToolContext(
            idempotency_key=idempotency_key(self.key, call.step, call.position),
            task_id=self.task.id,
            agent=self.task.agent,
            user=self.task.user or {},
            approvers=approvers,
        )
