"""All the text that a task has been given, with how far each part is trusted."""

import asyncio
from collections.abc import Iterator

from stewardry.items import ArgumentOrigin
from stewardry.records.calls import Call
from stewardry.records.sealed_text import Sealer, handles_in
from stewardry.records.sources import PastCall, Source
from stewardry.store import calls, sealed_texts, sources
from stewardry.store.session import Lookups, Session
from stewardry_activities.runtime.task_context import PolicyLevel, TaskContext
from stewardry_policies.gate import origins
from stewardry_policies.gate.untrusted_text import INTEND, UNSEAL

_EVERY_STEP = 2**31 - 1


class GivenText:
    """Asks for what the model had before a step. `sources` has it once that is looked up.

    A sub-task's goal is a model's words, so its user's are those of the topmost task.
    """

    def __init__(self, ctx: TaskContext, step: int, lookups: Lookups, *, clean_only: bool = False) -> None:
        self._ctx, self._clean_only, add = ctx, clean_only, lookups.add
        self._goal = None if ctx.levels[0].version.gateway else add(sources.goal(ctx.root))
        self._messages = [add(sources.messages(level.key)) for level in ctx.levels]
        self._events = add(sources.events(ctx.root))
        self._sealed = add(sources.sealed(ctx.root)) if ctx.may_have_handles and not clean_only else None
        self._results = [
            (level, add(sources.results(level.key, _EVERY_STEP if level.above else step)))
            for level in reversed(ctx.levels)
        ]

    @property
    def sources(self) -> list[Source]:
        return list(self._sources())

    def _sources(self) -> Iterator[Source]:
        ctx = self._ctx
        said = [text for lookup in filter(None, [self._goal, *self._messages]) for text in lookup.value]
        yield Source(kind="user", name="user", data=[*said, ctx.input])
        yield Source(kind="policy", name="instructions", data=[level.version.instructions for level in ctx.levels])
        for level, lookup in self._results:
            yield from filter(None, (self._of_result(level, past) for past in lookup.value))
        for event in self._events.value:
            name = f"the trigger {event.trigger}"
            told = event.told(Sealer(ctx.root, name))
            yield Source(kind="untrusted" if event.untrusted else "result", name=name, data=told)
        yield from self._sealed.value if self._sealed else ()

    def _of_result(self, level: PolicyLevel, past: PastCall) -> Source | None:
        if (tool := level.version.tools.get(past.tool)) is None:
            if past.tool == INTEND and past.ok and self._clean_only:  # The model wrote it while it was clean.
                return Source(kind="result", name=past.tool, data=past.data)
            if past.untrusted and past.tool != UNSEAL:  # The sealed texts say better where that one's came from.
                return Source(kind="untrusted", name=past.tool, data=past.data)
            return None
        if past.untrusted or tool.untrusted or (not level.above and self._ctx.untrusted(past.tool)):
            return Source(kind="untrusted", name=past.tool, data=past.data)
        if not past.ok or tool.model_written:
            return None
        return Source(kind="result", name=past.tool, data=past.data, arguments=tool.unbound(past.arguments))


async def origins_of(ctx: TaskContext, call: Call) -> list[ArgumentOrigin]:
    """Where each of a call's arguments came from."""
    tool = ctx.version.tools.get(call.tool)
    known = {name: f"filled in by the policy, from {source}" for name, source in (tool.bind if tool else {}).items()}
    if call.undoes:
        known = dict.fromkeys(call.arguments, "worked out by the policy, from the write that it undoes")
    found = {name: ArgumentOrigin(argument=name, kind="policy", words=words) for name, words in known.items()}
    if rest := {name: value for name, value in call.arguments.items() if name not in found}:
        given, sealed = await ctx.database.read(_load, ctx, call)
        found |= {origin.argument: origin for origin in await asyncio.to_thread(origins.origins, rest, given)} | sealed
    return [found[name] for name in call.arguments]


async def _load(sql: Session, ctx: TaskContext, call: Call) -> tuple[list[Source], dict[str, ArgumentOrigin]]:
    """The sources, and the origins of the arguments that hold sealed text, unless an approver has changed them."""
    given = GivenText(ctx, call.step, lookups := Lookups())
    await sql.look_up(lookups)
    sealed = {}
    if call.with_handles:
        texts = await sealed_texts.some(sql, ctx.root, handles_in(call.with_handles))
        planned = await calls.load(sql, ctx.key, call.step, call.position)
        for name, value in call.with_handles.items():
            where = dict.fromkeys(texts[handle].source for handle in handles_in(value) if handle in texts)
            if where and planned and planned.call.arguments.get(name) == call.arguments.get(name):
                words = f"holds untrusted text, {', '.join(list(where)[:5])}"
                sealed[name] = ArgumentOrigin(argument=name, kind="untrusted", words=words)
    return given.sources, sealed
