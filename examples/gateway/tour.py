"""Puts agent.py behind a gateway, on throwaway servers. You are the approver; `--yes` approves for you."""

import argparse
import asyncio
import json
import os
import sqlite3
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import agents
from agent import settle
from openai import AsyncOpenAI

from stewardry import Client
from stewardry.items import Approval
from stewardry.settings import Addresses
from stewardry.testing import Request, ScriptedModel, Stack, call
from stewardry.testing.model import Turn

GATEWAY = Path(__file__).with_name("gateway.yaml")
COMPLAINT = "The cups in order A-7 came cracked."


def forgetful_model(request: Request) -> Turn:
    """Refunds the cups whenever it is asked, without noticing that it has done so before."""
    results = [message["content"][0]["text"] for message in request.messages if message["role"] == "tool"]
    known = [result for result in results if not result.startswith("This call is pending")]
    if not known:
        return call("get_order", order_id="A-7")
    if len(known) == 1 and "approval" in results[-1]:
        return "Your refund is waiting for approval."
    if len(known) == 1:
        return call("refund", order_id="A-7", amount=json.loads(known[0])["items"][1]["price"])
    return "Your refund is paid." if known[1].startswith("{") else "I am sorry, I cannot refund that."


async def complain(url: str, token: str) -> None:
    print(f"  Customer: {COMPLAINT}")
    run = await settle(COMPLAINT, url, token)
    for item in run.new_items:
        if isinstance(item, agents.ToolCallItem):
            print(f"    > {item.raw_item.name} {item.raw_item.arguments}")
        elif isinstance(item, agents.ToolCallOutputItem):
            for part in item.output if isinstance(item.output, list) else [item.output]:
                print(f"    < {part['text'] if isinstance(part, dict) else part}")
    print(f"  Agent: {run.final_output}")


def you_approve() -> bool:
    with suppress(EOFError):
        return input("  Approve? [y/N] ").strip().lower() in ("y", "yes")
    return False


async def decide(client: Client, yes: bool) -> None:
    for entry in await client.inbox():
        if isinstance(entry.item, Approval):
            print(f"  {entry.item.impact}")
            approved = yes or await asyncio.to_thread(you_approve)
            await (client.approve if approved else client.reject)(entry.task, entry.item.id, by="you")
            print("  Approved. It runs now, though the agent has gone." if approved else "  Rejected.")


async def choose_model(running: AsyncExitStack) -> None:
    agents.set_tracing_disabled(True)
    if os.environ.get("OPENAI_API_KEY"):
        print("The model is a real one, as OPENAI_API_KEY is set.")
        return
    print("A script plays the model; set OPENAI_API_KEY for a real one. All else is real.")
    model = await running.enter_async_context(ScriptedModel(forgetful_model))
    agents.set_default_openai_client(AsyncOpenAI(base_url=model.url, api_key="played"), use_for_tracing=False)
    agents.set_default_openai_api("chat_completions")


async def tour(books: Path, yes: bool, servers: Addresses | None = None) -> None:
    async with AsyncExitStack() as running:
        await choose_model(running)
        stack = await running.enter_async_context(Stack(GATEWAY, servers=servers, env={"SHOP_DB": str(books)}))
        url = f"{await stack.cockpit()}/mcp/shop"
        token = await stack.client.tokens.create("support-bot", ["requester"])

        print(f"\n1. The agent is given {url} in place of the shop's address.")
        await complain(url, token)
        print("\n2. The inbox has what waits for a person.")
        await decide(stack.client, yes)
        print("\n3. The customer writes again, and the agent starts afresh. Its call gets what came of the first.")
        await complain(url, token)
        print("\n4. The customer writes a third time.")
        await complain(url, token)

    with closing(sqlite3.connect(books)) as shop:
        refunds = shop.execute("select cents, order_id from refunds").fetchall()
    print(f"\n5. Refunds in the shop's own books: {len(refunds)}")
    for cents, order in refunds:
        print(f"  {cents / 100:.2f} for order {order}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yes", action="store_true", help="approve the refund without asking")
    with TemporaryDirectory() as folder:
        asyncio.run(tour(Path(folder) / "shop.db", parser.parse_args().yes))
