"""`read_result`: pages and searches what has been cut from the prompt, or has left it."""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TypeVar

from stewardry.errors import InvalidInput
from stewardry.records.calls import Call, Result
from stewardry.records.large_values import is_large, off_loop, text_of
from stewardry.records.values import Json, JsonObject, as_text
from stewardry.store import calls, inputs
from stewardry_activities.builtin_tools.tool import BuiltinTool, OnlyReads, taking
from stewardry_activities.prompt.large_results import stored_result
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.prompt.transcript import the_list
from stewardry_activities.prompt.unread_messages import ALL_SAID, SAID, paging_id
from stewardry_activities.runtime.task_context import TaskContext

Value = TypeVar("Value")

PAGE = 8000
"""Characters, at most."""
_MATCHES = 8
_AROUND = 120


async def _run(ctx: TaskContext, call: Call) -> Result:
    arguments, redactor = call.arguments, Redactor(ctx)
    size = min(PAGE, redactor.room // 2)
    call_id = arguments.get("call_id")
    if call_id is None and "step" in arguments:
        call_id = await ctx.database.read(calls.first_of_step, ctx.key, int(arguments["step"]))
        if call_id is None:
            raise InvalidInput(f"Step {arguments['step']} made no call.")
    if call_id is None:
        if "search" not in arguments:
            raise InvalidInput("give call_id, step or search")
        found = await _everywhere(ctx, redactor, arguments["search"])
        return _some(found, size, "These are the latest matches. For older ones, search for more of the text.")
    data = await _whole(ctx, redactor, call_id)
    return await _on(data, _page, arguments, redactor, size)


async def _on(data: Json, function: Callable[..., Value], *arguments: object) -> Value:
    """Call a function with some data first, off the event loop if that is large."""
    return await off_loop(function, data, *arguments) if is_large(data) else function(data, *arguments)


def _page(data: Json, arguments: JsonObject, redactor: Redactor, size: int) -> Result:
    if "search" in arguments:
        return _search(data, arguments, redactor, size)
    if "item" in arguments and (listed := the_list(data)):
        start = int(arguments["item"])
        items = _first(listed.items[start:], size)
        following = start + len(items) if start + len(items) < len(listed.items) else None
        return Result(status="ok", data={"next_item": following, "count": len(listed.items), "items": items})
    text, offset = text_of(data), int(arguments.get("offset", 0))
    start, end = (redactor.safe_cut(text, at) for at in (offset, offset + size))
    page = {"next_offset": end if end < len(text) else None, "length": len(text), "text": text[start:end]}
    return Result(status="ok", data=page)


async def _whole(ctx: TaskContext, redactor: Redactor, call_id: str) -> Json:
    """Return a call's result, or what people said, filtered but uncut. Raises `InvalidInput` for an unknown id."""
    if result := await stored_result(ctx, call_id):
        return await _readable(result, redactor)
    if call_id == paging_id("goal"):
        return redactor.filtered("input", ctx.task.first_message)
    step = re.fullmatch(rf"{ALL_SAID}([0-9]{{1,9}})", call_id)
    if step and (texts := await ctx.database.read(inputs.of_step, ctx.key, int(step[1]))):
        return "\n\n".join(f"Message {n}: {redactor.filtered('input', text)}" for n, text in enumerate(texts, 1))
    for input_id in await ctx.database.read(inputs.read_ids, ctx.key) if call_id.startswith(SAID) else ():
        if call_id == paging_id(input_id):
            return redactor.filtered("input", await ctx.database.read(inputs.text, ctx.key, input_id))
    raise InvalidInput(f"No call has the id {call_id}.")


def _search(data: Json, arguments: JsonObject, redactor: Redactor, size: int) -> Result:
    pattern, listed = _pattern(arguments["search"]), the_list(data)
    items = [
        {"item": n, "value": item}
        for n, item in enumerate(listed.items if listed else ())
        if pattern.search(as_text(item))
    ]
    if items and len(as_text(items[0])) <= size:
        later = [match for match in items if match["item"] >= arguments.get("item", 0)]
        return _some(later, size, f"{len(items):,} items match. For more, search again from a later item.")
    found = _matches(text_of(data), arguments["search"], redactor, _MATCHES + 1, int(arguments.get("offset", 0)))
    return _some(found, size, "There are more matches. For those, search again from a later offset.")


def _some(found: list[JsonObject], size: int, if_more: str) -> Result:
    shown = _first(found[:_MATCHES], size)
    return Result(status="ok", data=shown, suggestion=if_more if len(shown) < len(found) else None)


def _pattern(wanted: str) -> re.Pattern[str]:
    """Compile a search that ignores case, and a space after a colon or a comma.

    The model is shown JSON both with and without a space after each colon and comma.
    """
    parts = re.split(r"(?<=[:,]) ?", wanted)
    return re.compile(" ?".join(map(re.escape, parts)), re.IGNORECASE)


async def _readable(result: Result, redactor: Redactor) -> Json:
    return await _on(result.message if result.data is None else result.data, partial(redactor.filtered, "results"))


def _first(items: list[Json], size: int) -> list[Json]:
    """Return as many of the first items as fit in `size` characters, and at least one."""
    for count, item in enumerate(items):
        if (size := size - len(as_text(item))) < 0:
            return items[: max(count, 1)]
    return items


def _matches(text: str, wanted: str, redactor: Redactor, limit: int, start: int = 0) -> list[JsonObject]:
    found = islice(_pattern(wanted).finditer(text, start), limit)
    spans = (
        [redactor.safe_cut(text, max(0, at)) for at in (match.start() - _AROUND, match.end() + _AROUND)]
        for match in found
    )
    return [{"offset": start, "text": text[start:end]} for start, end in spans]


async def _everywhere(ctx: TaskContext, redactor: Redactor, wanted: str) -> list[JsonObject]:
    """Search people's messages and then the calls, the latest first. A call also matches by its arguments."""
    found = []
    for _, text in await ctx.database.read(calls.said, ctx.key, wanted, _MATCHES // 2):
        matches = _matches(redactor.filtered("input", text), wanted, redactor, 1)
        found += [] if redactor.handovers else [{"from": "user", "text": match["text"]} for match in matches]
        redactor.handovers.clear()  # It may be one that nobody has looked at yet.
    for call in await ctx.database.read(calls.containing, ctx.key, wanted, list(ctx.version.tools), _MATCHES + 1):
        arguments = as_text(ctx.version.tools[call.tool].unbound(call.with_handles or call.arguments))
        text = await _on(await _whole(ctx, redactor, call.id), text_of)
        matches = await _on(text, _matches, wanted, redactor, 1)
        if not matches and _pattern(wanted).search(arguments):
            matches = [{"offset": 0, "text": text[: redactor.safe_cut(text, 2 * _AROUND)]}]
        found += [{"step": call.step, "tool": call.tool, "call_id": call.id} | match for match in matches]
    return found


_NUMBER = {"type": "integer", "minimum": 0, "maximum": 1_000_000_000}
READ_RESULT = BuiltinTool(
    name="read_result",
    parameters=taking(
        call_id={"type": "string"},
        step=_NUMBER | {"description": "In place of call_id: that step's first call."},
        offset=_NUMBER | {"description": "In characters."},
        item=_NUMBER | {"description": "In a list, from 0."},
        search={
            "type": "string",
            "minLength": 1,
            "maxLength": 200,
            "description": "Exact text. Alone, it searches all.",
        },
    ),
    describe=lambda ctx, shape: (
        "Read or search earlier results and messages that are cut, digested or gone." if shape.paging else None
    ),
    run=OnlyReads(_run),
    in_order=False,
)
