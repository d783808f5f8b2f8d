"""Writing rows of cells as a Markdown table, and reading them back."""

import re
from collections import Counter
from collections.abc import Sequence

Row = Sequence[str]


def header_index(rows: Sequence[Row]) -> int:
    """Return which row is the header: the first that reaches past the middle of a usual row. Above it is a title."""
    widths = [width(row) for row in rows[:200]]
    usual = max(Counter(widths).items(), key=lambda item: (item[1], item[0]))[0]
    return next(index for index, reach in enumerate(widths) if reach * 2 > usual)


def width(row: Row) -> int:
    """Return the number of a row's cells, up to the last that holds something."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1].strip()), 0)


def write_table(rows: Sequence[Row], caption: str = "") -> str:
    """Return a Markdown table without its empty rows and columns. Its caption and title are the line above it."""
    if not (rows := [row for row in rows if width(row)]):
        return caption
    start = header_index(rows)
    title = " ".join(" ".join([caption, *(cell for row in rows[:start] for cell in row)]).split())
    filled = {column for row in rows[start:] for column, cell in enumerate(row) if cell.strip()}
    header, *body = ([cell for column, cell in enumerate(row) if column in filled] for row in rows[start:])
    header += [""] * (len(filled) - len(header))
    return "\n".join([title, *map(_write_row, [header, ["---"] * len(header), *body])]).strip()


def _write_row(row: Row) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |"


def read_row(line: str) -> list[str]:
    """Return the cells of a line of a Markdown table."""
    cells = re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", line.strip()))
    return [cell.strip().replace("\\|", "|") for cell in cells]
