"""Signed decisions.

The cockpit signs an answer by storing it here, under the random id that its signal carries. So there is no key to
share, leak or rotate, and a signature is good for one task, one payload and one run of its workflow.
"""

from uuid import UUID

from stewardry.protocol import VerifyRequest
from stewardry.signals import SIGNALS, Signal, fingerprint
from stewardry.store.database import Session


async def sign(sql: Session, task: UUID, delivery: str, name: str, signal: Signal) -> None:
    await sql.run("signatures.sign", task, delivery, name, signal)


async def verify(sql: Session, request: VerifyRequest) -> bool:
    if not await sql.value("signatures.demanded", request.task):
        return True
    payload = await sql.value("signatures.take", request.task, request.delivery, request.signal, request.run)
    return payload is not None and fingerprint(SIGNALS[request.signal](**payload)) == request.digest


async def on_items(sql: Session, task: UUID, ids: list[str]) -> list[Signal]:
    return [SIGNALS[row["signal"]](**row["payload"]) for row in await sql.rows("signatures.on_items", task, ids)]
