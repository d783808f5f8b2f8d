"""Sending a call with its user's token, and what follows if that is turned down."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from stewardry.oauth.addresses import OAuthFailure
from stewardry.store.credentials import Unreadable
from stewardry.vault import Secret
from stewardry_activities.consent.refresh import Detach, Held, Refresher
from stewardry_activities.consent.service import Service
from stewardry_activities.credentials.reader import CredentialReader, Found
from stewardry_activities.tools.source import ErrorStatus, NoCredential, Unsent

if TYPE_CHECKING:
    from stewardry_activities.credentials.call import CallCredentials

Value = TypeVar("Value")


class NeedsConsent(NoCredential):
    """The user has given no consent that will do, and nothing has been changed."""

    def __init__(self, service: Service, scopes: Sequence[str], held: Held | None, *, step_up: bool = False) -> None:
        super().__init__(f"It takes the user's consent for {service.name}.")
        self.service, self.scopes, self.step_up = service, scopes, step_up
        self.insufficient = held.stored if held else None


class UserTokens:
    """The tokens for one run of a call, its precheck included."""

    def __init__(self, reader: CredentialReader, detach: Detach = asyncio.create_task) -> None:
        self._given = reader.given
        self._refresher = (
            Refresher(reader.database, reader.keyring, detach) if reader.database and reader.keyring else None
        )
        self._held: dict[str, Held] = {}
        self.needed: NeedsConsent | None = None
        """Why the latest try was not sent, if that is for want of consent."""

    async def get(self, credentials: "CallCredentials", service: Service, scopes: Sequence[str]) -> Secret:
        """Return the token for an attempt, which is read once for it. Raises `NeedsConsent`, or `Unsent`."""
        if service.host in self._given:  # A test's or an evaluation's.
            return (await credentials.read([service.host])).found[0].secret
        return _token(await self._held_for(credentials, service, scopes))

    async def _held_for(self, credentials: "CallCredentials", service: Service, scopes: Sequence[str]) -> Held:
        if _name(service) in credentials.used and (held := self._held.get(service.consent_id(credentials.owner))):
            return held
        held = await self._current(credentials, service)
        if held is None or not {*scopes} <= {*held.stored.asked, *held.grant.scopes}:
            raise self._need(NeedsConsent(service, scopes, held, step_up=held is not None))
        return await self._use(credentials, service, held)

    async def send(
        self,
        credentials: "CallCredentials",
        service: Service,
        scopes: Sequence[str],
        request: Callable[[Secret], Awaitable[Value]],
        *,
        resend: bool = False,
    ) -> Value:
        """Make a request, and once more with a refreshed token if it is turned down.

        The answer to a `resend` proves nothing, so it stays the `ErrorStatus` that it was, whatever else follows.
        """
        if service.host in self._given:
            return await request(await self.get(credentials, service, scopes))
        held, refreshed = await self._held_for(credentials, service, scopes), False
        while True:
            try:
                return await request(_token(held))
            except (ErrorStatus, Unsent) as error:
                if (challenge := error.challenge) is None:
                    raise
                try:
                    final = refreshed or challenge.lacks_scope
                    renewed = held if final else await self._current(credentials, service, rejected=held)
                    if renewed is None or renewed.stored.tokens_id == held.stored.tokens_id:
                        wanted = [*scopes, *challenge.scopes]
                        raise self._need(NeedsConsent(service, wanted, renewed, step_up=challenge.lacks_scope))
                    if renewed.stored.account != held.stored.account:
                        raise Unsent(f"the user has consented anew for {service.name} meanwhile")
                except Unsent as obstacle:
                    raise (error if resend else obstacle) from None
            held, refreshed = await self._use(credentials, service, renewed), True

    async def _current(
        self, credentials: "CallCredentials", service: Service, rejected: Held | None = None
    ) -> Held | None:
        if credentials.owner.user is None:
            raise NoCredential(f"{service.name} takes a user's consent, and the task has no user with an id.")
        if self._refresher is None:
            raise NoCredential(f"{service.name} takes a user's consent, and STEWARDRY_CREDENTIAL_KEYS is not set.")
        try:
            return await self._refresher.current(service.consent_id(credentials.owner), service.client_secret, rejected)
        except Unreadable as error:
            raise NoCredential(str(error)) from None
        except OAuthFailure as failure:
            why = f"the user's token for {service.name} cannot be refreshed, since {failure}"
            raise Unsent(why) if failure.passing else NoCredential(f"T{why[1:]}.") from None

    async def _use(self, credentials: "CallCredentials", service: Service, held: Held) -> Held:
        name, grant = _name(service), held.grant
        credentials.hide(name, grant.refresh_token or "")
        await credentials.use(Found(name, credentials.owner, _token(held)))
        self._held[held.stored.consent.id], self.needed = held, None
        return held

    def _need(self, need: NeedsConsent) -> NeedsConsent:
        self.needed = need
        return need


def _token(held: Held) -> Secret:
    return Secret(held.grant.access_token, held.stored.account)


def _name(service: Service) -> str:
    """Stands for the token where a credential's name would. No stored credential can have it."""
    return f"consent@{service.name}"
