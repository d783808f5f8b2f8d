"""Uploading files, and serving a task's files so that none of them can run in the page."""

import asyncio
from collections.abc import AsyncGenerator
from email.message import Message
from mimetypes import guess_extension, guess_type
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from stewardry.errors import InvalidInput
from stewardry.media import UNKNOWN
from stewardry.records.attachments import MAX_BYTES, Attachment
from stewardry.store.uploads import QuotaSpent
from stewardry.tools import File
from stewardry_cockpit.dependencies import Actor, Cockpit, Reading, Segment, TheTask

router = APIRouter(tags=["attachments"])

_AT_ONCE, _AT_ONCE_FOR_REQUESTER = 16, 2
"""Uploads of one caller that are read together. Their others wait, unread."""
_FORM_OVERHEAD = 10_000
_INERT = {
    "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_BINARY = {"type": "string", "format": "binary"}
_BODIES = {
    UNKNOWN: {"schema": _BINARY},
    "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}},
}


@router.post("/attachments", openapi_extra={"requestBody": {"required": True, "content": _BODIES}})
async def upload(
    request: Request, caller: Actor, reader: Reading, service: Cockpit, name: str | None = None
) -> Attachment:
    """A picture or a PDF, as the body or as a form's one file. For a day, a goal or a message can have its `id`."""
    client, requester = reader.client, caller.name if caller.is_requester else None
    if requester and not any(agent.requesters for agent in await client.browse.agents()):
        raise HTTPException(403, "No agent takes tasks from requesters, so a requester cannot upload.")
    turns = asyncio.Semaphore(_AT_ONCE_FOR_REQUESTER if requester else _AT_ONCE)
    try:
        async with service.uploading.setdefault(caller.identity, turns):
            if requester or client.tenant:
                await client.attachments.ensure_quota(requester)
            file = await _received(request)
            return await client.attachments.upload(File(file.content, name or file.name), requester=requester)
    except QuotaSpent as spent:
        raise HTTPException(429, str(spent), {"Retry-After": "3600"}) from None


async def _received(request: Request) -> File:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        (described := Message())["Content-Disposition"] = request.headers.get("content-disposition", "")
        return File(b"".join([chunk async for chunk in _body(request, MAX_BYTES)]), described.get_filename())
    try:
        form = await MultiPartParser(request.headers, _body(request, MAX_BYTES + _FORM_OVERHEAD), max_files=1).parse()
    except (MultiPartException, ValueError) as error:
        raise InvalidInput(f"The request's body should be a form with one file: {error}") from None
    try:
        for part in form.values():
            if isinstance(part, UploadFile):
                if (part.size or 0) > MAX_BYTES:
                    raise _too_large()
                return File(await part.read(), part.filename)
        raise InvalidInput("The form has no file. Send one as `file`, or send its bytes as the whole body.")
    finally:
        await form.close()


async def _body(request: Request, limit: int) -> AsyncGenerator[bytes]:
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large()
    async for chunk in request.stream():
        if (limit := limit - len(chunk)) < 0:
            raise _too_large()
        yield chunk


def _too_large() -> HTTPException:
    return HTTPException(413, f"The file is over the limit of {MAX_BYTES:,} bytes.")


@router.get("/tasks/{id}/attachments")
async def attachments(task: TheTask, reader: Reading) -> list[Attachment]:
    """The task's files, the oldest first. A requester gets only those that they gave it."""
    return await reader.attachments(task)


@router.get(
    "/tasks/{id}/attachments/{attachment}", response_class=Response, responses={200: {"content": {UNKNOWN: {}}}}
)
async def attachment(
    task: TheTask,
    attachment: Segment,
    reader: Reading,
    for_model: Annotated[bool, Query(description="The model's copy, in which a picture is scaled down.")] = False,
) -> Response:
    """A file's bytes. Only a picture that has been decoded is served to be shown; anything else is a download."""
    file = next(iter(await reader.attachments(task, attachment)), None)
    if file is None or (for_model and not file.kind):
        raise HTTPException(404, f"{task.id} has no attachment {attachment}{' that a model can take' * for_model}.")
    content = await reader.client.attachments.read(task.id, file.id, for_model=for_model)
    media_type = (file.model_media_type if for_model else file.media_type) if file.kind else None
    disposition = "inline" if file.kind == "image" else "attachment"
    named = {"Content-Disposition": f"{disposition}; filename*=utf-8''{quote(_saved_as(file, media_type), safe='')}"}
    return Response(content, headers=_INERT | named, media_type=media_type or UNKNOWN)


def _saved_as(file: Attachment, media_type: str | None) -> str:
    """A name that ends as its type does, so that what a card calls a PDF is not saved as a page or a program."""
    name = file.name or file.id
    if media_type is None or guess_type(f"/{name}") == (media_type, None):
        return name
    return name + (guess_extension(media_type) or f".{media_type.partition('/')[2]}")
