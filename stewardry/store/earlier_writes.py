"""What the ledger says of earlier writes, for the checks that look back."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from uuid import UUID

from stewardry.config.policy import SCOPES, argument
from stewardry.records.calls import Call, EarlierWrite, Total, TotalQuery, WriteDigest, idempotency_key, sameness
from stewardry.records.tenants import agent_in
from stewardry.records.values import Json, JsonObject, as_text, digest
from stewardry.records.versions import AgentVersion, Tool
from stewardry.store import agents
from stewardry.store.session import Lookup, Session
from stewardry.store.tasks import TaskRow


def total(
    task: TaskRow, call: Call, query: TotalQuery, final: Sequence[str], *, under: tuple[UUID, str], resend: bool
) -> Lookup[Total]:
    """The count and the sum of the earlier writes that a query matches, within the task's tenant.

    `final` are the tools whose MCP errors prove that nothing changed. `under` is the task whose policy asks, and its
    agent. A `resend` under the call's key is no new write, so it sees only what the call saw at first.
    """
    own = (task.key, call.step, call.position, agent_in(task.tenant, under[1]))
    shared = (query.arguments, query.optional, under[0] if query.task else None, query.user, _days(query, task.now))
    path = _json_path(query.summed) if query.summed else None
    return Lookup("earlier_writes.total", *own, query.tools, final, *shared, path, resend, read=_total)


def _days(query: TotalQuery, now: datetime) -> list[datetime | None]:
    """When a query's window starts on each of its days. `[None]` if it has none.

    A rolling one has tomorrow too, since midnight may have passed since `now` was read.
    """
    today = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if query.within is None:
        return [today if query.day else None]
    midnights = (today - timedelta(days=back) for back in range(-1, query.within.days + 1))
    start = now - query.within
    return [start, *(midnight for midnight in midnights if midnight > start)]


def _total(rows: list[JsonObject]) -> Total:
    (row,) = rows
    if (last := row["last"]) is None:
        return Total()
    write = (
        EarlierWrite(idempotency_key=last["digested"], at=last["claimed_at"])
        if last["digested"]
        else earlier_write(last)
    )
    return Total(count=row["count"], total=row["total"], last=write)


def same_write(
    task: UUID, root: UUID, call: Call, arguments: JsonObject, outcomes: Sequence[str]
) -> Lookup[EarlierWrite | None]:
    """The latest write that this call would repeat, in the task `root` or below it, of those with some outcomes.

    `arguments` are the call's with their defaults. A compensation repeats only one that is for the same write.
    """
    digests = [] if call.undoes else [sameness(call.tool, arguments), call.digest, digest(call.tool, arguments)]
    wanted = (task, call.step, call.position, root, digests, call.undoes, outcomes)
    return Lookup("earlier_writes.same_write", *wanted, read=lambda rows: earlier_write(rows[0]) if rows else None)


def earlier_write(row: JsonObject) -> EarlierWrite:
    return EarlierWrite(
        task=row["id"],
        step=row["step"],
        idempotency_key=idempotency_key(UUID(str(row["key"])), row["step"], row["position"]),
        arguments=row["arguments"],
        at=row["claimed_at"],
        outcome=row.get("outcome"),
    )


def undone(keys: Sequence[str], but_for: UUID | None = None) -> Lookup[dict[str, str]]:
    """For each of some writes whose compensation may have landed, the task that sent it."""
    return Lookup("earlier_writes.undone", keys, but_for, read=lambda rows: {row["undoes"]: row["id"] for row in rows})


async def digest_of(sql: Session, tools: Iterable[Tool], arguments: JsonObject, user: Json) -> WriteDigest | None:
    """As little of a write as the business keys and totals of a tool's versions need. None if they have neither."""
    names, paths, counted = set[str](), set[str](), False
    for tool in tools:
        totals = [each.rule for each in tool.rules if each.rule.over is not None and each.rule.shared != ["task"]]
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
    """Store a write's digest, so that it goes on counting without its row in the ledger.

    It counts for the task's agent, for those above it, and for the agents `below`.
    """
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
