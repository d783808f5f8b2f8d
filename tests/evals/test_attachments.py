"""Files in evaluation cases, and in what is made from a past task."""

import json

import pytest
from mcp import types

from harness.files import HEIC, OTHER_PHOTO, PHOTO, RECEIPT, encoded
from harness.rig import LOOK
from stewardry import File, InvalidInput
from stewardry_evals.exchange.jsonl import exported
from stewardry_evals.history.case_from_task import case_from
from stewardry_evals.history.forks import fork
from stewardry_evals.sets.loader import load_set
from stewardry_evals.trials import trial


def set_with(folder, **case):
    path = folder / "set.yaml"
    cases = [{"name": "teapot", "goal": "Look.", "expect": {"state": "completed"}} | case]
    path.write_text(json.dumps({"agent": "refunds.yaml", "cases": cases}))
    return path


async def test_a_cases_goal_turns_and_stand_ins_bring_their_files(rig, run_set, monkeypatch):
    (rig.folder / "files").mkdir()
    for name, content in {"teapot.png": PHOTO, "bill.pdf": RECEIPT, "scan.jpg": OTHER_PHOTO}.items():
        (rig.folder / "files" / name).write_bytes(content)
    rig.agent(conversation=True)
    played = []
    monkeypatch.setattr(
        trial, "story", lambda trajectory, story=trial.story: played.append(trajectory) or story(trajectory)
    )

    results = await run_set(
        {
            "attachments": "files/teapot.png",
            "turns": [{"text": "The bill.", "attachments": ["files/bill.pdf"]}],
            "stand_ins": [{"tool": "get_order", "result": {"total": 80}, "attachments": "files/scan.jpg"}],
            "script": [{"get_order": {"order_id": "7"}}, "Have you the bill?", "Thanks."],
            "expect": {"state": "completed"},
        }
    )

    photo, bill, scan = [file for _, file in played[0].attachments]
    assert results.passed
    assert [(file.name, file.kind) for file in (photo, bill, scan)] == [
        ("teapot.png", "image"),
        ("bill.pdf", "pdf"),
        ("scan.jpg", "image"),
    ]
    assert played[0].calls[0].result.data == {"total": 80, "attachments": [scan.placeholder]}


@pytest.mark.parametrize(("name", "cause"), [("gone.png", "No such file"), ("phone.jpg", "it is image/heic")])
def test_a_file_that_a_case_cannot_use_is_a_mistake_in_the_set(tmp_path, name, cause):
    (tmp_path / "phone.jpg").write_bytes(HEIC)

    with pytest.raises(InvalidInput, match=f"case teapot: .*{name} cannot be attached: {cause}"):
        load_set(set_with(tmp_path, attachments=name))


def test_another_picture_under_the_same_name_makes_another_set(tmp_path):
    digests = set()
    for content in (PHOTO, OTHER_PHOTO):
        (tmp_path / "teapot.png").write_bytes(content)
        digests.add(load_set(set_with(tmp_path, attachments="teapot.png")).digest)

    assert len(digests) == 2


@pytest.fixture
async def past(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.model.url)
    scan = types.ImageContent(type="image", data=encoded(OTHER_PHOTO), mime_type="image/jpeg")
    rig.shop.on["get_order"] = lambda request: types.CallToolResult(content=[scan])
    rig.model.script = [LOOK, "Have you the bill?", "Thanks."]
    await rig.worker(rig.agent(conversation=True))
    task = await rig.start(attachments=[File(PHOTO, "teapot.png")])
    await task.pending("question")
    await task.message("Here.", attachments=[RECEIPT])
    await task.until(lambda now: now.reply == "Thanks." and now.pending)
    await task.finish()
    await task.completes()
    return await rig.client.archive.get(task.id)


async def test_a_fork_has_its_originals_files_under_the_same_ids(rig, past):
    (made,) = await fork(rig.client, [past], rig.folder / "refunds.yaml", at=2, servers=rig.settings)

    files = await rig.client.attachments.list(made.id)
    assert (made.outcome, files) == ("same", await rig.client.attachments.list(past.task.id))
    assert [await rig.client.attachments.read(made.id, file.id) for file in files] == [PHOTO, OTHER_PHOTO, RECEIPT]


async def test_an_export_names_the_files_and_a_case_says_that_it_lacks_them(past):
    line, case = json.dumps(exported(past)), case_from(past)

    assert [file.placeholder in line for _, file in past.attachments] == [True] * 3
    assert '"attachments"' not in json.dumps(case)
    assert "attachments are left out" in case["about"]
