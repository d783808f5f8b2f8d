"""Finding what a file is from its content, and making the copy of it that a model is given.

A provider that cannot take a file refuses the whole request, and every later one that has it. So a file gets a copy
only once it has been read to its end, and the copy is within the tightest limits, which are Anthropic's.
"""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from typing import TYPE_CHECKING

import filetype

from stewardry.records.attachments import Attachment, id_from, plain_name

if TYPE_CHECKING:
    from PIL.Image import Image

LONGEST_SIDE = 1568
MAX_PIXELS = 40_000_000
"""That are decoded. A JPEG is decoded at a fraction of its size, and so may have more."""
MAX_PAGES = 100
MAX_PDF_BYTES = 10_000_000
UNKNOWN, PDF = "application/octet-stream", "application/pdf"
PICTURES = {
    "image/png": "PNG",
    "image/apng": "PNG",
    "image/jpeg": "JPEG",
    "image/gif": "GIF",
    "image/webp": "WEBP",
}
"""Pillow is allowed no other decoder."""

_TAKEN_BY_ALL = ("image/png", "image/jpeg")
_MAX_PICTURE_BYTES = 2_000_000
_PDF_HEADER, _PDF_HEADER_WITHIN = b"%PDF-", 1024
_threads = ThreadPoolExecutor(2, "media")
"""They are few, since a decoded picture takes up to 160 MB."""
logging.getLogger("pypdf").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Examined:
    attachment: Attachment
    """Its id follows from its content."""
    digest: bytes
    content: bytes
    for_model: bytes | None = None
    """None if the model gets the content itself, or nothing."""


class _Unfit(Exception):
    """Its message is an `Attachment.problem`."""


def media_type(content: bytes) -> str:
    """A file's type, by its first bytes."""
    found: str | None = filetype.guess_mime(content[:8192]) if content else None
    return found or (PDF if _PDF_HEADER in content[:_PDF_HEADER_WITHIN] else UNKNOWN)


async def examine(content: bytes, name: str | None = None) -> Examined:
    """Read a file, off the event loop. One that no model can take has a `problem`; nothing is raised."""
    return await asyncio.get_running_loop().run_in_executor(_threads, examine_now, content, name)


def examine_now(content: bytes, name: str | None = None) -> Examined:
    """As `examine`, on this thread."""
    digest, found = sha256(content).digest(), media_type(content)
    attachment = Attachment(id=id_from(digest), media_type=found, name=plain_name(name), size=len(content))
    try:
        copy, measures = _copy_for_model(content, found)
    except _Unfit as unfit:
        return Examined(attachment.model_copy(update={"problem": str(unfit)}), digest, content)
    of_copy = {"model_media_type": media_type(copy), "model_size": len(copy), **measures}
    return Examined(attachment.model_copy(update=of_copy), digest, content, None if copy == content else copy)


def _copy_for_model(content: bytes, found: str) -> tuple[bytes, dict[str, int]]:
    if not content:
        raise _Unfit("is empty")
    if found != PDF and found not in PICTURES:
        what = "is not" if found == UNKNOWN else f"is {found}, and not"
        raise _Unfit(f"{what} a PNG, JPEG, GIF, WebP or PDF")
    try:
        return _pdf(content) if found == PDF else _picture(content, PICTURES[found])
    except _Unfit:
        raise
    except Exception:  # Decoders raise all kinds for bad input.
        raise _Unfit(f"begins as {found}, but is damaged or cut short") from None


def _pdf(content: bytes) -> tuple[bytes, dict[str, int]]:
    from pypdf import PdfReader, PdfWriter

    if len(content) > MAX_PDF_BYTES:
        raise _Unfit(f"is a PDF of {len(content):,} bytes, and the limit is {MAX_PDF_BYTES:,}")
    copy = content[content.index(_PDF_HEADER) :]
    reader = PdfReader(BytesIO(copy))
    if reader.is_encrypted and not reader.decrypt(""):
        raise _Unfit("is a PDF that needs a password; print it to a new one that has none")
    if not 0 < (pages := len(reader.pages)) <= MAX_PAGES:
        raise _Unfit(f"has {pages:,} pages, and a PDF may have 1 to {MAX_PAGES}")
    if reader.is_encrypted:  # It only restricts editing or printing, but providers refuse that too.
        PdfWriter(clone_from=reader).write(plain := BytesIO())
        copy = plain.getvalue()
    return copy, {"pages": pages}


def _picture(content: bytes, decoder: str) -> tuple[bytes, dict[str, int]]:
    from PIL import Image, ImageOps

    too_large = _Unfit(f"is a picture of too many pixels; scale it down to {MAX_PIXELS:,} or fewer")
    try:
        Image.open(BytesIO(content), formats=[decoder]).verify()
        picture: Image.Image = Image.open(BytesIO(content), formats=[decoder])
    except Image.DecompressionBombError:
        raise too_large from None
    is_small = max(picture.size) <= LONGEST_SIDE and len(content) <= _MAX_PICTURE_BYTES
    longest = max(picture.size)
    picture.draft(None, (picture.width * LONGEST_SIDE // longest + 1, picture.height * LONGEST_SIDE // longest + 1))
    if picture.width * picture.height > MAX_PIXELS:
        raise too_large
    picture.load()
    is_plain = picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA") and not getattr(picture, "is_animated", False)
    # EXIF may turn a picture, and may say where it was taken.
    if not (is_small and is_plain and media_type(content) in _TAKEN_BY_ALL and not picture.getexif()):
        picture = ImageOps.exif_transpose(picture)
        content = _encoded(picture := _scaled(picture), lossless=decoder != "JPEG")
    return content, {"width": picture.width, "height": picture.height}


def _scaled(picture: "Image") -> "Image":
    if picture.mode.startswith("I"):  # Converting 16 bits to 8 would clip them.
        picture = picture.point(lambda level: level / 256)
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.info.clear()
    return picture


def _encoded(picture: "Image", *, lossless: bool) -> bytes:
    """A PNG if that is wanted and is small enough, and otherwise a JPEG."""
    from PIL import Image

    if lossless:
        picture.save(png := BytesIO(), "PNG")
        if png.tell() <= _MAX_PICTURE_BYTES:
            return png.getvalue()
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    flat.save(jpeg := BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()
