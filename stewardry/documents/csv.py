"""Reading CSV, as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

from stewardry.documents import limits
from stewardry.documents.tables import header_index, width, write_table
from stewardry.errors import InvalidInput


def read_csv(text: str) -> str:
    """Return a Markdown table. Cells stay as they are written, so that "007" and "1,50" do too."""
    limits.check_length(len(text))
    stated = re.match(r'"?sep=(.)"?(?=[\r\n])', text)  # Excel's own way to name the delimiter.
    delimiter = stated[1] if stated else max("\t;,|", key=lambda candidate: _even_rows(text, candidate))
    lines = io.StringIO(text[stated.end() if stated else 0 :], newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    try:
        for row in reader:
            if width(row):
                rows[line] = row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f"line {line} is not valid CSV ({error}); check its quotes") from None
    table = list(rows.values())
    columns = len(table[header_index(table)]) if table else 0
    for line, row in rows.items():
        if width(row) > columns:  # Its values would stand under the wrong names.
            raise InvalidInput(
                f"line {line} has {width(row)} cells, and the header has {columns}; "
                f"put a cell that holds {delimiter!r} in quotes"
            )
    return write_table(table)


def is_tab_separated(text: str) -> bool:
    """Say whether text is a sheet, which Excel saves as .txt: rows with the same number of tabs, and no indents."""
    try:
        rows = [*filter(width, csv.reader(io.StringIO(text, newline=""), delimiter="\t", strict=True))]
    except csv.Error:
        return False
    return len(rows) > 1 and width(rows[0]) > 1 and bool(rows[0][0]) and len(set(map(len, rows))) == 1


def _even_rows(text: str, delimiter: str) -> int:
    """Count the first rows that a delimiter splits into the same number of cells, or 0 if it leaves most whole.

    `csv.Sniffer` gives up on a title above the header, and takes decimal commas for delimiters.
    """
    lengths: Counter[int] = Counter()
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        lengths.update(len(row) for row in islice(filter(width, reader), 200))
    whole = lengths.pop(1, 0)
    return max(lengths.values(), default=0) if lengths.total() >= whole else 0
