"""The agents that the workers serve. They differ only in their dispatch and their budget."""

import json
from collections.abc import Mapping
from pathlib import Path

from benchmarks.chaos.workload import ASKS_ABOVE, FORGETFUL, KEY_LIFETIME, Dispatch

TIMEOUT = 3
"""Seconds, for the model and for each tool."""
PRICE = {"input": 1.0, "output": 4.0}
OUTPUT_TOKENS = 200
WORKER_HEADER = "Chaos-Worker"
WORKER_VARIABLE = "CHAOS_WORKER"
"""Each request names the worker that sends it, so that a fault can be aimed at that one."""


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
        "tools": [{"mcp": {"url": tools_url, "headers": headers}}],
        "policy": {"tools": reads | writes, "rules": rules},
        "limits": {"daily_cost": daily_cost},
    }
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.yaml").write_text(json.dumps(agent, indent=2))
