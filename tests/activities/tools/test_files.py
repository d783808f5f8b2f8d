"""Files that tools return: the data keeps a placeholder, and the bytes are stored once."""

import json
from dataclasses import dataclass
from io import BytesIO
from types import SimpleNamespace

import httpx2
import pytest
from mcp import types
from pydantic import BaseModel

from harness.apis import one_operation
from harness.files import OTHER_PHOTO, PHOTO, RECEIPT, SVG, encoded
from harness.python_tools import CONTEXT, runner_for
from harness.rig import LOOK, NOTE
from stewardry import File, ToolResult
from stewardry.config.policy import Safeguards
from stewardry.config.tool_sources import McpSettings
from stewardry.records.attachments import MAX_BYTES
from stewardry.store import attachments
from stewardry.testing import call
from stewardry_activities.runtime.secrets import Secrets
from stewardry_activities.tools.mcp.content import without_files


class Scan(BaseModel):
    page: bytes


@dataclass
class Claim:
    scans: list


async def returning(value):
    def scan():
        """Scan it."""
        return value

    return (await (await runner_for(scan, "read")).read({}, CONTEXT)).result


def image(content, media_type="image/png"):
    return types.ImageContent(type="image", data=encoded(content), mime_type=media_type)


async def journal(rig):
    tables = ("calls", "writes", "events", "messages")
    return str([await rig.sql(f"select to_json(each.*)::text from stewardry.{table} each") for table in tables])


