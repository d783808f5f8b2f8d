"""Reading a PDF's text, its headings and its ruled tables."""

import io
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import Any

import pdfplumber
from pdfminer.pdfdocument import PDFEncryptionError
from pdfplumber.page import Page
from pdfplumber.table import Table

from stewardry.documents import limits
from stewardry.documents.tables import write_table
from stewardry.errors import InvalidInput, cause

_WORD_GAP = 0.15
"""In font sizes. The library's default is 3 points, which joins the words of small print."""
_HEADING = 1.15
"""How many times as large as the body's text a heading is, at least."""
_MARGIN = 0.2
"""The share of a page's height, at its top and its bottom, in which a table may be broken."""
_STAMP = 50
"""A scan can have so many characters of real text: a page number, or the scanner's name."""


@dataclass
class _Paragraph:
    text: str
    size: int
    top: float
    bottom: float


@dataclass
class _Table:
    rows: list[list[str]]
    columns: list[float]
    """Where each one starts."""
    top: float
    page: int
    at_top: bool
    at_bottom: bool


def read_pdf(data: bytes) -> tuple[str, list[int]]:
    """Return a PDF as Markdown, and the numbers of the pages whose text, if they have any, cannot be read."""
    blocks: list[_Paragraph | _Table] = []
    unread, length = [], 0
    try:
        with pdfplumber.open(io.BytesIO(data)) as pdf:
            if (pages := len(pdf.pages)) > limits.MAX_PAGES:
                raise InvalidInput(f"has {pages:,} pages, and the limit is {limits.MAX_PAGES:,}; split it")
            for page in pdf.pages:
                legible = page.filter(lambda item: not item.get("text", "").startswith("(cid:"))
                limits.check_length(length := length + len(legible.chars))
                if _is_unread(page, legible):
                    unread.append(page.page_number)
                _mark_superscripts(legible)
                blocks += _blocks(legible)
                page.close()
    except InvalidInput:
        raise
    except Exception as error:  # A damaged file can raise anything, which the library wraps only at times.
        if any(isinstance(reason, PDFEncryptionError) for reason in (error, *error.args)):
            raise InvalidInput("is encrypted; save a copy without a password") from None
        raise InvalidInput(f"is damaged, or is not a PDF ({cause(error)[:200]})") from None
    if len(unread) == pages:
        raise InvalidInput("has no text that can be read; if it is a scan, run OCR on it first")
    return _markdown(blocks), unread


def _is_unread(page: Page, legible: Page) -> bool:
    """Say whether a page is blank, a scan, or mostly in a font that does not say which letters it draws."""
    scanned = sum(image["width"] * image["height"] for image in page.images) > page.width * page.height * 0.8
    return len(legible.chars) * 2 <= len(page.chars) or (scanned and len(legible.chars) < _STAMP)


def _mark_superscripts(page: Page) -> None:
    """Put `^` before raised digits that follow a figure, or a footnote's 1 would make 501 of 50."""
    for before, char in pairwise(page.chars):
        size = before["size"]
        raised = char["size"] < size * 0.9 and size * 0.15 < before["bottom"] - char["bottom"] < size
        if raised and before["text"][-1:] in "0123456789.," and char["text"].isdigit():
            char.update(text=f"^{char['text']}", top=before["top"], bottom=before["bottom"], doctop=before["doctop"])


def _blocks(page: Page) -> list[_Paragraph | _Table]:
    """Return a page's paragraphs in the order that they were drawn, which keeps columns apart, and its tables."""
    tables = [table for table in page.find_tables() if len(table.rows) > 1 and len(table.columns) > 1]
    cells = [cell for table in tables for cell in table.cells]

    def outside(item: dict[str, Any]) -> bool:
        x, y = (item["x0"] + item["x1"]) / 2, (item["top"] + item["bottom"]) / 2
        return not any(top <= y < bottom and left <= x < right for left, top, right, bottom in cells)

    paragraphs: list[_Paragraph] = []
    for line in page.filter(outside).extract_text_lines(use_text_flow=True, x_tolerance_ratio=_WORD_GAP):
        size = round(median_low(char["size"] for char in line["chars"]))
        if paragraphs and (last := paragraphs[-1]).size == size and abs(line["top"] - last.bottom) < size * 0.75:
            last.text, last.bottom = f"{last.text}\n{line['text']}", line["bottom"]
        else:
            paragraphs.append(_Paragraph(line["text"], size, line["top"], line["bottom"]))
    blocks: list[_Paragraph | _Table] = [*paragraphs]
    for table in (_table(page, table) for table in tables):
        # After the nearest block above it: a page's footer is often drawn first.
        above = [(block.top, index) for index, block in enumerate(blocks) if block.top <= table.top]
        blocks.insert(max(above)[1] + 1 if above else 0, table)
    return blocks


def _table(page: Page, table: Table) -> _Table:
    """Return a table's text, with a cell that spans rows repeated in each."""
    rows = [[cell or "" for cell in row] for row in table.extract(x_tolerance_ratio=_WORD_GAP)]
    bottoms: dict[int, float] = {}
    for number, row in enumerate(table.rows):
        for column, cell in enumerate(row.cells):
            if cell:
                bottoms[column] = cell[3]
            elif bottoms.get(column, row.bbox[1]) > row.bbox[1]:
                rows[number][column] = rows[number - 1][column]
    margin, (_, top, _, bottom) = page.height * _MARGIN, table.bbox
    columns = sorted({cell[0] - table.bbox[0] for cell in table.cells})
    return _Table(rows, columns, top, page.page_number, top < page.bbox[1] + margin, bottom > page.bbox[3] - margin)


def _markdown(blocks: list[_Paragraph | _Table]) -> str:
    """Join the blocks. Large type makes a heading, and a table that goes on overleaf stays one table."""
    characters: Counter[int] = Counter()
    for block in blocks:
        if isinstance(block, _Paragraph):
            characters[block.size] += len(block.text)
    body = max(characters, key=characters.__getitem__, default=0)
    headings = sorted((size for size in characters if size > body * _HEADING), reverse=True)
    parts: list[str | list[list[str]]] = []
    previous, rows, lines_between = None, [], 0
    for block in blocks:
        if isinstance(block, _Table):
            if previous and lines_between <= 4 and _continues(previous, block):  # A footer and a running head.
                rows += block.rows[block.rows[0] == rows[0] :]
            else:
                parts.append(rows := [*block.rows])
            previous, lines_between = block, 0
        elif block.size in headings:
            parts.append("#" * min(headings.index(block.size) + 1, 6) + " " + " ".join(block.text.split()))
            previous = None
        else:
            parts.append(block.text)
            lines_between += block.text.count("\n") + 1
    return "\n\n".join(part if isinstance(part, str) else write_table(part) for part in parts)


def _continues(first: _Table, second: _Table) -> bool:
    """Say whether a table is the rest of one that reached the bottom of the page before."""
    return (
        second.page == first.page + 1
        and first.at_bottom
        and second.at_top
        and len(first.columns) == len(second.columns)
        and all(abs(left - right) < 2 for left, right in zip(first.columns, second.columns, strict=True))
    )
