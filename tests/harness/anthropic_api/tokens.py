"""The stand-in's token count.

Text is a token for every four characters, rounded up for each block; a tool or a call is counted as its JSON. An image
follows the documented formula, and a page of a PDF is 3,000. Thinking counts in full, even where its text was omitted.
Roles and markup are free.
"""

import json
from math import ceil

from harness.anthropic_api.files import count_pages, open_image
from harness.anthropic_api.signatures import read_signature

PAGE = 3000
PATCH = 28


def count_tokens(block, model):
    if block.is_thinking:
        return _text(read_signature(block).length)
    return sum(_part(part, model) for part in [*block.parts, block.deferred_tool] if part)


def _text(length):
    return ceil(length / 4)


def _part(part, model):
    match part:
        case {"type": "text", "text": text} | {"type": "document", "source": {"type": "text", "data": text}}:
            return _text(len(text))
        case {"type": "document", "source": {"data": data}}:
            return PAGE * count_pages(data)
        case {"type": "image", "source": {"data": data}}:
            return _image(*open_image(data)[1:], model)
    counted = {key: part[key] for key in ("name", "description", "input_schema", "input", "tool") if key in part}
    return _text(len(json.dumps(counted, ensure_ascii=False)))


def _image(width, height, model):
    """Patches of 28 pixels, at the largest size that the model takes."""
    edge, most = (2576, 4784) if model.version >= (4, 7) else (1568, 1568)
    long, short = max(width, height), min(width, height)
    sizes = range(min(long, edge), 0, -1)
    patches = (ceil(size / PATCH) * ceil(max(1, round(short * size / long)) / PATCH) for size in sizes)
    return next(count for count in patches if count <= most)
