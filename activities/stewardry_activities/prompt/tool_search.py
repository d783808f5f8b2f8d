"""Choosing among many tools, by the words that their names and descriptions share with a goal or a search."""

import math
from collections import Counter
from collections.abc import Sequence

from stewardry.records.versions import Tool
from stewardry.records.words import words

_QUERY = 4000


def _stems(text: str) -> set[str]:
    return {word.removesuffix("ing").removesuffix("ed").removesuffix("s").removesuffix("e") for word in words(text)}


def ranked(tools: Sequence[Tool], query: str) -> list[tuple[Tool, float]]:
    """Return the tools with their scores for a query, the best first.

    A word counts for more the fewer tools have it, and twice in a name.
    """
    wanted = _stems(query[:_QUERY])
    names = [_stems(tool.name) & wanted for tool in tools]
    described = [named | (_stems(tool.description) & wanted) for named, tool in zip(names, tools, strict=True)]
    having = Counter(word for found in described for word in found)
    scores = [
        sum(math.log(1 + len(tools) / having[word]) * (1 + (word in named)) for word in sorted(found))
        for named, found in zip(names, described, strict=True)
    ]
    return sorted(zip(tools, scores, strict=True), key=lambda scored: -scored[1])
