"""Reading a file of any supported format as Markdown, or saying why it cannot be read.

Each format's library is imported when it is needed, since every worker imports this module.
"""

import codecs
import mimetypes
import os
import re
from dataclasses import dataclass
from pathlib import Path

from stewardry.documents import limits
from stewardry.documents.csv import is_tab_separated, read_csv
from stewardry.errors import InvalidInput

FORMATS = "PDF, docx, HTML, CSV, Markdown or text"
_HTML = (".html", ".htm", ".xhtml")
_CSV = (".csv", ".tsv")
_SUFFIXES = (".pdf", ".docx", *_HTML, *_CSV, ".md", ".markdown", ".rst", ".txt")
_UNSUPPORTED = {
    ".doc": "is in Word's old format; save it as docx",
    ".docm .dotx .odt .rtf .pages": "is in a word processor's format that cannot be read; save it as docx",
    ".xls .xlsx .xlsm .xlsb .ods .numbers": "is a spreadsheet; save each sheet as CSV",
    ".ppt .pptx .odp": "is a presentation; save it as PDF",
    ".eml .msg .mht .mhtml .webarchive .epub .ps": "is in a format that cannot be read; print it to PDF",
    ".png .jpg .jpeg .gif .webp .bmp .tif .tiff .heic .svg": "is a picture; use OCR to make a PDF with text of it",
    ".zip .gz .tgz .tar .7z .rar": "is an archive; unpack it",
}
_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>])", re.IGNORECASE)


@dataclass(frozen=True)
class Document:
    text: str
    """Markdown."""
    warning: str | None = None
    """What to check: pages that gave no text."""


def read_document(path: Path, encoding: str | None = None) -> Document:
    """Read a file as Markdown. Raises `InvalidInput`, with the file's name and the cause.

    Args:
        encoding: That of a text, CSV or HTML file. The default is the one that it states, or else UTF-8.
    """
    try:
        document = _read(path, encoding)
        limits.check_length(len(document.text))
    except OSError as error:
        raise InvalidInput(f"{path}: cannot be read: {error.strerror}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    if not document.text.strip():
        raise InvalidInput(f"{path}: has no text")
    return document


def list_folder(folder: Path) -> tuple[list[Path], list[str]]:
    """Return the documents in a folder and below it, and a line for each other file that says why it is none.

    Hidden files and Office's lock files are in neither list. Only documents' suffixes count, so that a key or a
    program that lies beside them does not reach a prompt.
    """

    def refuse(error: OSError) -> None:
        raise InvalidInput(f"{error.filename}: cannot be read: {error.strerror}")

    documents, skipped = [], []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if path.suffix.lower() in _SUFFIXES and path.is_file():
                documents.append(path)
            else:
                skipped.append(
                    f"{path}: {_unsupported(path) or 'is not named as a document; if it is text, name it itself'}"
                )
    return documents, skipped


def _unsupported(path: Path) -> str | None:
    return next((why for suffixes, why in _UNSUPPORTED.items() if path.suffix.lower() in suffixes.split()), None)


def _read(path: Path, encoding: str | None) -> Document:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if why := _unsupported(path):
            raise InvalidInput(why)
        data = file.read(limits.MAX_BYTES + 1)
    is_pdf = suffix == ".pdf" or data.startswith(b"%PDF-")
    if len(data) > (limit := limits.MAX_BYTES if is_pdf or suffix == ".docx" else limits.MAX_TEXT_BYTES):
        raise InvalidInput(f"is larger than the limit of {limit:,} bytes; split it")
    if not data:
        raise InvalidInput("is empty")
    if is_pdf:
        from stewardry.documents.pdf import read_pdf

        text, unread = read_pdf(data)
        pages = f"page{'s' * (len(unread) > 1)} {', '.join(map(str, unread))}"
        return Document(text, f"little or no text is on {pages}; a scan needs OCR first" if unread else None)
    if suffix == ".docx":
        from stewardry.documents.docx import read_docx

        return Document(read_docx(data))
    return _read_text(path, data, encoding)


def _read_text(path: Path, data: bytes, encoding: str | None) -> Document:
    from stewardry.documents.encoding import decode

    _check_is_text(path, data, encoding)
    suffix = path.suffix.lower()
    is_html = suffix in _HTML or bool(_HTML_START.match(data))
    text = decode(data, encoding, is_html)
    if "\0" in text:
        raise InvalidInput(f"holds something other than text; save it as {FORMATS}")
    if is_html:
        from stewardry.documents.html import read_html

        text = read_html(text)
    elif suffix in _CSV or (suffix == ".txt" and is_tab_separated(text)):
        text = read_csv(text)
    return Document(text)


def _check_is_text(path: Path, data: bytes, encoding: str | None) -> None:
    may_have_nul = encoding or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if (b"\0" in data and not may_have_nul) or data.startswith(b"{\\rtf"):
        kind = mimetypes.guess_type(path)[0] or "text/"
        holds = "something other than text" if kind.startswith("text/") else kind
        raise InvalidInput(f"holds {holds}; save it as {FORMATS}")
