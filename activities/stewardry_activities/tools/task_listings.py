"""The tools of the MCP servers that need a credential. A task gets those that its own credential is shown.

A list may hold a tenant's own names, so none is used for another tenant.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from stewardry.records.credentials import Owner
from stewardry.records.values import digest
from stewardry.store import agents
from stewardry.store.database import Database
from stewardry_activities.consent.user_tokens import NeedsConsent
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.recent import Recent
from stewardry_activities.tools.listings import TOOLS, Listing
from stewardry_activities.tools.source import Unsent, is_unauthorized

if TYPE_CHECKING:
    from stewardry_activities.tools.mcp.per_credential import McpPerCredential


class TaskListings:
    def __init__(self, source: "McpPerCredential", identity: str) -> None:
        self._source, self._identity = source, identity
        self._by_owner = Recent[Owner, Listing](10_000)
        self._by_content = Recent[str, Listing](100)
        """So that owners who are shown the same share one object."""

    async def of(
        self, credentials: CallCredentials, database: Database | None, *, to_pin: bool, afresh: bool = False
    ) -> Listing:
        """Return an owner's tools, or the last ones if the server cannot be asked. Raises `Unsent` if there are none.

        Only a task that is about to pin a version has a list brought up to date.
        """
        known = self._by_owner.get(owner := credentials.owner)
        if known and not to_pin:
            return known
        try:
            tools, left_out = await self._source.list_for(credentials, afresh=afresh)
            listing = Listing(tools, left_out=tuple(left_out.items()))
        except Unsent as error:
            holders = [credentials.holder] if credentials.used else owner.chain
            last = known or await self._stored(holders, database)
            if (
                last is None
                and isinstance(error, NeedsConsent)
                and (shown := await self._source.list_for_anyone(credentials))
            ):
                last = Listing(shown[0], left_out=tuple(shown[1].items()))
            if last is None:
                said, whose = credentials.out_of(str(error)), is_unauthorized(error) and credentials.rejection()
                error.args = (f"{said.rstrip('.')}. {whose}" if whose else said,)
                raise
            listing = last
        else:
            if database and not (known and known.tools == tools):
                stored = TOOLS.dump_python(tools, mode="json")
                await database.write(agents.save_listing, self._key(credentials.holder), stored)
        content = listing.content or digest(TOOLS.dump_python(listing.tools or [], mode="json"), listing.left_out)
        self._by_owner[owner] = shared = self._by_content.setdefault(content, replace(listing, content=content))
        return shared

    async def _stored(self, holders: list[Owner], database: Database | None) -> Listing | None:
        for holder in holders:
            if database and (stored := await database.read(agents.listing, self._key(holder))) is not None:
                return Listing(TOOLS.validate_python(stored))
        return None

    def _key(self, holder: Owner) -> str:
        return digest(self._identity, holder.tenant, holder.user, length=32)
