import asyncio
import os
import socket
import sys

import httpx2
import pytest

from harness.commands import ROOT
from harness.polling import eventually
from stewardry.testing import call

pytestmark = pytest.mark.slow
SETTLED = {"refunded_cents": 8000, "reply": "Sorry."}


async def test_the_service_takes_a_complaint_refunds_once_approved_and_stops_cleanly(rig):
    rig.model.script = [call("get_order"), call("refund", cents=8000), '{"refunded_cents": 8000, "reply": "Sorry."}']
    with socket.create_server(("127.0.0.1", 0)) as listener:
        service = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "uvicorn", "app:app", "--fd", str(listener.fileno())),
            cwd=ROOT / "examples/fastapi-service",
            env=os.environ | rig.env | {"SHOP_DATABASE_URL": f"sqlite:///{rig.folder}/shop.db"},
            pass_fds=[listener.fileno()],
            stderr=asyncio.subprocess.PIPE,
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        async with httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
            task = rig.task((await http.post("/orders/7/complaints", json={"text": "Broken."})).json()["task"])
            approval = await task.pending("approval")
            assert approval.arguments == {"order_id": 7, "cents": 8000}
            await task.approve(approval.id)

            async def settlement():
                return (await http.get(f"/complaints/{task.id}")).json()["settlement"]

            assert await eventually(settlement) == SETTLED
            assert (await http.get("/orders/7")).json()["refunded_cents"] == 8000
    finally:
        service.terminate()
        _, log = await service.communicate()

    assert "Application shutdown complete" in log.decode()
