"""Reading a Word document, by way of HTML."""

import io
import zipfile

import mammoth

from stewardry.documents import limits
from stewardry.documents.html import read_html
from stewardry.errors import InvalidInput, cause

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
"""How both an encrypted docx and a .doc begin."""


def read_docx(data: bytes) -> str:
    """Return a document as Markdown, as it reads with its tracked changes accepted."""
    if data.startswith(_COMPOUND_FILE):
        raise InvalidInput("has a password, or is in Word's old format; save it as docx without one")
    try:
        _check_unpacked_size(data)
        html = mammoth.convert_to_html(
            io.BytesIO(data),
            style_map="p[style-name='Title'] => h1:fresh",
            include_embedded_style_map=False,
            convert_image=mammoth.images.img_element(lambda image: {}),
        ).value
    except InvalidInput:
        raise
    except Exception as error:  # The library has no error of its own.
        raise InvalidInput(f"is damaged, or is not a docx ({cause(error)})") from None
    return read_html(html)


def _check_unpacked_size(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
    xml = [part for part in parts if part.filename.lower().endswith((".xml", ".rels"))]
    for counted, limit, unit in (
        (xml, limits.MAX_XML_BYTES, "bytes of XML"),
        (parts, limits.MAX_UNPACKED_BYTES, "bytes"),
    ):
        if sum(part.file_size for part in counted) > limit:
            raise InvalidInput(f"unpacks to more than the limit of {limit:,} {unit}; split it")
