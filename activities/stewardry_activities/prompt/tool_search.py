"""Choosing among many tools, by the words that they share with a goal or a search. The ranking is BM25F."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from stewardry.records.argument_defaults import properties
from stewardry.records.versions import Tool
from stewardry.records.words import words

_QUERY = 4000
_WEIGHTS = (3.0, 2.0, 0.3, 1.0)
"""What a word counts for in a tool's name, its first sentence, the rest of its description, and its arguments."""
_SATURATION = 1.2
_LENGTH = 0.75
"""How far a word counts for less in a longer text, from 0 to 1."""
_FILLERS = frozenset(
    words(
        "a an the this that these those it its i me my we us our you your they their is are was were be been do does "
        "and or but so as at by for from in into of on to with please can could will would there any s"
    )
)
_VERBS = {
    verb: alike[0]
    for alike in map(
        words,
        (
            "create post add make new",
            "get list retrieve fetch show find read view which what who",
            "update patch put change edit modify",
            "delete remove",
        ),
    )
    for verb in alike
}
"""The verbs that APIs and people use for the same four things."""
_Fields = tuple[Counter[str], ...]


def ranked(tools: Sequence[Tool], query: str) -> list[tuple[Tool, float]]:
    """Return the tools with their scores for a query, the best first.

    A word counts for more the fewer tools have it, and the shorter and more prominent the text that it is in.
    """
    fields = [_fields(tool.name, tool.description, " ".join(_argument_words(tool))) for tool in tools]
    lengths = [[field.total() for field in each] for each in fields]
    usual = [sum(column) / len(tools) or 1 for column in zip(*lengths, strict=True)]
    wanted = set(_terms(query[:_QUERY]))
    found: list[dict[str, float]] = []
    for each, sizes in zip(fields, lengths, strict=True):
        counts: dict[str, float] = {}
        found.append(counts)
        for field, size, mean, weight in zip(each, sizes, usual, _WEIGHTS, strict=True):
            for term in sorted(wanted & field.keys()):
                counts[term] = counts.get(term, 0) + weight * field[term] / (1 - _LENGTH + _LENGTH * size / mean)
    having = Counter(term for counts in found for term in counts)
    rarity = {term: math.log(1 + (len(tools) - count + 0.5) / (count + 0.5)) for term, count in having.items()}
    scores = [sum(rarity[term] * count / (_SATURATION + count) for term, count in each.items()) for each in found]
    return sorted(zip(tools, scores, strict=True), key=lambda scored: -scored[1])


def _argument_words(tool: Tool) -> Iterator[str]:
    """Yield the names of a tool's arguments, and the values that they may be chosen from."""
    for name, schema in properties(tool.parameters).items():
        yield name
        if isinstance(schema, dict) and isinstance(choices := schema.get("enum"), list):
            yield from map(str, choices[:20])


@lru_cache(maxsize=8192)
def _fields(name: str, description: str, arguments: str) -> _Fields:
    first, *rest = re.split(r"\n|(?<=[.。])\s", description.strip(), maxsplit=1)
    # A name such as GetRefundsRefund is no more about refunds than PostRefunds is.
    return Counter(set(_terms(name))), *(Counter(_terms(text)) for text in (first, "".join(rest), arguments))


def _terms(text: str) -> Iterator[str]:
    for word in words(re.sub(r"</?\w[^<>]*>|https?://\S+", " ", text)):
        if word not in _FILLERS:
            yield _stem(_VERBS.get(word) or _VERBS.get(word.removesuffix("s"), word))


def _stem(word: str) -> str:
    """Take off an English ending, so that `charges`, `charged` and `charging` are one term."""
    stem = re.sub(r"(?<=...)(ing|ed|(?<!s)s)$", "", word)
    return re.sub(r"(?<=..)(.)\1$", r"\1", re.sub(r"(?<=..)y$", "i", stem.removesuffix("e")))
