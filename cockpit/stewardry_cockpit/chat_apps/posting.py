"""Bringing a chat app's messages in line with Postgres: posting, updating and deleting them."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from stewardry.errors import Unavailable
from stewardry.records.chat_apps import ChatMessage
from stewardry.records.values import digest
from stewardry.settings import Settings
from stewardry.store import chat_messages
from stewardry.store.database import Database
from stewardry_cockpit.chat_apps import cards
from stewardry_cockpit.chat_apps.interface import ChatApp, MessageGone, RateLimited

_LEASE = timedelta(seconds=90)
_LONGEST_DELAY = 300
_MOST_TRIES = 300
"""About a day's worth. An approval that is open and yet to be posted is never given up."""
_log = logging.getLogger("stewardry.cockpit")


@dataclass(frozen=True)
class Poster:
    app: ChatApp
    database: Database
    settings: Settings

    async def send_next(self) -> float | None:
        """Send the next message that is due. Returns the seconds to wait before another, or None if none was due."""
        if (message := await self.database.change(chat_messages.claim, self.app.name, _LEASE)) is None:
            return None
        try:
            await (self._delete(message) if message.erased else self._show(message))
        except MessageGone:
            await self.database.change(chat_messages.sent, message, None, None, None)
        except RateLimited as limit:
            await self.database.change(chat_messages.failed, message, str(limit), timedelta(seconds=limit.seconds))
            return limit.seconds
        except Unavailable as error:
            delay = timedelta(seconds=min(2 ** min(message.tries - 1, 10), _LONGEST_DELAY))
            again_in = delay if message.tries < _MOST_TRIES or await self._still_awaited(message) else None
            then = "It will be tried again" if again_in else "It is given up"
            _log.warning("A message to %s in %s failed: %s. %s.", message.channel, self.app.name, error, then)
            await self.database.change(chat_messages.failed, message, str(error), again_in)
        return 0

    async def _still_awaited(self, message: ChatMessage) -> bool:
        unposted = not message.erased and message.text is None and message.posted_as is None
        subject = await self.database.read(chat_messages.subject, message) if unposted else None
        return bool(subject and subject.open)

    async def _show(self, message: ChatMessage) -> None:
        subject = await self.database.read(chat_messages.subject, message)
        card = subject and cards.draw(message, subject, self.settings, self.app.capacity)
        posted_as, shown = await self._posted_as(message), digest(card)
        if subject and card:
            if posted_as and shown != message.shown:
                await self.app.update(message.channel, posted_as, card)
            elif not posted_as and (subject.open or message.text is not None):
                posted_as = await self.app.post(message.channel, card)
        seen = card.seen if card else None
        await self.database.change(chat_messages.sent, message, posted_as, shown, seen)

    async def _delete(self, message: ChatMessage) -> None:
        if posted_as := await self._posted_as(message):
            with suppress(MessageGone):
                await self.app.delete(message.channel, posted_as)
        await self.database.change(chat_messages.forget, message)

    async def _posted_as(self, message: ChatMessage) -> str | None:
        """The app's id for a message. An earlier try may have posted it and never heard back."""
        if message.posted_as or message.tries == 1:
            return message.posted_as
        return await self.app.find(message.channel, message.id, message.created_at)
