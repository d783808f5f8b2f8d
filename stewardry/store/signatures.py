"""Signed decisions.

The cockpit signs an answer by storing it here, under the random id that its signal carries. So there is no key to
share, leak or rotate, and a signature is good for one task, one payload and one run of its workflow.
"""

from datetime import datetime
from uuid import UUID

from stewardry.records.calls import Call
from stewardry.records.signals import SIGNALS, Resume, Signal, fingerprint
from stewardry.store.session import Session
from stewardry.temporal.protocol import VerifyRequest


async def sign(sql: Session, task: UUID, delivery: str, name: str, signal: Signal) -> None:
    await sql.run("signatures.sign", task, delivery, name, signal)


async def demanded(sql: Session, task: UUID) -> bool:
    """Whether answers to this task count only if they are signed."""
    return bool(await sql.value("signatures.demanded", task))


async def verify(sql: Session, request: VerifyRequest) -> bool:
    """Whether an answer may count: its task demands no signature, or a stored one matches it.

    A signature that is found is bound to this run of the workflow, and no other run can use it.
    """
    if not await demanded(sql, request.task):
        return True
    payload = await sql.value("signatures.take", request.task, request.delivery, request.signal, request.run)
    return payload is not None and fingerprint(SIGNALS[request.signal](**payload)) == request.digest


async def on_items(sql: Session, task: UUID, ids: list[str]) -> list[Signal]:
    return [SIGNALS[row["signal"]](**row["payload"]) for row in await sql.rows("signatures.on_items", task, ids)]


async def resumes_since(sql: Session, task: UUID, moment: datetime) -> list[Resume]:
    return [Resume(**row["payload"]) for row in await sql.rows("signatures.resumes_since", task, moment)]


async def calls(sql: Session, task: UUID, steps: list[int]) -> list[Call]:
    """The calls that a batch can be about: those of its steps, and any that has no result."""
    rows = await sql.rows("signatures.calls", task, steps)
    return [Call(**row["body"] | {"result": row["result"], "accepted": row["accepted"]}) for row in rows]
