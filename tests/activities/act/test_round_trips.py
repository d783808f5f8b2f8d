"""How often a step goes to Postgres. That is counted on the wire, where no query can be missed."""

import asyncio
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

from harness.rig import LOOK
from stewardry.store.database import Database
from stewardry.testing import call
from stewardry_workers import worker

GUARDS = {
    "tools": {
        "get_order": {"risk": "read", "facts": {"order": "result"}},
        "refund": {
            "risk": "write",
            "requires": ["get_order"],
            "grounded": ["order_id"],
            "once_per": ["order_id", "amount"],
            "max_calls": 50,
            "precheck": {"tool": "get_order", "holds": "result != null"},
        },
    },
    "rules": [
        {"tool": "refund", "when": "!has(facts.order)", "then": "deny", "because": "Look first"},
        {"tool": "refund", "sum": "amount", "per": ["day"], "over": 1000, "then": "ask", "because": "A day's limit"},
    ],
}


class Wire:
    """A proxy that counts how often a client, having heard from Postgres, speaks again."""

    def __init__(self, url):
        self._url, self.round_trips = urlsplit(url), 0

    async def start(self):
        self.server = await asyncio.start_server(self._serve, "127.0.0.1")
        port = self.server.sockets[0].getsockname()[1]
        return self._url.geturl().replace(f":{self._url.port}/", f":{port}/")

    async def _serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection(self._url.hostname, self._url.port)
        last = None

        async def carry(reader, writer):
            nonlocal last
            with suppress(ConnectionError):
                while data := await reader.read(2**16):
                    self.round_trips += reader is from_client and last is not from_client
                    last = reader
                    writer.write(data)
            writer.close()

        await asyncio.gather(carry(from_client, to_server), carry(from_server, to_client))


@pytest.mark.parametrize(
    ("agent", "most"),
    [
        pytest.param({"risks": {"refund": "write"}}, 9, id="plain"),
        pytest.param({"policy": GUARDS, "limits": {"cost": 5}}, 15, id="guarded"),
    ],
)
async def test_a_write_step_takes_few_round_trips(rig, monkeypatch, agent, most):
    wire, counts = Wire(rig.settings.database_url), []
    # With one connection, each statement is prepared once.
    rig.settings = rig.settings.model_copy(update={"database_url": await wire.start(), "pool_size": 1})
    monkeypatch.setattr(worker, "delivering", beside_the_wire(worker.delivering, rig))
    replies = [LOOK, *(call("refund", order_id="7", amount=amount) for amount in range(1, 7)), "Done."]

    def script(request):
        counts.append(wire.round_trips)
        return replies[request.turn]

    await (await rig.run(script, **agent)).completes()
    wire.server.close()

    assert len(rig.shop.requests("refund")) == 6
    steps = [after - before for before, after in pairwise(counts[3:])]
    print("Round trips for each write step:", steps)
    assert 0 < max(steps) <= most, steps


def beside_the_wire(delivering, rig):
    """The worker's polls go to Postgres directly, since they are no step's."""

    @asynccontextmanager
    async def directly(agents, database, *rest):
        own = await Database.connect(rig.env["STEWARDRY_DATABASE_URL"])
        async with delivering(agents, own, *rest):
            yield
        await own.close()

    return directly
