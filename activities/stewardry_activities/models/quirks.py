"""The rules that only some models have, and which models those are.

A model's name is the first guess. Since a server may call a model anything, a quirk is also learnt from the error that
the model gives for want of it.
"""

import re
from typing import NamedTuple

from stewardry.config.models import Api, Model
from stewardry.records.steps import Quirk

_MISTRALS = r"(mi[sx]|mini|magi|dev|code|pix|vox)s?tral"


class _Signs(NamedTuple):
    api: Api
    name: str
    error: str


_SIGNS: dict[Quirk, _Signs] = {
    "alternating_roles": _Signs(
        "chat",
        rf"{_MISTRALS}|gemma",
        r"roles must alternate|unexpected role .user. after role .tool|successive user",
    ),
    "nine_character_ids": _Signs("chat", _MISTRALS, r"tool call ids? .*length (of )?9"),
    "thought_signatures": _Signs("chat", r"gemini-([3-9]|\w+-latest)", r"missing a .?thought_signature"),
    "reasoning_content": _Signs(
        "chat",
        r"^(deepseek-(?!r1)[\w.-]+|kimi-[\w.-]+)$",
        r"reasoning_content.* (passed back|is missing)|missing .?reasoning_content",
    ),
    "no_reasoning_with_tools": _Signs(
        "chat", r"^gpt-5\.[6-9]", r"function tools with reasoning_effort are not supported"
    ),
    "no_encrypted_reasoning": _Signs(
        "responses", r"^(ft:)?(gpt-[34]|chatgpt-4|gpt-5-chat)", r"encrypted content is not supported"
    ),
}


def by_name(model: Model, api: Api) -> list[Quirk]:
    return [quirk for quirk, signs in _SIGNS.items() if signs.api == api and re.search(signs.name, model.name.lower())]


def by_error(message: str, api: Api) -> list[Quirk]:
    return [quirk for quirk, signs in _SIGNS.items() if signs.api == api and re.search(signs.error, message.lower())]
