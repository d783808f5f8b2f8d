"""Which person each account in a chat app belongs to."""

from stewardry.records.chat_apps import ChatAccount
from stewardry.store.session import Session


async def link(sql: Session, app: str, account: str, name: str) -> str | None:
    """Link an account unless it is linked already, and return the name that it has now: None in another tenant."""
    owner: str | None = await sql.value("chat_accounts.link", app, account, name)
    return owner


async def unlink(sql: Session, app: str, name_or_account: str) -> int:
    return int(await sql.value("chat_accounts.unlink", app, name_or_account))


async def every(sql: Session, app: str) -> list[ChatAccount]:
    return [ChatAccount(**row) for row in await sql.rows("chat_accounts.list", app)]


async def owner(sql: Session, app: str, account: str) -> ChatAccount | None:
    row = await sql.row("chat_accounts.owner", app, account)
    return ChatAccount(**row) if row else None
