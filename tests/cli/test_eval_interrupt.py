import asyncio
import json
import os
import signal

import pytest

from harness.polling import eventually


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.parametrize(("goals", "ended"), [(["Quick", "Hang", "Quick"], ["case-0"]), (["Hang"], [])])
async def test_ctrl_c_gives_the_results_so_far_and_fails(rig, goals, ended):
    over = asyncio.Event()

    async def model(request):
        if request.goal == "Hang":
            await over.wait()
        return "Done."

    rig.model.script = model
    rig.agent()
    cases = [{"name": f"case-{n}", "goal": goal, "expect": {"state": "completed"}} for n, goal in enumerate(goals)]
    (rig.folder / "set.yaml").write_text(json.dumps({"agent": "refunds.yaml", "cases": cases}))
    outputs = ("--save", "run.json", "--junit", "run.xml", "--html", "run.html")
    where = ["--use-servers"] * (not ended)  # Otherwise it starts its own.
    process = await rig.spawn("eval", "set.yaml", "--parallel", "1", *outputs, *where, ready="", cwd=rig.folder)
    await eventually(lambda: any(request.goal == "Hang" for request in rig.model.requests))

    os.killpg(process.pid, signal.SIGINT)
    status = await process.wait()
    over.set()

    saved = json.loads((rig.folder / "run.json").read_text())
    assert (status, saved["partial"], saved["passed"]) == (130, True, False), process.output()
    assert [trial["case"] for trial in saved["trials"]] == ended
    for text in (process.output(), (rig.folder / "run.xml").read_text(), (rig.folder / "run.html").read_text()):
        assert "these results are partial" in text
