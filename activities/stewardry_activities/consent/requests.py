"""Asking a task's user for a consent. The calls of one step that need the same one share a request."""

from dataclasses import dataclass
from urllib.parse import urlencode

import httpx2

from stewardry.items import ConsentRequest, Handover, item_id
from stewardry.oauth import addresses
from stewardry.oauth.addresses import OAuthFailure
from stewardry.records.calls import Result
from stewardry.store import consent_requests, items
from stewardry.store.consent_requests import Earlier, NewRequest
from stewardry.store.tasks import TaskRow
from stewardry_activities.consent.user_tokens import NeedsConsent
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.tools.source import NoCredential, Unsent

BEFORE_FIRST_STEP = -1
"""The position of a request that no call has made."""
_MOST_REQUESTS = 3
_REFUSALS = {
    "declined": ("declined", "The user declined to connect their account at {}.", "Ask again only if they say so."),
    "expired": ("expired", "The user did not connect their account at {} in time.", "Go on without it, or escalate."),
    "answered": (
        "skipped",
        "A message came before the user connected their account at {}.",
        "Read it, and plan again.",
    ),
}


@dataclass(frozen=True)
class Asker:
    """A call, or a task that has yet to learn its tools."""

    runtime: Runtime
    task: TaskRow
    step: int
    position: int
    ends_on_message: bool = False

    async def ask(self, need: NeedsConsent) -> ConsentRequest | Handover | Result:
        """Return what to wait on, or what the model is told. Raises `Unsent` if the user cannot be asked."""
        consent = need.service.consent_id(self.runtime.credentials(self.task).owner)
        while True:
            earlier = [each for each in await self._earlier() if each.consent == consent]
            if earlier and earlier[-1].outcome != "given":
                return await self._refusal(earlier[-1]) if earlier[-1].outcome else earlier[-1].item
            if sum(each.position == self.position for each in earlier) >= _MOST_REQUESTS:
                raise NoCredential(
                    f"{need.service.name} turns the user's token down, though they have consented {_MOST_REQUESTS} "
                    "times. Check which scopes their account may have, and that it trusts this issuer."
                )
            try:
                await self._add(need, consent, len(earlier))
            except OAuthFailure as failure:
                why = f"user cannot be asked to consent for {need.service.name}, since {failure}"
                raise Unsent(f"the {why}") if failure.passing else NoCredential(f"The {why}.") from None

    async def refusal(self) -> Handover | Result | None:
        """What follows if this call's own latest request was refused, so that it is not sent once more to find out."""
        own = [each for each in await self._earlier() if each.position == self.position]
        return await self._refusal(own[-1]) if own and own[-1].outcome in _REFUSALS else None

    async def _earlier(self) -> list[Earlier]:
        return await self.runtime.database.read(consent_requests.of_step, self.task.key, self.step)

    async def _refusal(self, request: Earlier) -> Handover | Result:
        code, message, suggestion = _REFUSALS[request.outcome or ""]
        message, handover = message.format(request.item.service), item_id(self.task.key, "refused", request.item.id)
        pauses = request.outcome in request.pauses_on
        if pauses and not await self.runtime.database.read(items.decisions, self.task.key, [handover]):
            return Handover(id=handover, step=self.step, cause="credential", reason=message)
        return Result(status="not_run", code=code, message=message, suggestion=suggestion)

    async def _add(self, need: NeedsConsent, consent: str, number: int) -> None:
        from stewardry_activities.consent import discovery, registration  # MCP's SDK takes a second to import.

        service, settings, database = need.service, need.service.settings, self.runtime.database
        keyring, cockpit = self.runtime.keyring, self.runtime.cockpit_url
        if keyring is None or cockpit is None:
            raise need
        async with httpx2.AsyncClient(**addresses.client_options(service.trusted)) as http:
            found = await discovery.discover(http, service)
            client = await registration.client_for(http, database, keyring, service, found, cockpit)
        at_first = () if need.step_up else found.scopes if settings.scopes is None else settings.scopes
        before = need.insufficient.asked if need.insufficient else ()
        owner, request_id = (
            self.runtime.credentials(self.task).owner,
            item_id(self.task.key, consent, self.step, number),
        )
        page = settings.page or f"{cockpit}/#/consents"
        item = ConsentRequest(
            id=request_id,
            step=self.step,
            user=owner.user or "",
            service=service.name,
            scopes=tuple(discovery.valid_scopes([*dict.fromkeys([*before, *at_first, *need.scopes])])),
            link=f"{page}{'&' if '?' in page else '?'}{urlencode({'consent': request_id})}",
            expires_at=self.task.now + settings.expires,
        )
        declining = settings.on_reject == "pause"
        request = NewRequest(
            item=item,
            position=self.position,
            number=number,
            owner=owner,
            consent=consent,
            replaces=need.insufficient.account if need.insufficient else None,
            page=settings.page,
            ends_on_message=self.ends_on_message,
            pauses_on=["declined"] * declining + ["expired"] * (declining or settings.on_expiry == "pause"),
        )
        await database.write(consent_requests.add, keyring, self.task.key, request, client)
