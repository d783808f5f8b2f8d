"""Reasoning that a server leaves in a reply's text, which no user should read."""

import re

from stewardry.config.models import Model
from stewardry.records.values import digest
from stewardry_activities.models.quotations import unquoted

_TAG = r"(?:seed:)?(?:think|thinking|thought)"
_START = re.compile(rf"\s*(?:<{_TAG}>|\[THINK\]|◁think▷|<\|channel\|>analysis|<\|channel>thought)")
_END = rf"(?<!`)</{_TAG}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>|(?<!\s)assistantfinal"
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[.,;:)]")
_MAY_OMIT_START = re.compile(r"\br1\b|qwq|think|reason|qwen-?3|glm-|minimax|nemotron|deepseek-v", re.IGNORECASE)


def without_reasoning(text: str) -> str:
    """What follows the reasoning. Its opening tag may be missing, since some chat templates put that in the prompt."""
    if ends := [end.end() for end in unquoted(_END, text) if not _is_mentioned(end)]:
        return text[ends[-1] :].lstrip()
    if not _START.match(text):
        return text
    end = re.search(_END, text)
    return text[end.end() :].lstrip() if end else ""


def _is_mentioned(end: re.Match[str]) -> bool:
    """Whether a closing tag is only spoken of in a sentence.

    As in "it ends with </think> and then answers", or "inside <think>…</think> tags".
    """
    before = end.string[max(0, end.start() - 60) : end.start()]
    return bool(_SENTENCE_GOES_ON.match(end.string, end.end()) and re.search(rf"(?: | <{_TAG}>.*)\Z", before))


class UntaggedReasoning:
    """Which models begin to reason with no opening tag, so that a stream's first words cannot be shown yet.

    A model's name is the guess until one of its replies has told.
    """

    def __init__(self) -> None:
        self._seen: dict[str, bool] = {}

    def expected(self, model: Model) -> bool:
        return self._seen.get(_identity(model), bool(_MAY_OMIT_START.search(model.name)))

    def learn(self, model: Model, text: str) -> None:
        """Note whether a model's reply began to reason with no opening tag.

        `text` is all of a reply that was not cut off. One with such reasoning outweighs any number without.
        """
        untagged = not _START.match(text) and without_reasoning(text) != text
        self._seen[_identity(model)] = untagged or self._seen.get(_identity(model), False)


def _identity(model: Model) -> str:
    return digest(model.base_url, model.name, model.parameters, length=16)
