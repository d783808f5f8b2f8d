"""The files that tasks have. A task reads only its own: those of its goal, its messages and its tools' results."""

from collections.abc import Collection, Sequence
from uuid import UUID

from stewardry.errors import InvalidInput
from stewardry.media import Examined
from stewardry.records.attachments import ID, MAX_AT_ONCE, MAX_BYTES_PER_TASK, MAX_PER_TASK, Attachment
from stewardry.store import knowledge, uploads
from stewardry.store.session import Session

TASK_LIMIT = f"the limit for a task is {MAX_PER_TASK:,} files, or {MAX_BYTES_PER_TASK:,} bytes"


async def for_model(sql: Session, task: UUID, ids: Collection[str]) -> dict[str, bytes]:
    """The model's copies of some of a task's files, each of its `model_media_type`. An id that has none is absent.

    Masks and filters cannot read these, so first ask `TaskContext.withholds_attachments`.
    """
    rows = await sql.rows("attachments.for_model", task, list(ids)) if ids else []
    return {row["id"]: row["content"] for row in rows}


async def find(sql: Session, task: UUID, attachment_id: str) -> Attachment | None:
    return next(iter(await some(sql, task, [attachment_id] if ID.fullmatch(attachment_id) else [])), None)


async def some(sql: Session, task: UUID, ids: Sequence[str]) -> list[Attachment]:
    """Those of `ids` that a task has, in that order."""
    return [Attachment(**row["body"]) for row in await sql.rows("attachments.some", task, ids)] if ids else []


async def of_task(sql: Session, task: UUID, sender: str | None = None, only: str | None = None) -> list[Attachment]:
    """A task's files, oldest first; or those that one person gave it, or `only` the one with an id."""
    return [Attachment(**row["body"]) for row in await sql.rows("attachments.all", task, sender, only)]


async def latest(sql: Session, task: UUID) -> list[Attachment]:
    return [Attachment(**body) for body in await sql.value("attachments.latest", task) or ()]


async def content(sql: Session, task: UUID, attachment_id: str) -> bytes | None:
    """A file as it came."""
    found: bytes | None = await sql.value("attachments.content", task, attachment_id)
    return found


async def add_from_tool(sql: Session, task: UUID, file: Examined) -> Attachment | None:
    """Store a file that a tool returned. None if the task has no room for it. The caller holds the task's lock."""
    if had := await find(sql, task, file.attachment.id):
        return had.model_copy(update={"name": file.attachment.name})
    if not await _has_room(sql, task, [file.attachment], from_tool=True):
        return None
    attachment = await uploads.save_content(sql, file)
    await sql.run("attachments.add_from_tool", task, attachment.id, file.digest, attachment)
    return attachment


async def ensure_addable(sql: Session, task: UUID, ids: Sequence[str], user: str | None) -> list[str]:
    """Return those of some ids that a task of `user` lacks. Raises `InvalidInput` unless it can be given them all."""
    had = {attachment.id for attachment in await some(sql, task, ids)}
    new = [attachment_id for attachment_id in ids if attachment_id not in had]
    if not new:
        return new
    usable = await uploads.usable(sql, new, user, await sql.value("attachments.tenant", task))
    if not await _has_room(sql, task, usable, from_tool=False):
        raise InvalidInput(f"The task has no room for these attachments: {TASK_LIMIT}.")
    return new


async def add_uploads(
    sql: Session, task: UUID, ids: Sequence[str], user: str | None, sender: str | None = None
) -> list[Attachment]:
    """Give a task some uploads, all or none, and return their references. Raises `InvalidInput`."""
    if new := await ensure_addable(sql, task, ids, user):
        await sql.run("attachments.add_uploads", task, new, sender, uploads.LIFETIME)
    return await some(sql, task, ids)


async def mark_shown(sql: Session, task: UUID, ids: Sequence[str]) -> None:
    if ids:
        await sql.run("attachments.mark_shown", task, ids)


async def set_goal(sql: Session, task: UUID, attachments: Sequence[Attachment]) -> None:
    if attachments:
        await sql.run("attachments.set_goal", task, attachments)


async def pass_on(sql: Session, task: UUID, other: UUID, text: str) -> list[Attachment]:
    """Let another task read those of a task's files that a text names, as a sub-agent's goal may. Returns them."""
    named = (await some(sql, task, list(dict.fromkeys(ID.findall(text)))))[:MAX_AT_ONCE]
    if named:
        await sql.run("attachments.share", task, other, [attachment.id for attachment in named])
    return named


async def pass_on_latest(sql: Session, task: UUID, other: UUID) -> None:
    """Let another task's items show the files that a task's own do, and which of them its model saw."""
    files = await latest(sql, task)
    await sql.run("attachments.share", task, other, [file.id for file in files])
    await mark_shown(sql, other, [file.id for file in files if not file.unseen])


async def taint_if_untrusted(sql: Session, task: UUID) -> None:
    """Taint a task that a person has given a file, if its policy says `attachments.untrusted`."""
    if (step := await sql.value("attachments.distrusted", task)) is not None:
        await knowledge.taint(sql, task, "an attachment", step)


async def _has_room(sql: Session, task: UUID, new: Sequence[Attachment], *, from_tool: bool) -> bool:
    (used,) = await sql.rows("attachments.used", task, from_tool)
    size = used["size"] + sum(attachment.size for attachment in new)
    return bool(used["count"] + len(new) <= MAX_PER_TASK and size <= MAX_BYTES_PER_TASK)
