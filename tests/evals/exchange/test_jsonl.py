import csv
import io
import json

import pytest

from harness.commands import ROOT
from harness.rig import LOOK, NOTE, REFUND
from stewardry import InvalidInput
from stewardry.testing import Reply
from stewardry_evals.exchange.jsonl import imported

AIRLINE = ROOT.parent / "shared/data/airline"


def gist(message):
    """What a message says, whatever its call's id and however its JSON is spaced."""
    calls = [
        (each["function"]["name"], json.loads(each["function"]["arguments"]))
        for each in message.get("tool_calls") or []
    ]
    text = message["content"]
    return message["role"], json.loads(text) if message["role"] == "tool" and text[:1] in ("{", "[") else text, calls


@pytest.mark.slow
@pytest.mark.skipif(not AIRLINE.exists(), reason="The airline recordings are not beside the project.")
@pytest.mark.release
async def test_the_airline_recordings_import_replay_score_and_export(rig):
    tools = json.loads((AIRLINE / "tools.json").read_text())
    rig.shop.schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    writes = {tool["function"]["name"] for tool in tools if tool["writes"]}
    risks = {name: "write" if name in writes else "read" for name in rig.shop.schemas}
    every_write_asks = rig.agent(name="airline", mode="guarded", policy={"tools": risks})

    said = (await rig.stewardry("import", AIRLINE / "episodes.jsonl", "--agent", "airline")).ok().out
    replay = (await rig.stewardry("check", every_write_asks, "--replay", "--use-servers", "--json")).json
    report = (await rig.stewardry("report", "--imported", "--json")).json
    exported = (await rig.stewardry("export", "--origin", "import")).ok().out

    assert "200 trajectories with 1,164 calls" in said
    assert (replay["calls"], len(replay["changes"])) == (1164, 250)
    assert {(each["tool"], each["after"]["action"]) for each in replay["changes"]} == {(name, "ask") for name in writes}
    assert [round(rate["value"], 3) for rate in report["pass_k"]["airline"]] == [0.420, 0.273, 0.220, 0.200]
    assert (report["total"]["tool_failures"], (await rig.client.controls.overview()).total.tasks) == (73, 0)
    recorded = [json.loads(line) for line in (AIRLINE / "episodes.jsonl").read_text().splitlines()]
    for before, after in zip(recorded, map(json.loads, exported.splitlines()), strict=True):
        assert (after["reward"], [*map(gist, after["messages"])]) == (
            before["reward"],
            [*map(gist, before["messages"])],
        )


@pytest.mark.slow
@pytest.mark.release
async def test_a_task_survives_export_and_import_and_an_import_is_all_or_nothing(rig):
    rig.shop.on["get_order"] = lambda request: {"notes": "long " * 2000}
    task = await rig.run([Reply("Looking.", [LOOK, NOTE]), REFUND, "Not paid."])
    await task.reject((await task.pending("approval")).id, note="No photo")
    await task.completes()
    path = rig.folder / "tasks.jsonl"

    (await rig.stewardry("export", task.id, "--to", path)).ok()
    (await rig.stewardry("import", path)).ok()

    line, again = json.loads(path.read_text()), (await rig.stewardry("export", f"import-{task.id}")).json
    assert [message["role"] for message in line["messages"]][:5] == ["system", "user", "assistant", "tool", "tool"]
    assert json.loads(line["messages"][3]["content"]) == {"notes": "long " * 2000}
    assert again["messages"] == line["messages"]
    assert "1 were there already" in (await rig.stewardry("import", path)).ok().out
    path.write_text("\n".join(json.dumps(line | change) for change in ({"id": "new"}, {"reward": 1})))
    assert "another task already" in (await rig.stewardry("import", path)).err
    assert len(await rig.client.list(origin="import")) == 1


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"messages": [', "line 2 is not JSON"),
        ('{"messages": [{"role": "robot"}]}', r"line 2: messages\[0\].role should be"),
        ('{"messages": []}', "line 2 has no message from the user"),
        ('{"messages": [{"role": "user", "content": "Hi"}, {"role": "tool", "content": "1"}]}', "follows no call"),
        ('{"id": 1, "messages": [{"role": "user", "content": "Other"}]}', "line 2 has the id of an earlier line"),
    ],
)
def test_a_line_that_cannot_be_imported_is_named(tmp_path, line, complaint):
    (path := tmp_path / "in.jsonl").write_text('{"id": 1, "messages": [{"role": "user", "content": "Hi"}]}\n' + line)
    with pytest.raises(InvalidInput, match=complaint):
        imported(path, "refunds")


def test_the_older_function_call_is_imported_as_a_call_with_its_result(tmp_path):
    messages = [
        {"role": "user", "content": "Refund order 7"},
        {"role": "assistant", "function_call": {"name": "refund", "arguments": '{"order": "7"}'}},
        {"role": "function", "name": "refund", "content": '{"paid": 80}'},
        {"role": "assistant", "content": "Paid.", "function_call": None},
    ]
    (path := tmp_path / "in.jsonl").write_text(json.dumps({"messages": messages}))

    (trajectory,) = imported(path, "refunds")

    (made,) = trajectory.calls
    assert (made.tool, made.arguments, made.result.data) == ("refund", {"order": "7"}, {"paid": 80})
    assert trajectory.task.output == "Paid."


async def test_the_ledger_names_approvers_and_has_no_cell_that_a_spreadsheet_would_run(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent())
    task = await rig.start(id=f'=cmd|"/c calc"!{rig.folder.name}', user={"id": "12345678901234567890"})
    await task.approve((await task.pending("approval")).id, by="\u200b@安娜")
    await task.completes()

    (await rig.stewardry("ledger", "--to", rig.folder / "ledger.csv")).ok()

    data = (rig.folder / "ledger.csv").read_bytes()
    (row,) = csv.DictReader(io.StringIO(data.decode("utf-8-sig")))
    assert data.startswith(b"\xef\xbb\xbf")
    assert (row["task"], row["user"], row["approvers"]) == (f"'{task.id}", "'12345678901234567890", "'\u200b@安娜")
    assert (json.loads(row["arguments"]), row["outcome"]) == (REFUND.arguments, "landed")
    assert row["idempotency_key"] == rig.shop.received[0].key
