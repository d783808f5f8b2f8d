"""Prompt caching: where breakpoints may sit, and what each request reads and writes.

An entry is written only at a breakpoint, and is found only from a breakpoint at most 20 positions later. Stricter than
some models: a change of thinking or effort misses the whole cache.
"""

from itertools import accumulate

from harness.anthropic_api.errors import require
from harness.anthropic_api.files import parts_of_type
from harness.anthropic_api.prompt import extend

MAX_BREAKPOINTS = 4
LOOKBACK = 20
SECONDS = {"5m": 300, "1h": 3600}


def find_breakpoints(request, blocks):
    """The lifetime, in seconds, at each block that is a breakpoint."""
    breakpoints = {}
    for block in blocks:
        if block.type == "tool_result":
            nested = any(part.get("cache_control") for part in block.parts)
            require(not nested, f"{block.path}: cache_control may not be specified within `tool_result.content`.")
        if control := block.sent.get("cache_control"):
            require(_cacheable(block), f"{block.path}: cache_control cannot be set on this block")
            breakpoints[block] = _seconds(control)
    if control := request.body.get("cache_control"):
        last = next(block for block in reversed(blocks) if _cacheable(block))
        same = breakpoints.setdefault(last, _seconds(control)) == _seconds(control)
        require(same, "cache_control: the last block has a cache_control with another ttl")
    require(
        len(breakpoints) <= MAX_BREAKPOINTS,
        f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. Found {len(breakpoints)}.",
    )
    lifetimes = list(breakpoints.values())
    require(
        lifetimes == sorted(lifetimes, reverse=True),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.",
    )
    return breakpoints


def _seconds(control):
    return SECONDS[control.get("ttl", "5m")]


def _cacheable(block):
    return not (block.is_thinking or block.turn_scoped or block.is_deferred)


class Cache:
    def __init__(self):
        self.now = 0
        """In seconds. No time passes unless a test adds to it."""
        self._entries = {}

    def use(self, request, tokens, breakpoints):
        """Reads and writes for the blocks in `tokens`, and returns the input fields of `usage`."""
        blocks, totals = list(tokens), list(accumulate(tokens.values()))
        keys, positions = _keys(request, blocks), _positions(request, blocks)
        marks = {
            n: breakpoints[block]
            for n, block in enumerate(blocks)
            if block in breakpoints and totals[n] >= request.model.min_cached_tokens
        }
        hits = [
            n
            for n, key in enumerate(keys)
            if self._holds(key) and any(n <= mark and positions[mark] - positions[n] < LOOKBACK for mark in marks)
        ]
        read = totals[hits[-1]] if hits else 0
        for_an_hour = max([read, *(totals[n] for n, seconds in marks.items() if seconds == SECONDS["1h"])])
        cached = max([read, *(totals[n] for n in marks)])
        for n, seconds in ({n: self._entries[keys[n]][1] for n in hits[-1:]} | marks).items():
            self._entries[keys[n]] = (self.now, seconds)
        return {
            "input_tokens": totals[-1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {
                "ephemeral_1h_input_tokens": for_an_hour - read,
                "ephemeral_5m_input_tokens": cached - for_an_hour,
            },
        }

    def _holds(self, key):
        used, seconds = self._entries.get(key, (0, 0))
        return self.now < used + seconds


def _keys(request, blocks):
    """The digest of the prompt up to each block, with the parameters that its level depends on. Key order counts."""
    thinking = [request.thinking["type"], request.thinking.get("budget_tokens"), request.effort]
    tools = [request.platform, request.model_name, thinking]
    system = [tools, request.body.get("speed") or "standard", request.body.get("output_config", {}).get("format")]
    messages = [system, request.tool_choice, bool(parts_of_type(blocks, "image"))]
    keys = [""]
    for block in blocks:
        level = {"tools": tools, "instructions": system}.get(block.role, messages)
        keys.append(extend(keys[-1], [level, block.content], sort_keys=False))
    return keys[1:]


def _positions(request, blocks):
    """Each block's position in the lookback. Only the Claude API counts a run of calls, or of results, as one."""
    runs = ("tool_use", "tool_result") if request.platform == "anthropic" else ()
    kinds = [block.type for block in blocks]
    return list(accumulate(int(kind not in runs or kinds[n - 1] != kind) for n, kind in enumerate(kinds)))
