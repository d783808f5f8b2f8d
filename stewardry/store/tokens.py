"""The cockpit's tokens. Only the hash of a secret is stored."""

from datetime import datetime

from stewardry.errors import LastAdmin
from stewardry.records.tokens import NewToken, Token
from stewardry.store.session import Session


async def create(sql: Session, token_id: str, hashed: str, new: NewToken, session: bool, made_from: str | None) -> None:
    """Store a token as made by the session's principal. A browser's session is its token's maker's."""
    maker = sql.principal.as_maker if sql.principal and not session else None
    held = (new.name, new.roles, session, made_from, new.expires, new.tenant, new.attributes or {})
    await sql.run("tokens.create", token_id, hashed, *held, maker)


async def find(sql: Session, hashed: str) -> Token | None:
    row = await sql.row("tokens.find", hashed)
    return Token(**row) if row else None


async def every(sql: Session) -> list[Token]:
    return [Token(**row) for row in await sql.rows("tokens.list")]


async def of_staff(sql: Session, name: str) -> list[Token]:
    return [Token(**row) for row in await sql.rows("tokens.of_staff", name)]


async def page(sql: Session, name: str | None, after: tuple[datetime, str] | None, limit: int) -> list[Token]:
    """Return a page of tokens. `after` is the `created_at` and the id of the last token of the page before."""
    return [Token(**row) for row in await sql.rows("tokens.page", name, *(after or (None, None)), limit)]


async def revoke(sql: Session, name_or_id: str, keep_admin: bool) -> int:
    """Delete tokens. The admins' are locked first, so that two who revoke each other cannot both succeed."""
    admins = await sql.rows("tokens.lock_admins", name_or_id) if keep_admin else []
    if admins and all(admin["named"] for admin in admins):
        raise LastAdmin(
            "Nothing was revoked, since no token with the role admin would be left. "
            "Make another first, or send force=true."
        )
    return int(await sql.value("tokens.revoke", name_or_id) or 0)
