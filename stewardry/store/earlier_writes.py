"""What the ledger says of earlier writes, for the checks that look back."""

import json
from collections.abc import Iterable, Sequence
from uuid import UUID

from stewardry.config.policy import SCOPES, argument
from stewardry.records.calls import Call, EarlierWrite, Total, TotalQuery, WriteDigest, idempotency_key, sameness
from stewardry.records.values import Json, JsonObject, as_text, digest
from stewardry.records.versions import AgentVersion, Tool
from stewardry.store import agents
from stewardry.store.database import Session
from stewardry.store.tasks import TaskRow


async def lock(sql: Session, agent: str) -> None:
    """Make those who judge a write by the agent's other writes, and then claim it, take turns."""
    await sql.run("earlier_writes.lock", agent)


async def tally(
    sql: Session,
    task: TaskRow,
    call: Call,
    bucket: TotalQuery,
    final: Sequence[str],
    *,
    under: tuple[UUID, str],
    same: bool,
) -> Total:
    """`final` are the tools whose MCP errors prove that nothing changed. `under` is the task whose policy asks, and its
    agent.

    `same`: the call is being sent again under its key, which is no new write, so it sees only what it saw at first.
    """
    own = (task.key, call.step, call.position, under[1])
    day = task.now if bucket.day else None
    shared = (bucket.arguments, bucket.optional, under[0] if bucket.task else None, bucket.user, day)
    path = _json_path(bucket.summed) if bucket.summed else None
    row = await sql.row("earlier_writes.tally", *own, bucket.tools, final, *shared, path, same)
    if row is None or (last := row["last"]) is None:
        return Total()
    write = EarlierWrite(idempotency_key=last["digested"], at=last["claimed_at"]) if last["digested"] else _write(last)
    return Total(count=row["count"], total=row["total"], last=write)


async def same_write(
    sql: Session, task: UUID, root: UUID, call: Call, arguments: JsonObject, outcomes: Sequence[str]
) -> EarlierWrite | None:
    """The latest write that this call would repeat, in the task `root` or below it, of those with some outcomes.

    `arguments` are the call's with their defaults. A compensation repeats only one that is for the same write.
    """
    digests = [] if call.undoes else [sameness(call.tool, arguments), call.digest, digest(call.tool, arguments)]
    row = await sql.row(
        "earlier_writes.same_write", task, call.step, call.position, root, digests, call.undoes, outcomes
    )
    return _write(dict(row)) if row else None


def _write(row: JsonObject) -> EarlierWrite:
    return EarlierWrite(
        task=row["id"],
        step=row["step"],
        idempotency_key=idempotency_key(UUID(str(row["key"])), row["step"], row["position"]),
        arguments=row["arguments"],
        at=row["claimed_at"],
        outcome=row.get("outcome"),
    )


async def undone(sql: Session, keys: Sequence[str], but_for: UUID | None = None) -> dict[str, str]:
    """For each of some writes whose compensation may have landed, the task that sent it."""
    return {row["undoes"]: row["id"] for row in await sql.rows("earlier_writes.undone", keys, but_for)}


async def digest_of(sql: Session, tools: Iterable[Tool], arguments: JsonObject, user: Json) -> WriteDigest | None:
    """As little of a write as the business keys and totals of a tool's versions need. None if they have neither."""
    names, paths, counted = set[str](), set[str](), False
    for tool in tools:
        totals = [each.rule for each in tool.rules if each.rule.over is not None and set(each.rule.per) - {"task"}]
        counted = counted or bool(tool.once_per or totals)
        names |= {*tool.once_per, *(name for rule in totals for name in rule.per)}
        paths |= {_json_path(argument(rule.sum).split(".")) for rule in totals if rule.sum}
    if not counted:
        return None
    keys = [argument(name) for name in sorted(names.difference(SCOPES))]
    whose = as_text(user) if "user" in names and user is not None else None
    row = await sql.row("earlier_writes.digest", arguments, keys, sorted(paths), whose)
    return WriteDigest(**dict(row or {}))


async def keep_digest(
    sql: Session, task: UUID, tool: str, write: EarlierWrite, kept: WriteDigest, below: Sequence[str] = ()
) -> None:
    """It counts for the task's agent, for those above it, and for the agents `below`."""
    digests = (kept.keys, kept.amounts, kept.user)
    await sql.run("earlier_writes.keep_digest", task, write.idempotency_key, tool, *digests, write.at, below)


async def keep_digests(sql: Session, tasks: Sequence[UUID]) -> None:
    """Have the writes of some tasks go on counting once the tasks are deleted."""
    versions: dict[str, AgentVersion] = {}
    for row in await sql.rows("earlier_writes.to_digest", tasks):
        versions |= {name: await agents.version(sql, name) for name in row["versions"] if name not in versions}
        tools = [tool for name in row["versions"] if (tool := versions[name].tools.get(row["tool"]))]
        if row["outcome"] == "reported" and all(tool.errors == "final" for tool in tools):
            continue
        if kept := await digest_of(sql, tools, row["arguments"], row["user"]):
            key = idempotency_key(row["task"], row["step"], row["position"])
            await keep_digest(
                sql, row["task"], row["tool"], EarlierWrite(idempotency_key=key, at=row["claimed_at"]), kept
            )


def _json_path(names: Sequence[str]) -> str:
    return "lax $" + "".join(f".{json.dumps(name)}" for name in names) + "[*]"
