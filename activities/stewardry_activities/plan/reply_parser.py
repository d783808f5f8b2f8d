"""Parsing a reply: each call is parsed, validated and gated, and the step gets its ending."""

import json
from contextlib import suppress
from dataclasses import dataclass

from stewardry.errors import InvalidInput
from stewardry.records.calls import MAX_ARGUMENTS, Call, Evidence, Result
from stewardry.records.messages import CallPart, TextPart
from stewardry.records.steps import Ending
from stewardry.records.values import as_text, cut, digest
from stewardry.store import calls
from stewardry.store.steps import LatestStep
from stewardry_activities.builtin_tools.catalogue import builtin_tools
from stewardry_activities.builtin_tools.tool import BuiltinTool, EndsStep
from stewardry_activities.gate import inputs
from stewardry_activities.models.replies import ModelReply, ReplyPart
from stewardry_activities.plan import proposed_calls
from stewardry_activities.plan.endings import correction, ending_of
from stewardry_activities.plan.proposed_calls import denied, for_user
from stewardry_activities.prompt.offers import Offer, alias, offers
from stewardry_activities.prompt.redaction import Blocked, Redactor
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import invalid_arguments
from stewardry_policies.gate import grounding

MAX_CALLS = 64


@dataclass(frozen=True)
class ParsedReply:
    calls: list[Call]
    ending: Ending | None
    parts: list[ReplyPart]
    """The reply as later prompts repeat it."""
    text: str | None
    """What of it the user may see."""
    reply: str | None
    """What it says to the user before it waits."""


async def parse_reply(ctx: TaskContext, redactor: Redactor, reply: ModelReply, latest: LatestStep) -> ParsedReply:
    """Parse and gate a reply's calls, or find its ending if it makes none."""
    await redactor.look_up(" ".join([reply.text or "", *(call.arguments for call in reply.calls)]))
    streak = latest.step.ending.streak if latest.step and latest.step.ending else 0
    ids = await _ids_taken(ctx, reply, latest)
    reader = _CallReader(ctx, redactor, reply, ids, streak)
    read = (reader.read(position, proposed) for position, proposed in enumerate(reply.calls))
    gated = [await _judged(ctx, call.model_copy(update={"meanwhile": bool(latest.waiting)})) for call in read]
    if gated:
        repeated = (_repeated(call.id, proposed) for call, proposed in zip(gated, reply.calls, strict=True))
        parts = [next(repeated) if part.type == "call" else part for part in reply.parts]
        question = reader.ending.content if reader.ending and reader.ending.kind == "question" else None
        text = for_user(redactor, reply.answer) or question
        tools = ctx.version.tools
        sleeps = any(call.tool in tools and tools[call.tool].sleeps and call.result is None for call in gated)
        return ParsedReply(gated, reader.ending, parts, text, question or (text if sleeps else None))
    output_class = ctx.runtime.agents[ctx.task.agent].agent.class_for("output", ctx.version.output)
    ending = ending_of(
        reply, ctx.version, redactor, await _evidence(ctx), streak, output_class, to_model=bool(ctx.ancestors)
    )
    if (
        ending.kind == "answer"
        and not streak
        and not latest.state.replan
        and (left := [s.text for s in latest.state.plan if not s.done])
    ):
        reminder = (
            f"Your plan still has: {'; '.join(left)}. Do that or tick it off, or else answer again and say why not."
        )
        ending = correction(InvalidInput(reminder), streak)
    parts = list(reply.parts) if (reply.text or "").strip() else [TextPart(text="(no reply)")]
    text = None if ending.kind == "correction" else as_text(ending.content)
    return ParsedReply([], ending, parts, text, text if ending.kind == "question" else None)


async def _ids_taken(ctx: TaskContext, reply: ModelReply, latest: LatestStep) -> set[str]:
    """Return the ids that earlier calls have taken. Until steps are archived, the transcript has them all."""
    if reply.calls and latest.step and (latest.step.prompt is None or latest.step.prompt.archived):
        return await ctx.database.read(calls.ids_taken, ctx.key, [call.id[:200] for call in reply.calls])
    return {call.id for message in latest.transcript for call in message.calls}


async def _judged(ctx: TaskContext, call: Call) -> Call:
    if call.result:
        return call
    return call.model_copy(update={"verdict": await ctx.database.read(inputs.judge, ctx, call)})


