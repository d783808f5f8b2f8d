"""Asking a call's user through their MCP client, and taking the answer.

In 2026-07-28 the question is a result, and the answer comes with the same call again. Before that it is a request of
the server's, whose response may reach any server, and after the call was answered as pending. So its id says what
it is about. What such a client can do is known only from `initialize`, so the session id that it is given says that.
"""

import secrets
from contextlib import suppress

from mcp import types
from pydantic import ValidationError

from stewardry.client.gateway import Gateway
from stewardry.errors import InvalidInput, Refused, TaskNotFound
from stewardry.records.gateway import GatewayCall
from stewardry.records.values import Json, JsonObject, as_text, digest
from stewardry_activities.tools.forms import DECLINE
from stewardry_cockpit.gateway import messages

_WITH_FORMS = "forms-"


def takes_forms(capabilities: Json) -> bool:
    """A client that names no mode takes forms."""
    declared = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    return isinstance(declared, dict) and ("form" in declared or not declared)


def session_id_for(message: Json) -> str | None:
    """The `Mcp-Session-Id` in the answer to a message, if that is the `initialize` of a client which takes forms."""
    match message:
        case {"method": "initialize", "params": {"capabilities": capabilities}} if takes_forms(capabilities):
            return _WITH_FORMS + secrets.token_hex(16)
    return None


def session_takes_forms(session_id: str) -> bool:
    return session_id.startswith(_WITH_FORMS)


async def requests_for(gateway: Gateway, call: GatewayCall) -> dict[str, types.ElicitRequest]:
    """What asks a call's user, by the prompt's id. The client shows it to them, so nothing is withheld from it."""
    asks = await gateway.prompt(call.id) if call.asks and call.asks.withheld else call.asks
    return {asks.id: messages.elicitation(call.tool, asks)} if asks else {}


async def request_for(gateway: Gateway, call: GatewayCall, session_id: str) -> JsonObject | None:
    """The request that asks a call's user, unless their client is showing it already."""
    for prompt, request in (await requests_for(gateway, call)).items():
        if await gateway.claim_prompt(call.id, digest(session_id, prompt)):
            return {
                "jsonrpc": "2.0",
                "id": f"{call.id}/{prompt}/{secrets.token_hex(4)}",
                **messages.on_the_wire(request),
            }
    return None


async def take_response(gateway: Gateway, message: Json) -> None:
    """Take a client's response to such a request. Any other message is passed over."""
    match message:
        case {"id": str() as request_id} if "method" not in message and request_id.count("/") == 2:
            call_id, prompt, _ = request_id.split("/")
            with suppress(TaskNotFound):
                await take(gateway, call_id, {prompt: message.get("result")})
                await gateway.claim_prompt(call_id, None)


async def take(gateway: Gateway, call_id: str, responses: JsonObject) -> None:
    """Apply the response to what a call now asks, if there is one. A dialog that was only closed decides nothing."""
    asks = await gateway.prompt(call_id)
    if asks is None or asks.id not in responses:
        return
    with suppress(Refused, InvalidInput, ValidationError):  # It then stays open, or was answered elsewhere.
        response = types.ElicitResult.model_validate(responses[asks.id])
        accepted = response.action == "accept"
        if response.action == "cancel":
            return
        if asks.kind == "confirmation":
            await gateway.confirm(call_id, asks.id, accept=accepted)
        else:
            answer = (response.content or {}).get("answer", "") if accepted else DECLINE
            await gateway.answer(call_id, asks.id, as_text(answer))
