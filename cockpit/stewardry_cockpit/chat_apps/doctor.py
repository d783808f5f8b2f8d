"""What `doctor` finds out about chat apps."""

from collections.abc import Awaitable, Mapping, Sequence

from stewardry.agent import Agent
from stewardry.errors import Unavailable
from stewardry.settings import Settings
from stewardry.store import chat_messages, migrations
from stewardry.store.database import Database
from stewardry_cockpit.chat_apps import configured
from stewardry_cockpit.chat_apps.interface import ChatApp


def checks(settings: Settings, agents: Sequence[Agent], environ: Mapping[str, str]) -> dict[str, Awaitable[str]]:
    """A check, by its subject, for each app that is set up here or that an agent posts in."""
    apps = {app.name: app for app in configured(environ)}
    named = [channel.chat for agent in agents for channel in agent.settings.notify if channel.chat]
    return {
        name.capitalize(): _check(settings, name, apps.get(name), sorted({each for app, each in named if app == name}))
        for name in dict.fromkeys([*apps, *(app for app, _ in named)])
    }


async def _check(settings: Settings, name: str, app: ChatApp | None, channels: Sequence[str]) -> str:
    found = await app.diagnose(channels) if app else "It is not set up here, so run this where the cockpit runs too."
    database = await Database.connect(settings.database_url or "", size=1)
    try:
        if await database.read(migrations.pending):
            return found
        backlog = await database.read(chat_messages.backlog, name)
    finally:
        await database.close()
    if backlog.count:
        why = backlog.error or f"no cockpit sends them; run `stewardry serve` with STEWARDRY_{name.upper()}_* set"
        raise Unavailable(f"Messages that are late: {backlog.count}. The cause: {why}.")
    return f"{found} No message is late."