async def _evidence(ctx: TaskContext) -> list[Evidence]:
    if (named := ctx.version.policy.grounded_answer) is None:
        return []
    tools = grounding.tools_of(named, ctx.version.tools) or grounding.sources(ctx.version)
    evidence = await ctx.database.read(calls.evidence(ctx.key, ctx.task.step + 1, tools).run)
    return grounding.narrowed(evidence, named or tools)


def _repeated(call_id: str, proposed: CallPart) -> CallPart:
    """Return a call as later prompts repeat it, made well-formed.

    Providers refuse a request in which an earlier call has broken arguments or no name.
    """
    try:
        arguments = as_text(proposed_calls.parse(proposed.arguments))
    except InvalidInput:
        arguments = "{}"
    with suppress(ValueError, RecursionError):
        if as_text(json.loads(proposed.arguments)) == arguments:
            arguments = proposed.arguments
    return CallPart(id=call_id, name=alias(proposed.name or "unnamed"), arguments=arguments, opaque=proposed.opaque)


class _CallReader:
    """Reads the calls of one reply, in order."""

    def __init__(self, ctx: TaskContext, redactor: Redactor, reply: ModelReply, ids: set[str], streak: int) -> None:
        self._ctx, self._redactor, self._reply, self._ids, self._streak = ctx, redactor, reply, ids, streak
        self._step = ctx.task.step + 1
        self._offers = offers(ctx.version)
        self._builtins = builtin_tools(ctx)
        self._room = MAX_ARGUMENTS
        self.ending: Ending | None = None

    def read(self, position: int, proposed: CallPart) -> Call:
        # Instructions and results name a tool as the policy does, so that name is understood beside its alias.
        offer = self._offers.get(alias(proposed.name))
        call = proposed_calls.blank(self._step, position, self._unique_id(proposed.id, position), proposed.name, offer)
        self._room -= len(proposed.arguments.encode())
        if position >= MAX_CALLS or self._room < 0:
            limits = f"{MAX_CALLS} calls, and {MAX_ARGUMENTS:,} bytes of arguments"
            return denied(call, Result(status="not_run", code="too_much", message=f"One reply may hold {limits}."))
        try:
            if self._reply.finish_reason == "length" and position == len(self._reply.calls) - 1:
                raise InvalidInput("the reply was cut off at the output limit, so these arguments may be incomplete")
            written = proposed_calls.parse(proposed.arguments, exact=offer is not None)
            call = proposed_calls.with_arguments(call, self._redactor, written)
            if offer:
                return self._accepted(call, offer)
            builtin = self._builtins.get(proposed.name)
            return self._built_in(call, builtin) if builtin else self._unknown(call)
        except InvalidInput as error:
            return denied(call, invalid_arguments(error))

    def _unique_id(self, proposed_id: str, position: int) -> str:
        usable = proposed_id and len(proposed_id) <= 200 and proposed_id not in self._ids
        # Nine letters and digits is the strictest form that any provider demands.
        unique = proposed_id if usable else digest(self._step, position, proposed_id, length=9)
        self._ids.add(unique)
        return unique

    def _accepted(self, call: Call, offer: Offer) -> Call:
        if self.ending and offer.tool.writes:
            return denied(call, _TOO_SOON)
        return proposed_calls.accepted(self._ctx, self._redactor, call, offer, self._reply.answer)

    def _built_in(self, call: Call, builtin: BuiltinTool) -> Call:
        if not isinstance(ends := builtin.run, EndsStep):
            reason = for_user(self._redactor, cut(self._reply.answer, 2000))
            return call.model_copy(update={"arguments": builtin.accept(call.arguments), "reason": reason})
        if self.ending:
            return denied(call, _TOO_SOON)
        content = builtin.accept(call.arguments)[ends.argument]
        try:
            content = self._redactor.outgoing(content) if ends.kind == "question" else self._redactor.unsealed(content)
        except Blocked as blocked:
            self.ending = correction(blocked, self._streak)
            return denied(call, Result(status="not_run", code="blocked", message="A filter stopped this question."))
        self.ending = Ending(kind=ends.kind, content=content)
        return call.model_copy(update={"result": ends.result})

    def _unknown(self, call: Call) -> Call:
        always = [name for name, builtin in self._builtins.items() if isinstance(builtin.run, EndsStep)]
        return proposed_calls.unknown(self._ctx, call, always)


_TOO_SOON = Result(
    status="not_run",
    code="skipped",
    message="It came after a question or an escalation in the same reply.",
    suggestion="Call it again if it is still right.",
)
