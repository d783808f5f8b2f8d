"""What the ledger says of earlier writes, for the rules that look across tasks."""

from collections.abc import Sequence
from uuid import UUID

from stewardry.calls import Bucket, Call, EarlierWrite, idempotency_key
from stewardry.store.database import Session
from stewardry.store.tasks import TaskRow


async def lock(sql: Session, agent: str) -> None:
    """Make those who judge a write by the agent's other writes, and then claim it, take turns."""
    await sql.run("precedents.lock", agent)


async def matching(sql: Session, task: TaskRow, call: Call, bucket: Bucket, final: Sequence[str]) -> list[EarlierWrite]:
    """Oldest first. `final` are the tools whose MCP errors prove that nothing changed."""
    own = (task.key, call.step, call.position, task.agent)
    rows = await sql.rows(
        "precedents.matching", *own, bucket.tools, final, bucket.arguments, bucket.task, bucket.user, bucket.day
    )
    return [
        EarlierWrite(
            task=row["id"],
            idempotency_key=idempotency_key(row["key"], row["step"], row["position"]),
            arguments=row["arguments"],
            at=row["claimed_at"],
            outcome=row["outcome"],
        )
        for row in sorted(rows, key=lambda row: row["claimed_at"])
    ]


async def undone(sql: Session, keys: Sequence[str], but_for: UUID | None = None) -> dict[str, str]:
    """For each of some writes whose compensation may have landed, the task that sent it."""
    return {row["undoes"]: row["id"] for row in await sql.rows("precedents.undone", keys, but_for)}
