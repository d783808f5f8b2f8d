"""An export of the audit log, and verifying one with no server. It is a checkpoint, and then a line for each entry."""

import json
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, StrictInt, ValidationError

from stewardry.audit.chain import LogCheck
from stewardry.errors import InvalidInput, Refused
from stewardry.records.audit import AuditCheckpoint, Verification
from stewardry.records.values import Record
from stewardry.store import audit
from stewardry.store.database import Database

MAX_LINE = 64 * 2**20


class _Line(Record):
    number: Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)]
    entry: str
    who: str | None
    detail: str | None
    hash: Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")]


async def lines(database: Database, checkpoint: AuditCheckpoint) -> AsyncIterator[str]:
    """Yield the export that ends at a checkpoint, many lines at a time."""
    yield checkpoint.model_dump_json() + "\n"
    last = audit.BEFORE_ALL
    while last < checkpoint.number and (rows := await database.read(audit.after, last)):
        yield "".join(_line(row) for row in rows if row.number <= checkpoint.number)
        last = rows[-1].number
    if await database.read(audit.erased_after, checkpoint.number):
        raise Refused("Something was erased or pruned during the export, which would not verify. Export again.")


def _line(row: audit.StoredEntry) -> str:
    fields = {"number": row.number, "entry": row.entry, "who": row.who, "detail": row.detail}
    return json.dumps(fields | {"hash": (row.hash or b"").hex()}) + "\n"


def verify(path: Path, public_keys: Collection[str] = (), kept: Sequence[AuditCheckpoint] = ()) -> Verification:
    """Verify an export. Raises `InvalidInput` if the file is none.

    Args:
        public_keys: Its checkpoint must be signed by one of these.
        kept: Earlier checkpoints that it must agree with.
    """
    numbered = _read_lines(path)
    own = _checkpoint(path, *next(numbered, (1, b"")))
    if foreign := [each for each in kept if own.tenant not in (None, each.tenant)]:
        other = f"the tenant {foreign[0].tenant}" if foreign[0].tenant else "the whole log"
        raise InvalidInput(f"{path} is the log of the tenant {own.tenant}, and a checkpoint given is of {other}.")
    with LogCheck(own.tenant, [("on the first line", own), *(("that you kept", each) for each in kept)]) as log:
        for place, text in numbered:
            try:
                line = _Line.model_validate_json(text)
            except ValidationError:
                log.damage.add(f"Line {place} is not an entry.")
            else:
                log.add(line.number, line.entry, line.who, line.detail, bytes.fromhex(line.hash))
        log.finish()
    problems, notes = log.damage.shown + log.disagreements.shown, log.notes
    if log.chain.number > own.number:
        problems.append(f"The entries after {own.number} come after the checkpoint: they were added to the file.")
    if public_keys and own.key not in public_keys:
        signer = f"signed by the key {own.key}, which is not one of yours" if own.key else "not signed"
        problems.append(f"The checkpoint on the first line is {signer}.")
    elif not public_keys:
        notes.append("No public key was given, so whoever had this file could have rewritten all of it.")
    return Verification(problems=problems, notes=notes, entries=log.chain.number, checkpoint=own)


def read_checkpoints(path: Path) -> list[AuditCheckpoint]:
    """Read a file that has a checkpoint on each line. Raises `InvalidInput`."""
    if found := [_checkpoint(path, place, text) for place, text in _read_lines(path)]:
        return found
    raise InvalidInput(f"{path} is empty. `stewardry audit checkpoint >> FILE` adds a checkpoint to it.")


def _checkpoint(path: Path, place: int, text: bytes) -> AuditCheckpoint:
    try:
        return AuditCheckpoint.model_validate_json(text)
    except ValidationError:
        raise InvalidInput(
            f"Line {place} of {path} is not a checkpoint. An export begins with one; `audit checkpoint` prints one."
        ) from None


def _read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for place, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if line.strip():
                    yield place, line.encode()
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. If it is compressed, or saved as UTF-16, convert it.") from None