SHAPES = {
    "bytes": lambda content: content,
    "bytearray": bytearray,
    "stream": BytesIO,
    "nested": lambda content: {"scans": [(memoryview(content),)]},
    "model": lambda content: Scan(page=content),
    "dataclass": lambda content: Claim([Scan(page=content), content]),
    "object": lambda content: ToolResult(SimpleNamespace(page=content), hint="Look."),
    "large": lambda content: {"text": "x" * 300_000, "page": content},
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_bytes_anywhere_in_a_python_result_become_one_attachment(shape):
    result = await returning(SHAPES[shape](PHOTO))

    (file,), data = result.attachments, json.dumps(result.data)
    assert file.base64 == encoded(PHOTO)
    assert f"[image/png, {len(PHOTO):,} bytes, stored as attachment {file.id}]" in data
    assert len(data.replace("x", "")) < 300


async def test_a_file_keeps_its_name_and_an_id_in_bytes_stays_a_value():
    result = await returning(Claim([File(RECEIPT, "/srv/bills/receipt.pdf"), bytes(16)]))

    assert result.data == {"scans": [result.attachments[0].placeholder, encoded(bytes(16))]}
    assert [file.name for file in result.attachments] == ["receipt.pdf"]


async def test_files_past_a_results_limits_are_not_kept_and_say_so():
    result = await returning([bytes(MAX_BYTES + 1), *(bytes([number]) * 40 for number in range(21))])

    assert len(result.attachments) == 20
    assert "over the limit of 16,000,000 bytes" in result.data[0]
    assert "a result may have 20" in result.data[-1]


async def test_a_file_that_holds_a_secret_of_the_worker_is_not_kept():
    secrets = Secrets(
        McpSettings(command=["x"], env={"API_KEY": "${API_KEY}"}), {"API_KEY": "sk-live-0123456789abcdef"}
    )

    result = secrets.out_of_result(await returning([b"# The settings\nkey = sk-live-0123456789abcdef\n", PHOTO]))

    assert [file.media_type for file in result.attachments] == ["image/png"]
    assert "for holding one of the worker's secrets" in result.message


@pytest.mark.parametrize("declared", [{"Content-Type": "application/octet-stream"}, {"Content-Type": "text/html"}, {}])
@pytest.mark.parametrize("content", [PHOTO, RECEIPT], ids=["picture", "pdf"])
async def test_an_apis_file_is_an_attachment_whatever_type_it_is_given(tmp_path, declared, content):
    api, named = (
        one_operation(tmp_path, method="get"),
        {"Content-Disposition": "attachment; filename*=utf-8''%E8%8C%B6"},
    )
    api.answers = [httpx2.Response(200, content=content, headers=declared | named)]

    result = (await api.call({}, risk="read")).result

    (file,) = result.attachments
    assert (result.data, file.name, file.base64) == (file.placeholder, "茶", encoded(content))


def test_an_answer_that_is_too_large_to_parse_loses_its_base64():
    assert len(without_files(json.dumps({"content": [{"type": "image", "data": encoded(PHOTO)}]})[:-100])) < 120


async def test_a_file_from_reads_and_a_write_is_stored_once_and_comes_back_whole(rig):
    answer = types.CallToolResult(content=[image(PHOTO, "image/jpeg")], structured_content={"scan": encoded(PHOTO)})
    rig.shop.on["get_order"] = rig.shop.on["add_note"] = lambda request: answer
    await (task := await rig.run([LOOK, NOTE, "Done."])).completes()

    for step in (1, 2):
        result = await task.call_result(step)
        (file,) = result.attachments
        assert (file.kind, file.media_type, file.base64) == ("image", "image/png", encoded(PHOTO))
        assert result.data == {"scan": file.placeholder}
    assert [event.result.attachments for event in await task.events("result")] == [(file.reference,)] * 2
    assert encoded(PHOTO)[100:160] not in await journal(rig)
    assert len(await rig.sql("select from stewardry.file_contents")) == 1


async def test_a_result_that_format_1_stored_comes_back_with_its_file(rig):
    await (task := await rig.run([LOOK, "Done."])).completes()
    old = {"id": "3fa9c1d07b12", "media_type": "image/png", "base64": encoded(PHOTO)}
    await rig.sql("update stewardry.calls set result = $1", json.dumps({"status": "ok", "attachments": [old]}))

    assert (await task.call_result(1)).attachments[0].model_dump().items() >= old.items()


async def test_pick_keeps_only_the_files_in_its_fields(rig):
    tools = f"""
        @tool(risk="read")
        def get_claim():
            "Get it."
            return {{"damage": {PHOTO!r}, "passport": {OTHER_PHOTO!r}, "logo": {SVG!r}}}
    """
    task = await rig.run([call("get_claim"), "Done."], python=tools, risks={"get_claim": {"pick": ["damage", "logo"]}})
    await task.completes()

    kept = await rig.client.attachments.list(task.id)
    assert [(file.size, file.kind) for file in kept] == [(len(PHOTO), "image"), (len(SVG), None)]
    assert [*(await task.call_result(1, contents=False)).attachments] == kept


async def test_an_untrusted_tools_picture_taints_the_task(rig):
    rig.shop.on["get_order"] = lambda request: types.CallToolResult(content=[image(PHOTO)])
    task = await rig.run([LOOK, NOTE], risks={"get_order": {"risk": "read", "untrusted": True}})

    assert (await task.pending("approval")).tool == "add_note"


async def test_past_a_tasks_limit_a_result_loses_its_file_and_says_so(rig, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_PER_TASK", 1)
    rig.shop.on["get_order"] = lambda request: types.CallToolResult(content=[image(PHOTO), image(OTHER_PHOTO)])
    await (task := await rig.run([LOOK, "Done."])).completes()

    result = await task.call_result(1)
    assert (result.status, len(result.attachments)) == ("ok", 1)
    assert result.message.startswith("Not kept, since the limit for a task is")


@pytest.mark.parametrize(
    ("policy", "withheld"),
    [
        ({}, False),
        ({"mask": True}, True),
        ({"filters": {"results": [{"match": "x", "then": "block"}]}}, True),
        ({"filters": {"output": [{"match": "x", "then": "block"}]}}, False),
        ({"mask": True, "attachments": {"unscreened": True}}, False),
    ],
)
def test_a_policy_that_screens_what_the_model_reads_withholds_files(policy, withheld):
    assert Safeguards(**policy).withholds_attachments is withheld
