"""Which of many tools come first for a goal."""

import json

import pytest

from harness import node
from harness.apis import Recorded
from harness.commands import ROOT
from stewardry.records.versions import Tool
from stewardry_activities.prompt.tool_search import ranked


def tool(name, description="", **arguments):
    return Tool(name=name, description=description, parameters={"properties": arguments}, risk="read")


@pytest.mark.parametrize(
    ("goal", "other", "best"),
    [
        ("refund it", tool("PostTerminalReadersRefund"), tool("PostRefunds")),
        ("refund it", tool("a", "Close it. Then no refund is due."), tool("b", "Refund it. Then no more is due.")),
        ("a duplicate", tool("a"), tool("b", reason={"enum": ["duplicate", "fraud"]})),
        ("remove the card", tool("get_card"), tool("delete_card")),
        ("shipped repositories", tool("ship_order"), tool("ship_repository")),
        (
            "the order",
            tool("a", "The one for the end of the day."),
            tool("b", "Any order, old or new, large or small."),
        ),
        ("docs", tool("a", '<a href="/docs">Here</a> or https://a.example/docs'), tool("b", "Long and dull old docs.")),
    ],
)
def test_the_tool_that_fits_better_comes_first(goal, other, best):
    assert ranked([other, best], goal)[0][0] is best


def test_tools_that_share_no_word_with_the_goal_score_nothing_and_keep_their_order():
    tools = [tool("b"), tool("a")]

    assert ranked(tools, "refund") == [(each, 0) for each in tools]


@pytest.mark.slow
@node.needs(node.GITHUB)
async def test_most_goals_find_their_operation_in_the_first_ten_of_githubs(tmp_path):
    goals = json.loads((ROOT / "benchmarks/tool_search_goals.json").read_text())["github"]
    tools = [
        Tool(risk="read", **vars(each)) for each in (await Recorded(tmp_path, spec=str(node.GITHUB)).listed()).values()
    ]

    found = [best in [each.name for each, _ in ranked(tools, goal)[:10]] for goal, best in goals.items()]

    assert sum(found) >= 0.8 * len(goals)
