"""What a chat app has to do. What a message says, and who may vote, are decided elsewhere and alike for all."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from typing import Protocol
from uuid import UUID

from stewardry.errors import Unavailable
from stewardry.records.chat_apps import Click
from stewardry_cockpit.chat_apps.cards import Card


class RateLimited(Unavailable):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"its rate limit is reached, for {seconds:g} s")
        self.seconds = seconds


class MessageGone(Unavailable):
    """A posted message has been deleted, or can never be changed again."""


class ChatApp(Protocol):
    """A method that fails raises `Unavailable`, in words that hold no secret. None retries by itself."""

    name: str
    capacity: int
    """How many characters of a card's fields one message shows in full."""

    async def post(self, channel: str, card: Card) -> str:
        """Post a message, and return the app's id for it. Nothing in `card` may become a mention, a link or markup."""

    async def find(self, channel: str, card: UUID, since: datetime) -> str | None:
        """Return the app's id for a card's message, if a `post` that seemed to fail did post it."""

    async def update(self, channel: str, posted_as: str, card: Card) -> None: ...

    async def delete(self, channel: str, posted_as: str) -> None: ...

    async def tell(self, click: Click, text: str, link: str) -> None:
        """Show plain text, and a link to the cockpit, to the clicker alone."""

    def read_request(self, body: bytes, headers: Mapping[str, str]) -> Click | None:
        """Return the click in an HTTP request, if it holds one. Raises `Refused` unless the app has signed it."""

    async def listen(self, store: Callable[[Click], Awaitable[None]]) -> None:
        """Take clicks over a connection to the app, if one is set up. Each is acknowledged once `store` returns."""

    async def diagnose(self, channels: Sequence[str]) -> str:
        """Try the credentials and the channels without posting, and say what was found."""
