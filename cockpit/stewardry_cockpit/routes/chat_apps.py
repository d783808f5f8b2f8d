"""Clicks that a chat app sends over HTTP. The credential is the request's signature."""

from fastapi import APIRouter, HTTPException, Request, Response

from stewardry.errors import Refused
from stewardry_cockpit.dependencies import Content, Platform

router = APIRouter(include_in_schema=False)


@router.post("/chat-apps/{app}")
async def click(app: str, content: Content, request: Request, service: Platform) -> Response:
    """Once this has answered 200, the click is stored. Whether it counts is decided afterwards."""
    try:
        if (relay := service.chat_apps.get(app)) is None:
            raise Refused("No chat app of that name is set up where `stewardry serve` runs.")
        found = relay.app.read_request(content, request.headers)
    except Refused as refusal:
        await service.count_stranger(request)
        raise HTTPException(401, str(refusal)) from None
    if found:
        await relay.store(found)
    return Response()
