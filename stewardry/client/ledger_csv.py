"""The ledger as CSV that a spreadsheet opens as text."""

import csv
import io
import unicodedata
from collections.abc import Sequence
from datetime import UTC

from stewardry.records.trajectories import LedgerRow
from stewardry.records.values import Json, Record, as_text


class CsvPiece(Record):
    text: str
    rows: int


def ledger_csv(rows: Sequence[LedgerRow], *, headings: bool) -> CsvPiece:
    """The rows as CSV. Before the headings is a byte order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    if headings:
        text.write("\ufeff")
        writer.writerow(LedgerRow.model_fields)
    for row in rows:
        plain = {"at": row.at.astimezone(UTC).isoformat(timespec="milliseconds"), "approvers": ", ".join(row.approvers)}
        writer.writerow(map(_cell, (dict(row) | plain).values()))
    return CsvPiece(text=text.getvalue(), rows=len(rows))


def _cell(value: Json) -> str:
    """A value as a cell's text.

    A leading apostrophe keeps a formula from running, and a long id from being rounded to 15 digits.
    """
    text = "" if value is None else as_text(value)
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text))).strip()
    return f"'{text}" if visible.startswith(("=", "+", "-", "@")) or (visible.isdigit() and len(visible) > 15) else text
