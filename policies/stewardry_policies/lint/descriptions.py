"""Descriptions that will make a model pick the wrong tool."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import combinations

from stewardry.records.versions import Tool

_THIN = 20
"""A description with fewer bytes is thin. About four English words or seven Chinese characters are enough."""
_ALIKE = 0.9


def cautions(tools: Mapping[str, Tool]) -> Iterator[str]:
    texts = {name: " ".join(tool.description.lower().split())[:500] for name, tool in tools.items()}
    thin = [name for name, text in texts.items() if len(text.encode()) < _THIN]
    for name in thin:
        yield f"{name} has a thin description. Say what it does and when to use it, in policy.tools.{name}.description."
    for one, other in combinations([name for name in texts if name not in thin], 2):
        matcher = SequenceMatcher(None, texts[one], texts[other], autojunk=False)
        if all(measure() >= _ALIKE for measure in (matcher.real_quick_ratio, matcher.quick_ratio, matcher.ratio)):
            yield f"{one} and {other} have nearly the same description. Say what tells them apart."
