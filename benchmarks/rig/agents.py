"""Stewardry's agents: each has a policy rule on its tool, a priced model and a daily budget."""

import json
from pathlib import Path

from rig.work import INSTRUCTIONS, MODEL, Workload

READER, COMPACT_READER, WRITER, BUYER = "reader", "compact-reader", "writer", "buyer"


def reader_for(workload: Workload) -> str:
    return WRITER if workload.writes else COMPACT_READER if workload.compact else READER


def write_agents(folder: Path, model_url: str, dispatch: str = "queued") -> list[Path]:
    common = {
        "instructions": INSTRUCTIONS,
        "model": {"name": MODEL, "base_url": model_url, "price": {"input": 0.4, "output": 1.6}},
        "limits": {"steps": 10_000, "daily_cost": 10_000},
        "tools": [{"python": "rig.tools"}],
    }
    if dispatch != "queued":
        common["dispatch"] = dispatch
    rule = {"tool": "read_page", "when": "args.page > 10000", "then": "deny", "because": "No book is so long"}
    reader = common | {"policy": {"rules": [rule]}}
    agents = {
        READER: reader,
        COMPACT_READER: reader | {"context": {"tokens": 8000}},
        WRITER: common | {"policy": {"rules": [rule], "tools": {"read_page": "write"}}},
        BUYER: common,
    }
    for name, agent in agents.items():
        (folder / f"{name}.yaml").write_text(json.dumps({"name": name, **agent}))
    return [folder / f"{name}.yaml" for name in agents]
