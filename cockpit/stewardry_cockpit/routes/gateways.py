"""A gateway by plain HTTP, for code that is no MCP client."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from pydantic import Field, StrictBool

from stewardry.client.gateway import Until, asks_its_user
from stewardry.config.field_types import Name
from stewardry.config.validation import ConfigModel, read
from stewardry.records.gateway import ANSWER_WITHIN, GatewayCall, Prompt
from stewardry.records.values import JsonObject
from stewardry_cockpit.dependencies import Body, Platform, Segment, taking
from stewardry_cockpit.gateway import listing
from stewardry_cockpit.gateway.callers import Caller
from stewardry_cockpit.gateway.disconnects import while_connected
from stewardry_cockpit.gateway.listing import OfferedTool

router = APIRouter(prefix="/gateways/{agent}", tags=["gateways"], responses={202: {"model": GatewayCall}})
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the call's end.")]


class ToolCall(ConfigModel):
    tool: Name
    arguments: JsonObject = Field(default_factory=dict)


class Confirmation(ConfigModel):
    prompt: Name
    """The id in the call's `asks`."""
    accept: StrictBool = True


class Answer(ConfigModel):
    prompt: Name
    text: str


def _with_status(call: GatewayCall, response: Response) -> GatewayCall:
    response.status_code = 202 if call.status == "pending" else 200
    return call


async def _until(service: Platform) -> Until:
    """A wait also ends when the cockpit stops, so that its caller is told 202 and asks another."""
    return lambda call: asks_its_user(call) or service.poller.closed


Ending = Annotated[Until, Depends(_until)]


@router.get("/tools")
async def gateway_tools(calling: Caller) -> list[OfferedTool]:
    """What the policy offers this caller now."""
    return await listing.offered(calling)


@router.post("/calls", openapi_extra=taking(ToolCall))
async def gateway_call(
    request: Request,
    response: Response,
    calling: Caller,
    body: Body,
    until: Ending,
    idempotency_key: Annotated[str | None, Header(description="The same key again is the same call.")] = None,
    wait: Wait = ANSWER_WITHIN,
) -> GatewayCall:
    """Make a call, or join the same one. 202 while it is pending."""
    # The arguments go as they came, since reading them here would replace what cannot be stored.
    tool = read(ToolCall, body, "The call").tool
    calling_it = calling.gateway.call(tool, body.get("arguments"), key=idempotency_key or None, wait=wait, until=until)
    return _with_status(await while_connected(request, calling_it), response)


@router.get("/calls/{call}")
async def gateway_result(
    request: Request, response: Response, calling: Caller, call: Segment, until: Ending, wait: Wait = 0
) -> GatewayCall:
    """How one of the caller's own calls stands."""
    return _with_status(await while_connected(request, calling.gateway.get(call, wait=wait, until=until)), response)


@router.get("/calls/{call}/prompt")
async def gateway_prompt(calling: Caller, call: Segment) -> Prompt | None:
    """What the call's user is asked, in full. It is for them, and never for a model."""
    return await calling.gateway.prompt(call)


@router.post("/calls/{call}/confirm", status_code=204, openapi_extra=taking(Confirmation))
async def gateway_confirm(calling: Caller, call: Segment, body: Body) -> None:
    """Confirm a call as its user, or decline it."""
    confirmation = read(Confirmation, body, "The confirmation")
    await calling.gateway.confirm(call, confirmation.prompt, accept=confirmation.accept)


@router.post("/calls/{call}/answer", status_code=204, openapi_extra=taking(Answer))
async def gateway_answer(calling: Caller, call: Segment, body: Body) -> None:
    """Answer the question of a call's tool."""
    answer = read(Answer, body, "The answer")
    await calling.gateway.answer(call, answer.prompt, answer.text)


@router.post("/calls/{call}/withdraw", status_code=204)
async def gateway_withdraw(calling: Caller, call: Segment) -> None:
    """Take back a call that is queued, or waits for approval."""
    await calling.gateway.withdraw(call)
