"""Files that wait to be given to a goal or a message."""

import hmac
from collections.abc import Sequence
from datetime import timedelta

from stewardry.errors import InvalidInput, Refused
from stewardry.media import Examined
from stewardry.records.attachments import Attachment, id_from
from stewardry.records.values import digest
from stewardry.store.session import Session

LIFETIME = timedelta(days=1)
_WHILE_QUEUED = timedelta(days=30)
_ABOUT_COPY = ("width", "height", "pages", "model_media_type", "model_size", "problem")
REQUESTER_FILES, REQUESTER_BYTES = 100, 100_000_000
"""What one requester may upload within `LIFETIME`, whether or not it is then used."""
TENANT_FILES, TENANT_BYTES = 5000, 1_000_000_000
"""The same for all of a tenant's staff, and again for all of its requesters, who so cannot shut the staff out."""


class QuotaSpent(Refused):
    """A requester or a tenant has uploaded as much as they may for now."""


async def add(sql: Session, file: Examined, requester: str | None) -> Attachment:
    """Store an upload, and return it under its id. Raises `QuotaSpent`.

    The same file from the same requester has the same id again, so a start or a message that is repeated is the same.
    """
    tenant = [sql.tenant] if sql.tenant else []
    subject = digest(requester, file.attachment.name, file.digest.hex(), *tenant, length=64).encode()
    upload_id = id_from(hmac.digest(await sql.value("attachments.upload_key"), subject, "sha256"))
    if requester is not None or sql.tenant:
        await sql.run("attachments.lock_quota", None if sql.tenant else requester)
        await ensure_quota(sql, requester, len(file.content) + len(file.for_model or b""), besides=upload_id)
    return await add_under_id(sql, file, upload_id, requester)


async def add_under_id(sql: Session, file: Examined, upload_id: str, requester: str | None = None) -> Attachment:
    attachment = (await save_content(sql, file)).model_copy(update={"id": upload_id})
    await sql.run("attachments.upload", upload_id, file.digest, attachment, requester, LIFETIME)
    return attachment


async def save_content(sql: Session, file: Examined) -> Attachment:
    """Store a file's bytes unless they are there, and return its attachment as it describes what is stored."""
    about = {name: getattr(file.attachment, name) for name in _ABOUT_COPY}
    stored = await sql.value("attachments.save_content", file.digest, file.content, file.for_model, about)
    return file.attachment.model_copy(update=stored)


async def ensure_quota(sql: Session, requester: str | None, size: int, besides: str | None = None) -> None:
    """Raise `QuotaSpent` unless any requester, and the session's tenant, may upload one more file of `size` bytes."""
    quotas = [("attachments.uploaded_by", "uploads", REQUESTER_FILES, REQUESTER_BYTES)] if requester is not None else []
    if sql.tenant:
        quotas.append(("attachments.uploaded_in_tenant", "your organisation's uploads", TENANT_FILES, TENANT_BYTES))
    for query, what, files, most in quotas:
        (used,) = await sql.rows(query, requester, besides)
        if used["count"] >= files or used["size"] + size > most:
            raise QuotaSpent(
                f"The limit for {what} is {files:,} files, or {most:,} bytes, in 24 hours. "
                "This one was not taken. Send it again later."
            )


async def usable(
    sql: Session, ids: Sequence[str], user: str | None, tenant: str | None, *, own: bool = False
) -> list[Attachment]:
    """Return the uploads with some ids. Raises `InvalidInput` unless each may go to a task of `user` in `tenant`.

    With `own`, each must be that user's own upload. Someone else's is refused in the same words as one that is unknown.
    """
    rows = await sql.rows("attachments.uploads", ids, tenant)
    found = {row["id"]: row["body"] for row in rows if row["requester"] in ([user] if own else [user, None])}
    if missing := [upload_id for upload_id in ids if upload_id not in found]:
        raise unknown(missing)
    return [Attachment(**found[upload_id]) for upload_id in ids]


def unknown(ids: Sequence[str]) -> InvalidInput:
    return InvalidInput(
        f"No attachment has the id {' or '.join(ids)}: it was never uploaded, has expired, or is another user's. "
        "Upload the file again."
    )


async def keep_while_queued(sql: Session, ids: Sequence[str]) -> None:
    """Put off the expiry of uploads whose message waits for a worker."""
    await sql.run("attachments.keep_uploads", ids, _WHILE_QUEUED)


async def drop_expired(sql: Session) -> None:
    await sql.run("attachments.drop_expired")
