"""Real MCP servers from PyPI."""

import subprocess

from harness.commands import ROOT
from stewardry.testing import ScriptedModel, Stack, call


async def test_the_code_review_example_reads_the_diff_and_commits_only_after_approval(servers, tmp_path):
    def git(*arguments):
        return subprocess.run(["git", "-C", tmp_path, *arguments], check=True, capture_output=True, text=True).stdout

    git("init")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("commit", "--allow-empty", "-m", "Begin")
    (tmp_path / "greeting.txt").write_text("你好\n")
    git("add", ".")
    here = {"repo_path": str(tmp_path)}
    looks = [call("git_diff_staged", **here), call("git_reset", **here)]
    model = ScriptedModel([looks, call("git_commit", **here, message="Greet"), '{"committed": true, "findings": []}'])

    async with Stack(
        ROOT / "examples/code-review", model=model, servers=servers, env={"REPOSITORY": str(tmp_path)}
    ) as stack:
        task_id = await stack.client.start("code-review", "Review what is staged")
        (approval,) = (await stack.client.wait(task_id)).pending
        assert ("+你好" in approval.impact, git("log", "--format=%s")) == (True, "Begin\n")
        await stack.client.approve(task_id, approval.id, by="ana")
        result = await stack.client.result(task_id)

    diff, reset = model.requests[1].results
    assert ("+你好" in diff["data"], reset["code"]) == (True, "unknown_tool")
    assert (git("log", "--format=%s"), result.output) == ("Greet\nBegin\n", {"committed": True, "findings": []})


async def test_the_time_server_answers_and_its_errors_reach_the_model(rig):
    convert = call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Shanghai")
    script = [[convert, call("get_current_time", timezone="Mars/Olympus")], "Done."]
    task = await rig.run(script, tools=[{"mcp": {"command": ["mcp-server-time"]}}], policy={"tools": {"*": "read"}})

    await task.completes()

    converted, refused = rig.model.requests[1].results
    assert "T20:00:00+08:00" in converted["data"]["target"]["datetime"]
    assert (refused["status"], "Mars/Olympus" in refused["message"]) == ("error", True)
