"""Casting a stored click as its person's vote, or telling them why not."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import timedelta

from fastapi import HTTPException

from stewardry.client.client import Client
from stewardry.config.roles import EVERYTHING, Scope
from stewardry.errors import Refused, StewardryError, TaskNotFound, TooManyMessages, Unavailable
from stewardry.items import Approval
from stewardry.records import voters
from stewardry.records.chat_apps import ChatMessage, Click, StoredClick, Subject
from stewardry.records.principals import Principal
from stewardry.records.tokens import Token
from stewardry.records.values import cut
from stewardry.settings import Settings
from stewardry.store import chat_accounts, chat_clicks, chat_messages, tokens
from stewardry.store.database import Database
from stewardry_cockpit import answers
from stewardry_cockpit.auth import access
from stewardry_cockpit.auth.callers import holder
from stewardry_cockpit.auth.read_access import Reader
from stewardry_cockpit.chat_apps import cards
from stewardry_cockpit.chat_apps.interface import ChatApp, RateLimited

LEASE = timedelta(seconds=60)
_TIMEOUT = 40.0
"""Seconds for one try at a vote. It is within the lease, and longer than an answer waits for a worker."""
_LONGEST_DELAY = 10
_READING_TIME = timedelta(seconds=2.5)
"""As on the page: a click this soon after a message appeared was aimed at what was there before."""
_TRIES_TO_TELL = 3
_KEPT = "The task cannot be reached just now. Your click is stored, and is cast as soon as it can be."
_QUEUED = "No worker is running, so your answer is queued. The message will show it if the task takes it."
_log = logging.getLogger("stewardry.cockpit")


@dataclass(frozen=True)
class Voting:
    app: ChatApp
    database: Database
    client: Client
    settings: Settings

    async def carry_on(self, stored: StoredClick) -> None:
        """Cast a click or refuse it, and tell the clicker. While a server is down, put it off."""
        click, app = stored.click, self.app.name
        message = await self.database.read(chat_messages.find, app, click.message)
        subject = await self.database.read(chat_messages.subject, message) if message else None
        link = self.settings.link(subject.task, message.item) if message and subject else self.settings.cockpit_url
        try:
            async with asyncio.timeout(_TIMEOUT):
                reply = await self._cast(stored, message, subject)
        except (Unavailable, TooManyMessages, TimeoutError):
            delay = timedelta(seconds=min(stored.tries, _LONGEST_DELAY))
            await self.database.change(chat_clicks.put_off, app, click, delay)
            if stored.tries == 1:
                await self._tell(click, _KEPT, link)
            return
        except (StewardryError, HTTPException) as refusal:
            why = refusal.detail if isinstance(refusal, HTTPException) else refusal
            # An earlier try may have reached the task, though it heard nothing back.
            reply = f"Your click did nothing. {why}" if stored.tries == 1 else f"About your earlier click: {why}"
        except Exception:  # To try it for ever would hold up every later click on its approval.
            _log.exception("A click in %s failed.", app)
            reply = "Your click met an error. Look in the cockpit whether it has counted."
        await self.database.change(chat_clicks.finish, app, click)
        await self._tell(click, reply, link)

    async def _cast(self, stored: StoredClick, message: ChatMessage | None, subject: Subject | None) -> str:
        click = stored.click
        held = await self._credentials(click)
        if not (message and subject and subject.approval):
            raise Refused("This approval is no longer on record.")
        caller = _best_placed(held, subject.approval).model_copy(update={"via": self.app.name})
        reader = await Reader.of(self.client, caller)
        try:
            task = await reader.task(subject.task)
        except TaskNotFound:
            task = None
        if task is None or task.key != message.task:
            raise Refused(_out_of_reach(caller, reader.scope))
        if stale := self._stale(stored, message, subject):
            await self.database.change(chat_messages.redraw, message)
            raise Refused(stale)
        body = {"id": message.item, "note": click.note} | ({"seen": click.seen} if click.signal == "approve" else {})
        delivery = await answers.send(reader.client, caller, task, click.signal, body)
        _log.info("%s sent %s to %s from %s, as %s", caller.name, click.signal, task.id, self.app.name, click.account)
        did = "approved" if click.signal == "approve" else "rejected"
        return _QUEUED if delivery == "queued" else f"You {did} {subject.approval.tool}, as {caller.name}."

    async def _credentials(self, click: Click) -> list[Token]:
        """The tokens and the sign-in with which the clicker could use the cockpit at this moment."""
        app = self.app.name
        if (owner := await self.database.read(chat_accounts.owner, app, click.account)) is None:
            raise Refused(
                "This account is not linked to a person in Stewardry. An admin can link it with: "
                f"stewardry {app} link YOUR-NAME {click.account}"
            )
        if held := await self.database.for_tenant(owner.tenant).read(tokens.of_staff, owner.name):
            return held
        raise Refused(
            f"{owner.name} has no token or sign-in that is still valid. Sign in to the cockpit, then click again."
        )

    def _stale(self, stored: StoredClick, message: ChatMessage, subject: Subject) -> str | None:
        """Say why a click was not made on what the message should show now, if it was not."""
        if closed := cards.how_closed(subject):
            return f"This approval is closed. {closed}"
        card = cards.draw(message, subject, self.settings, self.app.capacity)
        if card and card.why_no_buttons:
            return card.why_no_buttons
        if not card or card.seen != stored.click.seen:
            return "The task has had a message that you were not shown. Read it, then answer again."
        only_just = message.seen_at and stored.received_at < message.seen_at + _READING_TIME
        if only_just or message.seen not in (None, card.seen):
            return "A message has only just come. Read it, then answer again."
        return None

    async def _tell(self, click: Click, text: str, link: str) -> None:
        for tries in range(1, _TRIES_TO_TELL + 1):
            try:
                return await self.app.tell(click, cut(cards.spell_out(text), 2000), link)
            except Unavailable as error:
                if tries == _TRIES_TO_TELL:
                    _log.warning("%s in %s was not told of their click: %s.", click.account, self.app.name, error)
                else:
                    await asyncio.sleep(error.seconds if isinstance(error, RateLimited) else tries)
        return None


def _out_of_reach(caller: Principal, scope: Scope) -> str:
    by_roles = f"{caller.name} has {', '.join(caller.roles)}, and this agent names no such role"
    by_tenant = f"this task does not belong to {caller.name}'s tenant, {caller.tenant}"
    if caller.tenant is None:
        return f"{by_roles}."
    return f"You cannot answer it: {by_tenant}." if scope == EVERYTHING else f"Either {by_tenant}, or {by_roles}."


def _best_placed(held: list[Token], approval: Approval) -> Principal:
    """The person as they would vote in the cockpit, with the one credential that counts for most.

    The roles of several are never added up, since no vote in the cockpit could carry them all.
    """
    ballot = approval.ballot

    def worth(token: Token) -> tuple[int, int, bool]:
        caller = token.principal
        vote = voters.vote_of(ballot, token.name, token.roles).model_copy(update={"confirms": False})
        may_act = not access.refusal(caller, "operate", named=caller.roles)
        met = [demand for demand in ballot.needs.demands if may_act and voters.counts(vote, demand, ballot)]
        return len({*met} & {*voters.unmet(ballot)}), len(met), not access.refusal(caller, "operate")

    return holder(max(held, key=worth))
