"""Bodies of the type `multipart/form-data`. The model writes each file in one as text."""

from collections.abc import Iterable
from hashlib import sha256

import httpx2

from stewardry.records import schemas
from stewardry.records.values import Json, JsonObject, as_text

MULTIPART = "multipart/form-data"
_FILE: JsonObject = {
    "type": "object",
    "properties": {
        "filename": {"type": "string", "pattern": r"^(?!\.\.?$)[^/\\\x00-\x1f]+$"},
        "text": {"type": "string", "description": "The file's whole content."},
    },
    "required": ["filename", "text"],
    "additionalProperties": False,
}


def is_binary(schema: Json, root: JsonObject) -> bool:
    """Whether a schema stands for raw bytes, as OpenAPI 3.0 or 3.1 writes that."""
    return any(
        option.get("format") == "binary" or ("contentMediaType" in option and "type" not in option)
        for option in schemas.branches(schema, root)
    )


def file_fields(fields: JsonObject, root: JsonObject) -> JsonObject:
    """Return the schema that the model is given for each field that is a file, or a list of files."""
    found = {}
    for name, field in fields.items():
        about = {"description": field["description"]} if isinstance(field, dict) and "description" in field else {}
        if is_binary(field, root):
            found[name] = _FILE | about
        elif any(is_binary(item, root) for item in schemas.inside(schemas.branches(field, root), 0, root)):
            found[name] = {"type": "array", "items": _FILE, "minItems": 1} | about
    return found


def encoded(fields: Iterable[tuple[str, str, str | None]], files: JsonObject) -> tuple[str, bytes]:
    """Return a body's `Content-Type` and its bytes. Each of `fields` has a name, a text and perhaps a media type.

    Files go last, as Box and S3 demand. The boundary follows from the content, so that a resend is the same request.
    """
    parts: list[tuple[str, tuple[str | None, str, str | None]]]
    parts = [(name, (None, text, media_type)) for name, text, media_type in fields]
    for name, value in files.items():
        parts += [
            (name, (file["filename"], file["text"], None)) for file in (value if isinstance(value, list) else [value])
        ]
    boundary = sha256(as_text(parts).encode()).hexdigest()[:40]
    content_type = f"{MULTIPART}; boundary={boundary}"
    request = httpx2.Request("POST", "/", files=parts, headers={"Content-Type": content_type})
    return content_type, request.read() or f"--{boundary}--\r\n".encode()
