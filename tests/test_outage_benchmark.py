"""The outage benchmark, in small. No speed is asserted."""

import sys

import pytest

from harness.commands import ROOT, execute


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.timeout(400)
async def test_tasks_ride_out_every_kind_of_outage_and_go_on_beside_a_hanging_model():
    sizes = ["--tasks=6", "--seconds=8", "--hanging=110", "--rounds=2"]

    ran = await execute(sys.executable, ROOT / "benchmarks/outages.py", *sizes)

    assert ran.status == 0, ran.out + ran.err
    rows = {cells[0]: cells[1:] for line in ran.out.splitlines() if (cells := line.strip("| ").split(" | "))}
    for outage in ("model-503", "model-429", "model-504", "mcp-closed", "openapi-closed", "openapi-503"):
        finished, asked, _, requests, _, charged = rows[outage]
        assert (finished, asked, int(requests) >= 3, charged) == ("6 of 6", "0", True, "$0.0000"), outage
    assert rows["110"][0] == "100"
