"""The fairness keys by which Temporal shares a task queue out between agents, and between tenants."""

from temporalio.common import Priority

from stewardry.records.tasks import TaskInput
from stewardry.records.tenants import agent_in
from stewardry.records.values import digest

_LONGEST = 64
"""Bytes."""


def key(agent: str, tenant: str | None) -> str | None:
    """The agent's name, or `TENANT/AGENT`. Where that is too long, it is a digest, so that no two tenants share one."""
    name = agent_in(tenant, agent)
    if tenant and len(name.encode()) > _LONGEST:
        return digest(name)
    return name.encode()[:_LONGEST].decode(errors="ignore") or None


def of_workflow(task_input: TaskInput, priority: int | None = None) -> Priority:
    """The priority of a task's own workflow, which its sub-tasks inherit."""
    return Priority(priority, key(task_input.agent, task_input.tenant) if task_input.tenant else None)
