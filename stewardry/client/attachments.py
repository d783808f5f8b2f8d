"""Uploading files, and reading those that a task has, through `Client.attachments`."""

import asyncio
import base64
import builtins
import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from stewardry import media
from stewardry.errors import InvalidInput
from stewardry.records.attachments import ID, MAX_AT_ONCE, MAX_BYTES, Attachment, plain_name
from stewardry.records.calls import Result
from stewardry.records.tasks import Task
from stewardry.records.values import clean
from stewardry.store import attachments, uploads
from stewardry.store.database import Database
from stewardry.tools import File

Attachable = File | bytes | os.PathLike[str] | str | Attachment
"""A file, its bytes or its path; or an upload, or its id."""


class Attachments:
    def __init__(self, database: Database, get: Callable[[str], Awaitable[Task]]) -> None:
        self._database, self._get = database, get

    async def upload(self, file: File | bytes | os.PathLike[str] | str, *, requester: str | None = None) -> Attachment:
        """Store a picture or a PDF, whose id a goal or a message can then have for a day. Raises `InvalidInput`.

        Args:
            file: The file, its bytes or its path.
            requester: Whose it is, if it is to count against their quota and to be for their tasks alone.
        """
        return await self._database.write(uploads.add, await examined(file), clean(requester))

    async def ids(self, files: Sequence[Attachable] | None) -> builtins.list[str] | None:
        """Return an id for each file, uploading those that have none. Nothing is stored unless all can be used."""
        listed = [files] if isinstance(files, str | bytes | os.PathLike | File | Attachment) else [*(files or ())]
        if len(listed) > MAX_AT_ONCE:
            raise InvalidInput(f"There are {len(listed):,} attachments, and the limit is {MAX_AT_ONCE}.")
        ready = [await _id_or_examined(file) for file in listed]
        return [
            file if isinstance(file, str) else (await self._database.write(uploads.add, file, None)).id
            for file in ready
        ] or None

    async def ensure_quota(self, requester: str | None) -> None:
        """Raise `QuotaSpent` if a requester, or this client's tenant, may upload nothing more for now."""
        await self._database.read(uploads.ensure_quota, clean(requester), 0)

    async def ensure_own(self, ids: Sequence[str], requester: str) -> None:
        """Raise `InvalidInput` unless a requester has uploaded each of these."""
        await self._database.read(uploads.usable, ids, requester, self._database.tenant, own=True)

    async def list(
        self, task_id: str, *, sender: str | None = None, id: str | None = None
    ) -> builtins.list[Attachment]:
        """Return a task's files, oldest first; or only those that `sender` gave it, or the one with an `id`."""
        return await self._database.read(attachments.of_task, (await self._get(task_id)).key, clean(sender), clean(id))

    async def latest(self, task: Task) -> builtins.list[Attachment]:
        """Return the files that are shown with a task's items: its latest 20, people's before tools'."""
        return await self._database.read(attachments.latest, task.key)

    async def read(self, task_id: str, id: str, *, for_model: bool = False) -> bytes:
        """Return one of a task's files as it came, or with `for_model` the copy that a model is given."""
        key, id = (await self._get(task_id)).key, clean(id)
        if for_model:
            content = (await self._database.read(attachments.for_model, key, [id])).get(id)
        else:
            content = await self._database.read(attachments.content, key, id)
        if content is None:
            raise InvalidInput(f"{task_id} has no attachment {id}{' that a model can take' * for_model}.")
        return content

    async def with_contents(self, task: Task, result: Result) -> Result:
        """Return one of a task's results with each attachment's `base64`, unless its file has been pruned."""
        whole = []
        for attachment in result.attachments:
            content = await self._database.read(attachments.content, task.key, attachment.id)
            encoded = attachment.base64 or base64.b64encode(content or b"").decode()
            whole.append(attachment.model_copy(update={"base64": encoded}))
        return result.model_copy(update={"attachments": tuple(whole)})


async def _id_or_examined(file: Attachable) -> str | media.Examined:
    if isinstance(file, Attachment):
        return file.id
    return file if isinstance(file, str) and ID.fullmatch(file) else await examined(file)


async def examined(file: File | bytes | os.PathLike[str] | str) -> media.Examined:
    """Read a file for a goal or a message. Raises `InvalidInput` unless a model can take it."""
    if isinstance(file, str | os.PathLike):
        file = await asyncio.to_thread(read_file, Path(file))
    elif isinstance(file, bytes | bytearray | memoryview):
        file = File(bytes(file))
    elif not isinstance(file, File):
        raise InvalidInput(f"An attachment should be a path, bytes, a File or an id, not {type(file).__name__}.")
    name = plain_name(file.name) or "The file"
    if len(file.content) > MAX_BYTES:
        raise too_large(name)
    found = await media.examine(file.content, file.name)
    if found.attachment.problem:
        raise InvalidInput(f"{name} cannot be attached: it {found.attachment.problem}.")
    return found


def read_file(path: Path) -> File:
    """Read a file, and stop just past the limit. Raises `InvalidInput`."""
    try:
        with path.expanduser().open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"{path!s:.300} cannot be attached: {getattr(error, 'strerror', error)}.") from None
    if len(content) > MAX_BYTES:
        raise too_large(path.name)
    return File(content, path.name)


def too_large(name: str) -> InvalidInput:
    return InvalidInput(f"{name} cannot be attached: it is over the limit of {MAX_BYTES:,} bytes.")
