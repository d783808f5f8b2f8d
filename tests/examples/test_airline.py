"""200 recorded GPT-4o conversations from Sierra's τ-bench, played through the whole runtime."""

import asyncio
import json
from collections import defaultdict

import pytest

from harness.commands import ROOT
from harness.tool_server import error
from stewardry.testing import Reply, ToolCall

DATA = ROOT.parent / "shared/data/airline"
AT_ONCE = 20

pytestmark = pytest.mark.skipif(not DATA.exists(), reason=f"the recordings are not in {DATA}")


class Episode:
    def __init__(self, line):
        recorded = json.loads(line)
        self.name, messages = recorded["id"], recorded["messages"]
        self.said = [message["content"] for message in messages if message["role"] == "user"]
        self.replies = [message for message in messages if message["role"] == "assistant"]
        self.results = [message["content"] for message in messages if message["role"] == "tool"]
        functions = [made["function"] for reply in self.replies for made in reply.get("tool_calls") or []]
        self.calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
        # Several episodes open with the same words, so the goal also names the episode for the played model.
        self.goal = f"[{self.name}] {self.said[0]}"

    def reply(self, turn):
        if turn == len(self.replies):
            return "The recording ends here."
        recorded = self.replies[turn]
        calls = [
            ToolCall(c["function"]["name"], c["function"]["arguments"], c["id"])
            for c in recorded.get("tool_calls") or []
        ]
        return Reply(recorded["content"], calls)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "stride",
    [pytest.param(20, id="a twentieth"), pytest.param(1, id="all", marks=[pytest.mark.slow, pytest.mark.release])],
)
async def test_every_call_reaches_its_tool_once_in_order_and_no_write_before_its_approval(rig, stride):
    episodes = [Episode(line) for line in (DATA / "episodes.jsonl").read_text().splitlines()[::stride]]
    tools = {tool["function"]["name"]: tool for tool in json.loads((DATA / "tools.json").read_text())}
    by_goal = {episode.goal: episode for episode in episodes}
    by_task = {f"{rig.settings.task_queue}-{episode.name}": episode for episode in episodes}
    happened, asked = defaultdict(list), defaultdict(asyncio.Queue)

    def play_tool(request):
        task_id = request.meta["stewardry/task"]
        result = by_task[task_id].results[sum(what == "ran" for what, *_ in happened[task_id])]
        happened[task_id].append(("ran", request.tool, request.arguments))
        return error(result) if result.startswith("Error") else result

    def play_model(request):
        rig.model.requests.clear()
        episode = by_goal[request.goal]
        said = [message["content"] for message in request.messages if message["role"] == "user"]
        assert said[1:] == episode.said[1 : len(said)]
        return episode.reply(request.turn)

    async def watch_inbox():
        seen = set()
        while True:
            for entry in await rig.client.inbox():
                if entry.item.id not in seen:
                    seen.add(entry.item.id)
                    asked[entry.task].put_nowait(entry.item)
            await asyncio.sleep(0.1)

    async def converse(task_id, episode):
        async with turns:
            task = await rig.start(episode.goal, agent="airline", id=task_id)
            answers = iter(episode.said[1:])
            while (item := await asked[task_id].get()).step <= len(episode.replies):
                assert item.kind in ("approval", "question"), f"{episode.name}: {item}"
                if item.kind == "approval":
                    happened[task_id].append(("approved", item.tool, item.arguments))
                    await task.handle.signal("approve", {"id": item.id, "by": "ops"})
                else:
                    await task.handle.signal("message", {"text": next(answers)})
            await task.handle.signal("finish")
            await task.handle.result()
            return await task.get()

    rig.model.script = play_model
    rig.shop.schemas = {name: tool["function"]["parameters"] for name, tool in tools.items()}
    rig.shop.on = dict.fromkeys(tools, play_tool)
    agent = rig.agent(
        name="airline",
        instructions=(DATA / "policy.md").read_text(),
        conversation=True,
        policy={
            "tools": {
                name: {"risk": "high" if tool["writes"] else "read", "timeout": "2m"} for name, tool in tools.items()
            }
        },
        # Between two messages the recordings take up to 26 steps, and make one call up to 4 times.
        limits={"steps": 30, "repeats": 5},
    )
    await rig.spawn("worker", agent)
    turns = asyncio.Semaphore(AT_ONCE)

    watching = asyncio.create_task(watch_inbox())
    try:
        tasks = await asyncio.gather(*(converse(task_id, episode) for task_id, episode in by_task.items()))
    finally:
        watching.cancel()

    assert [task.state for task in tasks] == ["completed"] * (200 // stride)
    for task_id, episode in by_task.items():
        expected = [
            (what, *made) for made in episode.calls for what in ["approved"] * tools[made[0]]["writes"] + ["ran"]
        ]
        assert happened[task_id] == expected, episode.name
    assert [task.usage.steps for task in tasks] == [len(episode.replies) + 1 for episode in episodes]
    if stride == 1:
        assert len(rig.shop.received) == 1164
        assert sum(tools[request.tool]["writes"] for request in rig.shop.received) == 250
