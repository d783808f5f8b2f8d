"""Descriptions that will make a model pick the wrong tool."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import combinations, islice

from stewardry.records.versions import Tool
from stewardry.records.words import words
from stewardry_policies.lint.summaries import some_of

_THIN = 20
"""A description with fewer bytes is thin. About four English words or seven Chinese characters are enough."""
_ALIKE = 0.9
_PAIRS = 5


def cautions(tools: Mapping[str, Tool]) -> Iterator[str]:
    texts = {name: " ".join(tool.description.lower().split())[:500] for name, tool in tools.items()}
    thin = [name for name, text in texts.items() if len(text.encode()) < _THIN]
    if thin:
        subject, key = (thin[0], thin[0]) if len(thin) == 1 else (f"each of {some_of(thin)}", "NAME")
        remedy = f"Say what it does and when to use it, in policy.tools.{key}.description."
        yield f"{subject} has a thin description. {remedy}"
    pairs = list(islice(_alike({name: text for name, text in texts.items() if name not in thin}), _PAIRS + 1))
    for one, other in pairs[:_PAIRS]:
        yield f"{one} and {other} have nearly the same description. Say what tells them apart."
    if pairs[_PAIRS:]:
        yield "more pairs of tools have nearly the same description."


def _alike(texts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    used = {name: set(words(text)) for name, text in texts.items()}
    for one, other in combinations(texts, 2):
        # Comparing characters is slow, and a thousand tools make half a million pairs.
        if len(used[one] & used[other]) * 2 >= max(len(used[one]), len(used[other])):
            matcher = SequenceMatcher(None, texts[one], texts[other], autojunk=False)
            if all(measure() >= _ALIKE for measure in (matcher.real_quick_ratio, matcher.quick_ratio, matcher.ratio)):
                yield one, other
