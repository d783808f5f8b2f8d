"""How often the tool that serves a goal is ranked near the top, among all the operations of a real API.

Usage: tool_search.py stripe=spec3.json github=api.github.com.json. The goals are in tool_search_goals.json. The
ranking's weights were chosen on every other goal, so the rest are reported apart.
"""

import asyncio
import json
import sys
from pathlib import Path

from stewardry.config.tool_sources import OpenApiSettings
from stewardry.records.versions import Tool
from stewardry_activities.prompt.tool_search import ranked
from stewardry_activities.tools.openapi.source import OpenApiSource

_PLACES = (1, 5, 10, 20)


async def tools_of(document: Path) -> list[Tool]:
    source = OpenApiSource(OpenApiSettings(spec=document.name), document.parent, {})
    listed = await source.list_tools()
    await source.close()
    return [Tool(name=t.name, description=t.description, parameters=t.parameters, risk="read") for t in listed]


def main() -> None:
    goals = json.loads(Path(__file__).with_name("tool_search_goals.json").read_text())
    for api, _, path in (argument.partition("=") for argument in sys.argv[1:]):
        tools = asyncio.run(tools_of(Path(path)))
        ranks = [[tool.name for tool, _ in ranked(tools, goal)].index(best) + 1 for goal, best in goals[api].items()]
        for part, found in (("tuned on", ranks[::2]), ("held out", ranks[1::2])):
            within = ", ".join(f"first {place}: {sum(rank <= place for rank in found)}" for place in _PLACES)
            print(f"{api}, {len(tools):,} tools, {len(found)} goals {part}. {within}")


if __name__ == "__main__":
    main()
