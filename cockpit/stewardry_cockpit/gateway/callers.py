"""Who may call a gateway, and as which user."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header

from stewardry.client.client import Client
from stewardry.client.gateway import Gateway
from stewardry.errors import Forbidden, InvalidInput
from stewardry.records.principals import Principal
from stewardry.store.gateway_sessions import SessionStanding
from stewardry_cockpit.auth import access
from stewardry_cockpit.dependencies import Anyone, Reading, Segment

SESSION_HEADER = "Stewardry-Session"
_PATIENCE = 2.0
"""Seconds for which a confirmation waits for a worker, before it is left for one."""


@dataclass(frozen=True)
class Calling:
    """One request's caller, at a gateway that is open to them."""

    client: Client
    gateway: Gateway
    standing: SessionStanding

    @classmethod
    async def of(cls, client: Client, caller: Principal, agent: str, session: str | None) -> "Calling":
        """A gateway is open to those who may start its agent's tasks. `client` must act as the caller."""
        if access.refusal(caller, "act"):
            raise Forbidden(
                f"This takes the role requester or operator, and {caller.name} has {', '.join(caller.roles)}."
            )
        if session and not session.isascii():
            raise InvalidInput(f"{SESSION_HEADER} should be ASCII, as a header has no other encoding.")
        client.patience = _PATIENCE
        gateway = client.gateway(agent, user={"id": caller.name, **caller.attributes}, session=session or None)
        standing = await gateway.look()
        if caller.is_requester and not standing.requesters:
            raise Forbidden(f"{agent} takes no calls from requesters. It does once its file says `requesters: true`.")
        return cls(client, gateway, standing)


async def _calling(
    agent: Segment,
    caller: Anyone,
    reader: Reading,
    session: Annotated[str | None, Header(alias=SESSION_HEADER, description="A name for one conversation.")] = None,
) -> Calling:
    return await Calling.of(reader.client, caller, agent, session)


Caller = Annotated[Calling, Depends(_calling)]
