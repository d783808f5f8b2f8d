"""Taking out of a result all that the model is to get only handles for. It is done before the result is stored."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stewardry.records.attachments import named_in
from stewardry.records.calls import Call, Result
from stewardry.records.large_values import is_large, off_loop
from stewardry.records.sealed_text import OPENING, Opening, SealedText, Sealer, handles_in, letters
from stewardry.records.versions import Tool
from stewardry.store import sealed_texts
from stewardry.store.session import Session
from stewardry_activities.runtime.task_context import TaskContext

_PLAIN_CODE = re.compile(r"[a-z][a-z0-9_]{0,39}")
_QUOTES_ARGUMENTS = ("deny", "handover")
"""The codes of the calls that did not run, and whose message may quote their arguments."""
_SHORTEST = 8
"""Letters of a text that is looked for at all."""
_IN_ERRORS = 20
"""Letters of an opening that are enough in an error, which may have cut it short."""
_GIVEN_SEALED = "What the call gave back is sealed, since it may repeat the sealed text in its arguments."


@dataclass(frozen=True)
class Sealed:
    result: Result
    texts: Sequence[SealedText] = ()

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text.source for text in self.texts))


async def seal(sql: Session, ctx: TaskContext, call: Call, result: Result, tools_hint: str | None) -> Sealed:
    """`result` is shaped. `tools_hint` is the start of its suggestion that is the tool's own, and not the policy's."""
    if result.cached or not ctx.may_have_handles:
        return Sealed(result)
    await sealed_texts.mark_passed_on(sql, ctx.root, handles_in(call.with_handles))
    arguments = (ctx, call, result, tools_hint or "", await sealed_texts.openings(sql, ctx.root))
    return await off_loop(_seal, *arguments) if is_large(result.data) else _seal(*arguments)


def _seal(ctx: TaskContext, call: Call, result: Result, tools_hint: str, openings: Collection[Opening]) -> Sealed:
    sealer, tool = Sealer(ctx.key, call.tool, call.step, call.position), ctx.version.tools.get(call.tool)
    sealed = tool is not None and result.status != "not_run" and ctx.sealed(call.tool)
    given = _may_repeat_sealed_arguments(tool, call, result)
    if given or result.to_seal or sealed is True or (sealed and result.status != "ok"):
        result = _whole(sealer, result, tools_hint if result.status != "not_run" else "", given)
    else:
        if tool and sealed and (paths := _kept(tool, sealed)):
            result = result.model_copy(update={"data": sealer.fields(result.data, paths, also=result.added_field)})
        result = _without_repeats(sealer, result, [*openings, *(Opening(text.opening) for text in sealer.texts)])
    if result.attachments and (given or result.to_seal or sealed):
        # Only one that knows a file's id can open it, and `unseal` shows the files that a text names.
        data = sealer.strings(result.data, lambda text: bool(named_in(text, result.attachments)))
        result = result.model_copy(update={"data": data, "attachments": ()})
    return Sealed(result.model_copy(update={"to_seal": False}), sealer.texts)


def _may_repeat_sealed_arguments(tool: Tool | None, call: Call, result: Result) -> bool:
    """A sub-agent gets handles as they are. Any other tool gets the text, and may give it back in any form."""
    if not call.with_handles or (tool and tool.subagent):
        return False
    return result.status != "not_run" or result.code in _QUOTES_ARGUMENTS


def _kept(tool: Tool, sealed: Sequence[str]) -> list[str]:
    """Those of some paths that `pick` has left anything at."""

    def overlap(path: str, other: str) -> bool:
        return f"{path}.".startswith(f"{other}.") or f"{other}.".startswith(f"{path}.")

    return [path for path in sealed if not tool.pick or any(overlap(path, kept) for kept in tool.pick)]


def _whole(sealer: Sealer, result: Result, tools_hint: str, given: bool) -> Result:
    """Leave only how the call went, and what the policy and the runtime suggest."""
    data, message = sealer.whole(result.data), sealer.whole(result.message)
    hints = [tools_hint and sealer.whole(tools_hint), (result.suggestion or "").removeprefix(tools_hint).strip()]
    suggestion = "\n".join(filter(None, [*hints, _GIVEN_SEALED * given])) or None
    code = result.code if result.code is None or _PLAIN_CODE.fullmatch(result.code) else "tool_error"
    return result.model_copy(update={"data": data, "message": message, "suggestion": suggestion, "code": code})


def _without_repeats(sealer: Sealer, result: Result, openings: Collection[Opening]) -> Result:
    """Seal each string that repeats the opening of a sealed text.

    In a success a short text counts only if a tool has been given it, since a name, say, may be the tool's own too.
    """
    if result.status == "ok":
        wanted = {each.letters for each in openings if each.passed_on or len(each.letters) == OPENING}
    else:
        wanted = {each.letters[:_IN_ERRORS] for each in openings}
    if not (wanted := {opening for opening in wanted if len(opening) >= _SHORTEST}):
        return result

    def repeats(text: str) -> bool:
        folded = letters(text)
        return len(folded) >= _SHORTEST and any(opening in folded for opening in wanted)

    parts = ("data", "message", "suggestion")
    return result.model_copy(update={part: sealer.strings(getattr(result, part), repeats) for part in parts})
