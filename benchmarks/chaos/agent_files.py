"""The agents that the workers serve. They differ only in their dispatch and their budget."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from benchmarks.chaos.workload import ASKS_ABOVE, FORGETFUL, KEY_LIFETIME, TIMEOUT, Dispatch

PRICE = {"input": 1.0, "output": 4.0}
OUTPUT_TOKENS = 200
WORKER_HEADER = "Chaos-Worker"
WORKER_VARIABLE = "CHAOS_WORKER"
"""Each request names the worker that sends it, so that a fault can be aimed at that one."""
_POISON_FILE = Path(__file__).with_name("poison.py")


def write_agent(
    folder: Path,
    name: str,
    *,
    dispatch: Dispatch,
    daily_cost: float,
    recovery: Mapping[str, str],
    model_url: str,
    tools_url: str,
) -> None:
    headers, timeout = {WORKER_HEADER: f"${{{WORKER_VARIABLE}}}"}, f"{TIMEOUT}s"
    reads = {tool: {"risk": "read", "timeout": timeout} for tool in ("look", "find")}
    writes = {
        tool: {"risk": "write", "timeout": timeout, "recovery": {"check": "find"} if how == "check" else how}
        for tool, how in recovery.items()
    }
    writes[FORGETFUL]["key_lifetime"] = f"{KEY_LIFETIME}s"
    rules = [
        {"tool": tool, "when": f"args.amount > {ASKS_ABOVE}", "then": "ask", "because": "A large amount"}
        for tool in writes
    ]
    agent = {
        "name": name,
        "instructions": "You settle accounts.",
        "dispatch": dispatch,
        "model": {
            "name": "played",
            "base_url": model_url,
            "headers": headers,
            "price": PRICE,
            "max_output_tokens": OUTPUT_TOKENS,
            "timeout": timeout,
        },
        "tools": [{"mcp": {"url": tools_url, "headers": headers}}, {"python": _POISON_FILE.name}],
        "policy": {"tools": reads | writes, "rules": rules},
        "limits": {"daily_cost": daily_cost},
    }
    folder.mkdir(exist_ok=True)
    shutil.copy(_POISON_FILE, folder)
    (folder / f"{name}.yaml").write_text(json.dumps(agent, indent=2))


def poison_runs(folder: Path) -> int:
    """How many processes the poison tool has killed so far, by its own count."""
    runs = (folder / _POISON_FILE.name).with_suffix(".runs")
    return len(runs.read_text().split()) if runs.exists() else 0
