"""The erased parts of audit entries that still wait for the later entry which accounts for them."""

import sqlite3
from collections.abc import Iterable, Iterator


class MissingParts:
    """They are kept in a temporary file, since after years of pruning they are most of the log."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("")
        self._file.execute(
            "create table missing (excuse, number, part, primary key (excuse, number, part)) without rowid"
        )

    def add(self, number: int, part: str, excuse: str) -> None:
        """`excuse` is what a later entry must name: the part's digest, or its task's key."""
        self._file.execute("insert or ignore into missing values (?, ?, ?)", (excuse, number, part))

    def excuse(self, excuses: Iterable[str]) -> None:
        self._file.executemany("delete from missing where excuse = ?", ((excuse,) for excuse in excuses))

    def left(self) -> Iterator[tuple[int, str]]:
        """Yield the entry's number and the part's name, for each that nothing has accounted for."""
        return self._file.execute("select number, part from missing order by number, part")

    def close(self) -> None:
        self._file.close()
