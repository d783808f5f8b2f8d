import asyncio
import os
import runpy
import socket
import sqlite3
import sys
from contextlib import AsyncExitStack, closing, suppress

import pytest

from harness.commands import ROOT
from harness.gateway import answer_soon
from harness.polling import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def tour(monkeypatch):
    """What tour.py defines. The SDK's defaults, which it sets, are put back afterwards."""
    from agents.models import _openai_shared

    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.syspath_prepend(ROOT / "examples/gateway")
    for name in ("_default_openai_client", "_use_responses_by_default"):
        monkeypatch.setattr(_openai_shared, name, getattr(_openai_shared, name))
    yield runpy.run_path(str(ROOT / "examples/gateway/tour.py"))
    del sys.modules["agent"]


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("y", ["was not made again", "Agent: Your refund is paid.", "own books: 1\n  31.50 for order A-7\n"]),
        ("", ["Rejected.", "Agent: I am sorry", "own books: 0\n"]),
    ],
)
async def test_the_tour_pays_once_if_approved_and_otherwise_never(
    tour, servers, tmp_path, monkeypatch, capsys, typed, told
):
    monkeypatch.setattr("builtins.input", lambda prompt: typed)
    answer_soon(monkeypatch)

    await tour["tour"](tmp_path / "shop.db", yes=False, servers=servers)

    out = capsys.readouterr().out
    assert out.startswith("A script plays the model")
    assert [words for words in ["Agent: Your refund is waiting", "Pays 31.5 back", *told] if words not in out] == []


async def test_the_same_agent_pays_twice_when_it_talks_to_the_shop_itself(tour, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    command, books = [sys.executable, ROOT / "examples/after-sales/shop.py", str(port)], tmp_path / "shop.db"
    shop = await asyncio.create_subprocess_exec(*command, env=os.environ | {"SHOP_DB": str(books)})
    try:
        await eventually(listens)
        async with AsyncExitStack() as running:
            await tour["choose_model"](running)
            for _ in range(2):
                await tour["complain"](f"http://127.0.0.1:{port}/mcp", "unused")
    finally:
        shop.kill()
        await shop.wait()

    with closing(sqlite3.connect(books)) as read:
        assert read.execute("select cents from refunds").fetchall() == [(3150,), (3150,)]
