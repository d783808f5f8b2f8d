"""The ledger as CSV that a spreadsheet opens as text."""

import csv
import io
import unicodedata
from collections.abc import Iterable
from datetime import UTC

from stewardry.records.trajectories import LedgerRow
from stewardry.records.values import Json, as_text


def ledger_csv(rows: Iterable[LedgerRow]) -> str:
    """The rows as CSV. It starts with a byte order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(LedgerRow.model_fields)
    for row in rows:
        plain = {"at": row.at.astimezone(UTC).isoformat(timespec="milliseconds"), "approvers": ", ".join(row.approvers)}
        writer.writerow(map(_cell, (dict(row) | plain).values()))
    return "\ufeff" + text.getvalue()


def _cell(value: Json) -> str:
    """A value as a cell's text.

    A leading apostrophe keeps a formula from running, and a long id from being rounded to 15 digits.
    """
    text = "" if value is None else as_text(value)
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text))).strip()
    return f"'{text}" if visible.startswith(("=", "+", "-", "@")) or (visible.isdigit() and len(visible) > 15) else text
