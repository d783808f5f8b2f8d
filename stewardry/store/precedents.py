"""What the ledger says of earlier writes, for the rules that look across tasks."""

import json
from collections.abc import Sequence
from uuid import UUID

from stewardry.calls import Bucket, Call, EarlierWrite, Tally, idempotency_key
from stewardry.store.database import Session
from stewardry.store.tasks import TaskRow


async def lock(sql: Session, agent: str) -> None:
    """Make those who judge a write by the agent's other writes, and then claim it, take turns."""
    await sql.run("precedents.lock", agent)


async def tally(
    sql: Session,
    task: TaskRow,
    call: Call,
    bucket: Bucket,
    final: Sequence[str],
    *,
    under: tuple[UUID, str],
    same: bool,
) -> Tally:
    """`final` are the tools whose MCP errors prove that nothing changed. `under` is the task whose policy asks, and its
    agent.

    `same`: the call is being sent again under its key, which is no new write, so it sees only what it saw at first.
    """
    own = (task.key, call.step, call.position, under[1])
    day = task.now if bucket.day else None
    shared = (bucket.arguments, bucket.optional, under[0] if bucket.task else None, bucket.user, day)
    path = "lax $" + "".join(f".{json.dumps(name)}" for name in bucket.summed) + "[*]" if bucket.summed else None
    row = await sql.row("precedents.tally", *own, bucket.tools, final, *shared, path, same)
    if row is None or (last := row["last"]) is None:
        return Tally()
    key = idempotency_key(UUID(last["key"]), last["step"], last["position"])
    write = EarlierWrite(task=last["id"], idempotency_key=key, arguments=last["arguments"], at=last["claimed_at"])
    return Tally(count=row["count"], total=row["total"], last=write)


async def undone(sql: Session, keys: Sequence[str], but_for: UUID | None = None) -> dict[str, str]:
    """For each of some writes whose compensation may have landed, the task that sent it."""
    return {row["undoes"]: row["id"] for row in await sql.rows("precedents.undone", keys, but_for)}
