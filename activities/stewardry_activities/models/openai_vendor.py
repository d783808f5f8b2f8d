"""What OpenAI's two APIs share."""

import asyncio
from importlib import import_module

from stewardry_activities.models.provider import Connection, Endpoint, Vendor

OPENAI = Vendor(
    url="https://api.openai.com/v1",
    own_urls=r"https://([a-z]+\.)?api\.openai\.com",
    url_variable="OPENAI_BASE_URL",
    key_variable="OPENAI_API_KEY",
    url_hint="ends as the provider says, often in /v1",
)
DONE = "[DONE]"
"""The last event of a chat's stream, which is no JSON."""


async def connect(endpoint: Endpoint) -> Connection:
    # The SDK takes half a second to import, which a command that asks no model is spared.
    module = await asyncio.to_thread(import_module, "stewardry_activities.models.openai_client")
    connection: Connection = module.OpenAIConnection(endpoint)
    return connection
