"""Storing a call's result: shaped as the agent file says, and with all that the runtime learns from it."""

from contextlib import suppress
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from stewardry.config.policy import Lift
from stewardry.errors import InvalidInput
from stewardry.records.calls import Call, Result
from stewardry.records.defaults import with_defaults
from stewardry.records.values import Json, picked
from stewardry.records.versions import Tool
from stewardry.store import calls, knowledge, tasks
from stewardry.store.database import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import invalid_arguments
from stewardry_policies import facts

_TIME = TypeAdapter(datetime)


async def keep(ctx: TaskContext, call: Call, result: Result, attempt: int, latency_ms: int) -> None:
    teaches = ctx.untrusted(call.tool) or result.untrusted or _lifts(ctx, call.tool)
    await ctx.database.change(not teaches, store, ctx, call, result, attempt, latency_ms)


async def store(sql: Session, ctx: TaskContext, call: Call, result: Result, attempt: int, latency_ms: int) -> None:
    """One transaction, so that the model can never have read a result whose taint is not on record."""
    tool = None if result.status == "not_run" else ctx.version.tools.get(call.tool)
    shown = shaped(tool, result) if tool and not result.cached else result
    if not await calls.finish(sql, ctx.key, call, shown, attempt=attempt, latency_ms=latency_ms) or tool is None:
        return
    if ctx.untrusted(call.tool) or result.untrusted:
        await knowledge.taint(sql, ctx.key, call.tool, call.step)
    if result.status == "ok" and not result.cached and (lifts := _lifts(ctx, call.tool)):
        filled = call.model_copy(update={"arguments": with_defaults(tool, call.arguments)})
        await knowledge.lift(sql, ctx.key, list(facts.lift(lifts, filled, result.data, ctx.user)))


def _lifts(ctx: TaskContext, name: str) -> dict[str, Lift]:
    """A fact belongs to the topmost policy that lifts it, so a sub-agent cannot change what its parent's rules read."""
    lifts: dict[str, Lift] = {}
    taken: set[str] = set()
    for level in (level for level in ctx.levels if level.binds):
        versions = [version for version in (level.today, level.version) if version]
        for tool in (version.tools[name] for version in versions if name in version.tools):
            lifts |= {fact: lift for fact, lift in tool.facts.items() if fact not in taken}
        if level.above:
            taken |= {fact for version in versions for tool in version.tools.values() for fact in tool.facts}
    return lifts


async def run_inner(
    sql: Session, ctx: TaskContext, inner: BuiltinTool, call: Call, told: str | None, attempt: int
) -> None:
    """Its effect and its result are stored together, so it happens once."""
    await tasks.lock(sql, ctx.key)
    if await calls.result(sql, ctx.key, call.step, call.position):
        return
    try:
        result = await inner.run(sql, ctx, call)
    except InvalidInput as error:
        result = invalid_arguments(error)
    await calls.finish(sql, ctx.key, call, with_message(result, told), attempt=attempt)


def with_message(result: Result, first: str | None) -> Result:
    return result.model_copy(update={"message": f"{first} {result.message or ''}".strip()}) if first else result


def shaped(tool: Tool, result: Result) -> Result:
    """The file's hints come after the tool's own."""
    hint = {"ok": tool.hint, "error": tool.error_hint}.get(result.status)
    changes: dict[str, object] = {"suggestion": "\n".join(filter(None, [result.suggestion, hint])) or None}
    if result.status == "ok":
        changes["as_of"] = result.as_of or _as_of(tool, result)
    if tool.pick:
        changes["data"] = kept = kept_of(tool, result.data)
        if result.status == "ok" and kept != result.data and _is_empty(kept):
            lost = f"The tool returned data, but none of it is in the fields that are kept: {', '.join(tool.pick)}."
            changes["message"] = f"{result.message or ''} {lost}".strip()
    return result.model_copy(update=changes)


def kept_of(tool: Tool, data: Json) -> Json:
    """What the tool's `pick` lets the model have."""
    return picked(data, [path.split(".") for path in tool.pick]) if tool.pick else data


def _is_empty(data: Json) -> bool:
    return all(map(_is_empty, data)) if isinstance(data, list) else data in ({}, None)


def _as_of(tool: Tool, result: Result) -> datetime | None:
    if tool.as_of:
        value = result.data
        with suppress(LookupError, TypeError, ValidationError):
            for name in tool.as_of.split("."):
                value = value[name]
            return _TIME.validate_python(value)
    return result.fetched_at - tool.age if tool.age and result.fetched_at else None
