"""The cockpit's tokens. Only the hash of a secret is stored."""

from datetime import datetime

from stewardry.records.tokens import NewToken, Token
from stewardry.store.session import Session


async def create(sql: Session, token_id: str, hashed: str, new: NewToken, session: bool, made_from: str | None) -> None:
    await sql.run("tokens.create", token_id, hashed, new.name, new.roles, session, made_from, new.expires)


async def find(sql: Session, hashed: str) -> Token | None:
    row = await sql.row("tokens.find", hashed)
    return Token(**row) if row else None


async def every(sql: Session) -> list[Token]:
    return [Token(**row) for row in await sql.rows("tokens.list")]


async def page(sql: Session, name: str | None, after: tuple[datetime, str] | None, limit: int) -> list[Token]:
    """Return a page of tokens. `after` is the `created_at` and the id of the last token of the page before."""
    return [Token(**row) for row in await sql.rows("tokens.page", name, *(after or (None, None)), limit)]


async def revoke(sql: Session, name_or_id: str) -> int:
    return int(await sql.value("tokens.revoke", name_or_id) or 0)
