"""Users' consents, through `Client.consents`. No method returns a token.

Authlib and the HTTP client are imported on use, since every command loads this module.
"""

import builtins
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode

from temporalio.client import Client as TemporalClient

from stewardry.errors import Forbidden, Refused, StewardryError, Unavailable
from stewardry.items import ConsentRequest
from stewardry.keyring import Keyring
from stewardry.records.consents import Consent, Consented, RevokedConsent
from stewardry.records.values import clean, digest, format_duration
from stewardry.settings import Settings
from stewardry.store import consent_requests, consents, oauth_clients, watchdog
from stewardry.store.consent_requests import StoredRequest
from stewardry.store.database import Database
from stewardry.store.session import Session
from stewardry.temporal import commands, protocol

_VISIT_LASTS = timedelta(minutes=30)


class Consents:
    """`list` and `revoke` are for whoever runs the system. The others are a user's own, on `Client.acting_as`."""

    def __init__(
        self, database: Database, settings: Settings, temporal: Callable[[], Awaitable[TemporalClient]]
    ) -> None:
        self._database, self._settings, self._temporal = database, settings, temporal

    async def list(self, *, tenant: str | None = None, user: str | None = None) -> builtins.list[Consent]:
        """Return the consents, or only one tenant's, or only those of users with one id."""
        return await self._database.for_tenant(tenant).read(consents.every, clean(user))

    async def revoke(self, consent_id: str) -> RevokedConsent:
        """Delete a consent, and then have its issuer revoke the tokens. Raises `Refused` if there is none."""
        from stewardry.oauth import code_flow

        if (stored := await self._database.write(consents.delete, clean(consent_id))) is None:
            raise _no_consent()
        problem = None
        try:
            await code_flow.revoke(stored.grant(self._settings.credential_keyring()))
        except StewardryError as error:
            problem = str(error)
        return RevokedConsent(id=consent_id, service=stored.consent.service, at_issuer=not problem, problem=problem)

    async def revoke_all(self, tenant: str | None, user: str | None) -> builtins.list[RevokedConsent]:
        """Revoke the consents of one user of a tenant or of the platform, or without `user` of all its users."""
        revoked = []
        for consent in await self.list(tenant=tenant, user=user):
            with suppress(Refused):
                revoked += [await self.revoke(consent.id)] if consent.tenant == tenant else []
        return revoked

    async def own(self) -> builtins.list[Consent]:
        """Return the user's consents."""
        return await self._database.read(consents.of_user, *self._user)

    async def revoke_own(self, consent_id: str) -> RevokedConsent:
        """As `revoke`, for one of the user's."""
        if all(consent.id != consent_id for consent in await self.own()):
            raise _no_consent()
        return await self.revoke(consent_id)

    async def requests(self) -> builtins.list[ConsentRequest]:
        """Return what the user's tasks wait for, oldest first."""
        return [request.item for request in await self._database.read(consent_requests.open_for, *self._user)]

    async def start(self, request_id: str) -> str:
        """Return the issuer's address for the user's browser.

        It asks for what the user has given before, and for all that their waiting tasks need of the same service.
        """
        from stewardry.oauth import code_flow

        alike = await self._with_alike(request_id)
        given = await self._database.read(consents.find, alike[0].consent)
        wanted = [*(given.asked if given else ()), *(scope for each in alike for scope in each.item.scopes)]
        scopes, state, verifier = [*dict.fromkeys(wanted)], secrets.token_urlsafe(32), secrets.token_urlsafe(48)
        url = await code_flow.authorization_url(alike[0].client(self._keyring()), scopes, state, verifier)
        await self._database.write(consent_requests.start, alike[0], _hash(state), verifier, scopes)
        return url

    async def return_url(self, response: str) -> str:
        """Where a browser goes that has come back from an issuer with the query `response`. This changes nothing.

        It is never the browser's to say, and the response is in the fragment, which reaches no server's log.
        """
        page = await self._database.read(consent_requests.page, _hash(_fields(response).get("state", "")))
        fragment = urlencode({"consent_response": response})
        return f"{page}#{fragment}" if page else f"{self._settings.cockpit_url}/#/consents?{fragment}"

    async def finish(self, response: str) -> Consented:
        """Take an issuer's response from the user who started the visit. Anyone else's try makes it void.

        That ties the browser which came back to the user, so that nobody can be lured into finishing another's visit.
        """
        from stewardry.oauth import code_flow
        from stewardry.oauth.addresses import OAuthFailure

        fields, (user, as_requester) = _fields(response), self._user
        request = await self._database.write(consent_requests.finish, _hash(fields.get("state", "")), _VISIT_LASTS)
        own = request and (request.tenant, request.user) == (self._database.tenant, user)
        if not (request and own and bool(request.page) in as_requester):
            raise Refused(
                f"Nothing was connected: {user} did not start this within the last {format_duration(_VISIT_LASTS)}, "
                "or it is finished already."
            )
        client = request.client(keyring := self._keyring())
        try:
            grant = await code_flow.redeem(client, code_flow.code_in(client, fields), request.verifier, request.asked)
        except OAuthFailure as failure:
            if failure.code == "access_denied":
                return await self._decline(request)
            if failure.code == "invalid_client":
                await self._database.write(oauth_clients.forget, client)
            error = Unavailable if failure.passing else Refused
            raise error(f"Nothing was connected: {failure}. You can start again.") from None
        await self._answer(request, lambda sql: consents.save(sql, keyring, request, grant))
        return Consented(outcome="given", service=request.item.service)

    async def decline(self, request_id: str) -> Consented:
        """Say no, to all the user's tasks that wait for the same service."""
        return await self._decline((await self._with_alike(request_id))[0])

    async def _decline(self, request: StoredRequest) -> Consented:
        await self._answer(request, lambda sql: consent_requests.decline(sql, request))
        return Consented(outcome="declined", service=request.item.service)

    async def _answer(self, request: StoredRequest, store: Callable[[Session], Awaitable[None]]) -> None:
        """Store an answer, and wake the tasks that wait for it. If that signal is lost, the watchdog sends it."""

        async def storing(sql: Session) -> None:
            for task in sorted(await consent_requests.waiting(sql, request)):
                await watchdog.expect_movement_by_key(sql, task)
            await store(sql)

        await self._database.write(storing)
        with suppress(Unavailable):
            # Read after the commit: a request that is newer than this finds the answer when its item opens.
            waiting = await self._database.read(consent_requests.waiting, request)
            await commands.signal_each(await self._temporal(), protocol.WAKE, [(each, {}) for each in waiting.values()])

    async def _with_alike(self, request_id: str) -> builtins.list[StoredRequest]:
        """One of the user's open requests, and then their others for the same consent."""
        waiting = await self._database.read(consent_requests.open_for, *self._user)
        if (request := next((each for each in waiting if each.item.id == request_id), None)) is None:
            raise Refused(f"No request with that id waits for {self._user[0]}. Only the task's own user can answer.")
        return [request, *(each for each in waiting if each.consent == request.consent and each is not request)]

    @property
    def _user(self) -> tuple[str, builtins.list[bool]]:
        """The principal's name, and whether what is theirs is a requester's, a member of staff's, or either.

        A staff token may bear any name, and so never stands for a requester. Single sign-on names people in one way.
        """
        if (principal := self._database.principal) is None:
            raise Forbidden("Only a user can do this, through `client.acting_as(principal)`.")
        if principal.tenant != self._database.tenant:  # The platform's staff are none of a tenant's users.
            return principal.name, []
        either = principal.via == "oidc" and not principal.is_requester
        return principal.name, [True, False] if either else [principal.is_requester]

    def _keyring(self) -> Keyring:
        if keyring := self._settings.credential_keyring():
            return keyring
        raise Unavailable("STEWARDRY_CREDENTIAL_KEYS is not set here, so no token can be stored. Give it the workers'.")


def _no_consent() -> Refused:
    return Refused("There is no consent with that id. It may have been revoked already.")


def _fields(response: str) -> dict[str, str]:
    """An issuer's response. One that repeats a field is not read at all, as RFC 6749 says."""
    pairs = parse_qsl(clean(response), keep_blank_values=True)
    return dict(pairs) if len(dict(pairs)) == len(pairs) else {}


def _hash(state: str) -> str:
    return digest(state, length=64)
