"""Storing a call's result: shaped as the agent file says, and with all that the runtime learns from it."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from stewardry.config.policy import Lift
from stewardry.records.argument_defaults import with_defaults
from stewardry.records.calls import Call, Result
from stewardry.records.checkpoints import Checkpoint, Known
from stewardry.records.large_values import is_large, off_loop
from stewardry.records.values import Json, as_text, picked
from stewardry.records.versions import Tool
from stewardry.store import calls, knowledge, sealed_texts
from stewardry.store.session import Session
from stewardry_activities.act import attachments, sealing
from stewardry_activities.builtin_tools import read_link
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import facts

_TIME = TypeAdapter(datetime)


async def keep(ctx: TaskContext, call: Call, result: Result, latency_ms: int) -> None:
    result = await attachments.stored(ctx, call, result)
    journal, known = ctx.attempt.journal, ctx.attempt.journal.known
    journal.advance(known, await ctx.database.change(store, ctx, call, result, latency_ms, known))


async def store(
    sql: Session, ctx: TaskContext, call: Call, result: Result, latency_ms: int = 0, known: Known | None = None
) -> Checkpoint | None:
    """Store a result together with its taint and its facts, so that the model never reads it without them on record."""
    tool = None if result.status == "not_run" else ctx.version.tools.get(call.tool)
    taints = result.untrusted or (tool is not None and ctx.untrusted(call.tool))
    lifts = _lifts(ctx, call.tool) if result.status == "ok" and not result.cached else {}
    shown = result
    if tool and not result.cached:
        shown = await off_loop(shaped, tool, result) if tool.pick and is_large(result.data) else shaped(tool, result)
    sealed = await sealing.seal(sql, ctx, call, shown, result.suggestion)
    summarised = replace(await calls.summary(shown), sealed=sealed.sources)
    private = tool is not None and ctx.private(call.tool)
    if taints or lifts or private or sealed.texts:
        await sql.begin()
    how = {"attempt": ctx.attempt.number, "latency_ms": latency_ms}
    checkpoint = await calls.finish(sql, ctx.key, call, sealed.result, **how, known=known, summarised=summarised)
    if checkpoint is None:
        return None
    await sealed_texts.save(sql, ctx.root, sealed.texts, of_error=result.status != "ok")
    if taints:
        await knowledge.taint(sql, ctx.key, call.tool, call.step)
    if private:
        await knowledge.note_private(sql, ctx.root, ctx.key, call.tool, call.step)
    if tool and lifts:
        filled = call.model_copy(update={"arguments": with_defaults(tool, call.arguments)})
        hidden = {"sealed": bool(sealed.texts or call.with_handles or ctx.sealed(call.tool))}
        lifted = [fact.model_copy(update=hidden) for fact in facts.lift(lifts, filled, result.data, ctx.user)]
        await knowledge.lift(sql, ctx.key, lifted)
    return checkpoint


def _lifts(ctx: TaskContext, name: str) -> dict[str, Lift]:
    """A fact belongs to the topmost policy that lifts it, so a sub-agent cannot change what its parent's rules read."""
    lifts: dict[str, Lift] = {}
    taken: set[str] = set()
    for level in (level for level in ctx.levels if level.binds):
        versions = [version for version in (level.deployed, level.version) if version]
        for tool in (version.tools[name] for version in versions if name in version.tools):
            lifts |= {fact: lift for fact, lift in tool.facts.items() if fact not in taken}
        if level.above:
            taken |= {fact for version in versions for tool in version.tools.values() for fact in tool.facts}
    return lifts


def shaped(tool: Tool, result: Result) -> Result:
    """The file's hints come after the tool's own."""
    hint = {"ok": tool.hint, "error": tool.error_hint}.get(result.status)
    changes: dict[str, object] = {}
    links = result.links
    if result.status == "ok":
        changes["as_of"] = result.as_of or _as_of(tool, result)
    if tool.pick:
        changes["data"] = kept = kept_of(tool, result.data)
        links = tuple(link for link in links if link in as_text(kept))
        if result.status == "ok" and kept != result.data and _is_empty(kept):
            lost = f"The tool returned data, but none of it is in the fields that are kept: {', '.join(tool.pick)}."
            changes["message"] = f"{result.message or ''} {lost}".strip()
    suggestion = "\n".join(filter(None, [result.suggestion, hint, read_link.HINT if links else None])) or None
    return result.model_copy(update=changes | {"suggestion": suggestion, "links": links})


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
