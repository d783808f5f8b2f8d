"""A support agent on the OpenAI Agents SDK. Of its tools it knows an MCP server's address, and a token.

MCP_URL=http://127.0.0.1:8000/mcp MCP_TOKEN=... python agent.py "The cups in order A-7 came cracked."
"""

import asyncio
import os
import sys

from agents import Agent, Runner, RunResult
from agents.mcp import MCPServerStreamableHttp

INSTRUCTIONS = """You settle complaints for a small shop. Look at the order, and refund the price of what came damaged.
If something has to wait for a person, tell the customer so and stop."""


async def settle(complaint: str, url: str, token: str) -> RunResult:
    async with MCPServerStreamableHttp({"url": url, "headers": {"Authorization": f"Bearer {token}"}}) as shop:
        return await Runner.run(Agent("support", instructions=INSTRUCTIONS, mcp_servers=[shop]), complaint)


if __name__ == "__main__":
    print(asyncio.run(settle(sys.argv[1], os.environ["MCP_URL"], os.environ["MCP_TOKEN"])).final_output)
