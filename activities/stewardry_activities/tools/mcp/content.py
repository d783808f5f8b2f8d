"""The blocks of an MCP result, with placeholders in place of its files."""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from mcp import types
from pydantic import TypeAdapter

from stewardry.records.large_values import text_of
from stewardry.records.values import MAX_DEPTH, Json, JsonObject, clean
from stewardry_activities.tools.files import Files
from stewardry_activities.tools.source import WithAttachments

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_SHORTEST_COPY = 40
"""Characters of base64 from which text that holds them is taken to repeat the file."""
_ENCODED = re.compile(r'("(?:data|blob)"\s*:\s*")[A-Za-z0-9+/=]{1000,}')


@dataclass
class Content:
    structured: Json = None
    _parts: list[tuple[str, bool]] = field(default_factory=list)
    """Each block's text, and whether that is a file's placeholder."""
    _links: list[str] = field(default_factory=list)
    _files: Files = field(default_factory=Files)
    _placeholders: dict[str, str] = field(default_factory=dict)
    """By the base64 that they stand for."""

    @classmethod
    def of(cls, blocks: Iterable[types.ContentBlock | JsonObject], structured: Json) -> Self:
        """Servers may repeat a block's base64 in their structured content or their text. It is replaced there too."""
        content = cls(structured)
        for block in blocks:
            content._parts.append(content._part(block))
        if content._placeholders:
            content.structured = content._replaced(structured)
            content._parts = [(content._replaced(text), is_file) for text, is_file in content._parts]
        return content

    @property
    def text(self) -> str:
        return "\n".join(text for text, _ in self._parts)

    @property
    def texts(self) -> list[str]:
        """Those of the blocks that are no files."""
        return [text for text, is_file in self._parts if not is_file]

    def around(self, data: Json, added_field: str | None = None) -> WithAttachments:
        """The result with this data. Files that its structured content does not mention are listed beside that."""
        if self._placeholders and self.structured is not None:
            mentioned = text_of(data)
            if left := [text for text in self._placeholders.values() if text not in mentioned]:
                data = {"data": data, "attachments": left}
        return WithAttachments(data, self._files.attachments, tuple(self._links), added_field)

    def _part(self, block: types.ContentBlock | JsonObject) -> tuple[str, bool]:
        if isinstance(block, dict):
            if block["type"] == "text":
                return block["text"], False
            block = _BLOCK.validate_python(block)
        content = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(content, types.TextContent | types.TextResourceContents):
            return content.text, False
        if isinstance(content, types.ResourceLink):
            self._links.append(clean(content.uri))
            return f"[{content.name} at {content.uri}]", False
        encoded, name = (
            (content.blob, content.uri) if isinstance(content, types.BlobResourceContents) else (content.data, "")
        )
        try:
            placeholder = self._files.add(base64.b64decode(encoded), name.partition("?")[0], content.mime_type)
        except ValueError:
            placeholder = f"[{content.mime_type}, which is not valid base64]"
        self._placeholders[encoded] = placeholder
        return placeholder, True

    def _replaced(self, value: Json, depth: int = 0) -> Json:
        if isinstance(value, str):
            for encoded, placeholder in self._placeholders.items():
                if len(encoded) >= _SHORTEST_COPY or (encoded and encoded == value):
                    value = value.replace(encoded, placeholder)
        elif isinstance(value, list) and depth <= MAX_DEPTH:
            return [self._replaced(item, depth + 1) for item in value]
        elif isinstance(value, dict) and depth <= MAX_DEPTH:
            return {key: self._replaced(item, depth + 1) for key, item in value.items()}
        return value


def without_files(message: str) -> str:
    """The text of a message that is too large to parse, without the base64 of its files."""
    return _ENCODED.sub(r"\1[a file that was not kept: the answer is too large]", message)
