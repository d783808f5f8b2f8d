import json

import pytest

from stewardry_evals.runner import evaluate


@pytest.fixture
def run_set(rig, monkeypatch):
    """Runs some cases on the rig's agent. Each is named for its place, and its goal is the usual one."""
    monkeypatch.setenv("OPENAI_BASE_URL", rig.model.url)

    async def run(*cases, top=None, **options):
        filled = [{"name": f"case-{n}", "goal": "Order 7 came broken"} | case for n, case in enumerate(cases)]
        path = rig.folder / "set.yaml"
        path.write_text(json.dumps({"agent": "refunds.yaml", "cases": filled} | (top or {})))
        usual = {"scripted": all("script" in case for case in cases), "parallel": 1, "servers": rig.settings}
        return await evaluate(path, **usual | options)

    return run
