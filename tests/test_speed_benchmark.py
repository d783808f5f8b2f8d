"""The speed benchmark gets its work done. No speed is asserted, and no peer is installed."""

import sys

import pytest

from harness.commands import ROOT, execute


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.timeout(300)
async def test_every_contender_of_our_own_takes_each_step_exactly_once():
    ours = ["queued", "local", "bare-queued", "bare-local"]
    sizes = ["--rounds=1", "--tasks=2", "--steps=20"]

    ran = await execute(sys.executable, ROOT / "benchmarks/speed.py", *sizes, "--contenders", *ours)

    assert ran.status == 0, ran.err
    assert [ran.err.count(f"Round 1, {name}, ") for name in ours] == [4] * 4
