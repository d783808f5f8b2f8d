"""What a thinking block's signature records. It holds the record itself, so any stand-in can read any other's."""

import base64
import json
from dataclasses import astuple, dataclass
from functools import lru_cache

from harness.anthropic_api.errors import require
from harness.anthropic_api.prompt import extend


@dataclass(frozen=True)
class Signature:
    id: str
    model: str
    text: str | None
    """The digest of the text that was shown, or None if none was."""
    length: int
    """Of the whole thinking, in characters."""
    prefix: dict
    """The digests of the `tools`, `system` and `messages` before it."""
    previous: str | None
    """The id of the thinking block before it."""
    run: list
    """The ids of the thinking blocks that stood side by side with it, its own included."""

    def encode(self):
        record = json.dumps(astuple(self))
        return base64.b64encode((digest(record) + record).encode()).decode()


def digest(text):
    return extend("", text, sort_keys=False)


def read_signature(block):
    field = "signature" if block.type == "thinking" else "data"
    signature = _decode(block.sent[field])
    require(signature, f"{block.merged_path}: Invalid `{field}` in `{block.type}` block")
    return signature


@lru_cache(maxsize=4096)
def _decode(encoded):
    try:
        check, bracket, rest = base64.b64decode(encoded, validate=True).decode().partition("[")
    except ValueError:
        return None
    return Signature(*json.loads(bracket + rest)) if check == digest(bracket + rest) else None
