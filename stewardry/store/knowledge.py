"""What the runtime knows of a task, whatever its model says: facts, taint, the phase, and what placeholders mean."""

from collections.abc import Collection, Mapping, Sequence
from uuid import UUID

from pydantic_core import to_json

from stewardry.records.calls import SHOWN_IN_EVENT
from stewardry.records.events import Lifted, Tainted
from stewardry.records.values import JsonObject, as_text, cut
from stewardry.store import events
from stewardry.store.session import Lookup, Session


def facts(task: UUID) -> Lookup[JsonObject]:
    """The task's facts by name, and those that have keys by key under their name."""
    return Lookup("knowledge.facts", task, read=_facts)


def _facts(rows: list[JsonObject]) -> JsonObject:
    keyed: JsonObject = {}
    for row in rows:
        if row["keyed"]:
            keyed.setdefault(row["name"], {})[row["key"]] = row["value"]
    return keyed | {row["name"]: row["value"] for row in rows if not row["keyed"]}


async def lift(sql: Session, task: UUID, lifted: Sequence[Lifted]) -> None:
    """Store facts, with an event for each. One that has an error and no value is forgotten."""
    for fact in lifted:
        forgotten = fact.error and fact.value is None
        if forgotten and fact.key is None:  # Any of its keys may be the one that is now stale.
            await sql.run("knowledge.forget", task, fact.name, fact.step, fact.position)
        else:
            value = None if forgotten else to_json(fact.value).decode()
            await sql.run("knowledge.lift", task, fact.name, fact.key, value, fact.step, fact.position)
    await events.append(sql, task, [_shortened(fact) for fact in lifted])


def _shortened(fact: Lifted) -> Lifted:
    text = as_text(fact.value)
    return fact if len(text) <= SHOWN_IN_EVENT else fact.model_copy(update={"value": cut(text, SHOWN_IN_EVENT)})


async def inherit(sql: Session, task: UUID, other: UUID) -> None:
    """Start a task with another's facts."""
    await sql.run("knowledge.inherit", task, other)


async def taint(sql: Session, task: UUID, source: str, step: int) -> None:
    """Mark a task as having read untrusted text from `source`.

    What is planned after `step` has been planned with the untrusted text in view.
    """
    if await sql.value("knowledge.taint", task, f"{source} in step {step}" if step else source, step):
        await events.append(sql, task, [Tainted(step=step, tool=source)])


async def note_private(sql: Session, root: UUID, task: UUID, tool: str, step: int) -> None:
    await sql.run("knowledge.note_private", root, task, step, tool)


def private_read(root: UUID, task: UUID, before: int) -> Lookup[str | None]:
    """A `private` tool whose result a task has had before a step, or any other task under the same root has."""
    return Lookup("knowledge.private_read", root, task, before, read=lambda rows: rows[0]["tool"] if rows else None)


async def set_phase(sql: Session, task: UUID, phase: str | None) -> None:
    await sql.run("knowledge.set_phase", task, phase)


async def save_placeholders(sql: Session, task: UUID, meanings: Mapping[str, str]) -> None:
    if meanings:
        await sql.run("knowledge.save_placeholders", task, list(meanings), list(meanings.values()))


async def placeholders(sql: Session, task: UUID, names: Collection[str]) -> dict[str, str]:
    return {row["placeholder"]: row["value"] for row in await sql.rows("knowledge.placeholders", task, list(names))}
