"""Which accounts a write was sent under, since a service may know of it, and of its key, only under the same."""

from collections.abc import Sequence

from stewardry.records.calls import Attempt, doubts
from stewardry.store import credentials as stored
from stewardry_activities.act.execution import Execution
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.reader import Found


async def keep(execution: Execution, credentials: CallCredentials, attempt: int) -> None:
    """Store the account of each credential that an attempt has read, and of any more before its tool gets them."""
    ctx, call = execution.ctx, execution.call

    async def note(found: Sequence[Found]) -> None:
        accounts = {each.name: each.secret.account for each in found}
        await ctx.database.change(stored.note_accounts, ctx.key, call, attempt, accounts)

    if credentials.used:
        await note(list(credentials.used.values()))
    credentials.before_use = note


async def changed(execution: Execution, credentials: CallCredentials, earlier: Sequence[Attempt]) -> str | None:
    """Why a write in doubt is not to be sent again unasked, if a credential has changed. Raises `Unsent`."""
    ctx, numbers = execution.ctx, [attempt.number for attempt in doubts(earlier)]
    before = await ctx.database.read(stored.accounts, ctx.key, execution.call, numbers)
    now = await credentials.read(name for name, _ in before)
    accounts = {each.name: each.secret.account for each in now.found}
    if name := next((name for name, account in before if accounts[name] != account), None):
        return f"the credential {name} has changed since, and under the new one the service may not know of it."
    return None
