"""Splitting Markdown into passages, each of which is clear alone."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from stewardry.documents.tables import read_row

PASSAGE_BYTES = 900
"""About as much as a small embedding model reads."""
_HEADING = 100
"""Characters of a heading, a caption or a row's name that are repeated."""
_HEADER = 300
"""Bytes of a table's header that leave room for rows."""
_UNDER_HEADER = re.compile(r"(?=.*\|)(?=.*-)[-:| ]+")


def split_passages(text: str) -> Iterator[str]:
    """Yield passages. Each starts with the headings that it stands under, and with its table's header."""
    context: list[str] = []
    body = ""
    for above, part in _parts(text):
        if body and (above != context or len((body + part).encode()) > PASSAGE_BYTES):
            yield "\n".join([*context, body]).strip()
            body = ""
        context, body = above, f"{body}{part}\n"
    yield "\n".join([*context, body]).strip()


def _parts(text: str) -> Iterator[tuple[list[str], str]]:
    """Yield the pieces that are kept whole, each with the lines that must stand above it."""
    headings: dict[int, str] = {}
    bare = 0  # The level of the last heading, while nothing stands under it.
    for block in filter(str.strip, re.split(r"\n\s*\n|(?<=\n)(?=#{1,6} )", "\n".join(text.splitlines()))):
        lines = block.strip("\n").split("\n")
        if heading := re.match("#{1,6}(?= )", lines[0]):
            if bare >= heading.end():
                *above, last = headings.values()
                yield above, last
            bare = heading.end()
            headings = {level: title for level, title in headings.items() if level < bare}
            headings[bare] = lines[0][:_HEADING]
            lines = lines[len(lines[0]) <= _HEADING :]
        for header, part in _block(lines):
            bare = 0
            yield [*headings.values(), *header], part
    if bare:
        *above, last = headings.values()
        yield above, last


def _block(lines: Sequence[str]) -> Iterator[tuple[list[str], str]]:
    """Yield the pieces of a paragraph or a table. A short line right above a table is its caption."""
    rule = next((at for at in range(1, len(lines) - 1) if _UNDER_HEADER.fullmatch(lines[at])), None)
    if rule is None:
        yield from (([], piece) for piece in _pieces(lines))
        return
    before, header, rows = lines[: rule - 1], lines[rule - 1], lines[rule + 1 :]
    caption = [line[:_HEADING] for line in before] if len(before) == 1 else []
    too_wide = len(header.encode()) > _HEADER
    if caption != before:
        yield from (([], piece) for piece in _pieces(before))
    names = read_row(header)
    if too_wide:  # No passage would have the name of an empty column.
        yield from ((caption, piece) for piece in _pieces([header]))
    for row in rows:
        if too_wide or len(row.encode()) > PASSAGE_BYTES:
            yield from ((caption + above, piece) for above, piece in _named_cells(names, read_row(row)))
        else:
            yield [*caption, header], row


def _named_cells(names: Sequence[str], cells: Sequence[str]) -> Iterator[tuple[list[str], str]]:
    """Yield a row that cannot stand under its header as lines of "name: value", all under the first of them."""
    named = [(f"{name[:_HEADING]}: " * bool(name), cell) for name, cell in zip_longest(names, cells, fillvalue="")]
    lines = [name + piece for name, cell in named for piece in _pieces([cell])]
    if lines:
        first = lines[0][:_HEADING]
        rest = lines[first == lines[0] :] or [""]
        rest[-1] += "\n"  # The next row may begin with the same cell.
        yield from (([first], line) for line in rest)


def _pieces(lines: Sequence[str]) -> Iterator[str]:
    """Yield a paragraph whole if it fits in a passage, or else line by line. Only a line that is too long is split."""
    whole = "\n".join(lines)
    for line in filter(None, [whole] if len(whole.encode()) <= PASSAGE_BYTES else lines):
        size = len(line.encode())
        yield from [line] if size <= PASSAGE_BYTES else textwrap.wrap(line, PASSAGE_BYTES * len(line) // size)
