"""Uploading files over HTTP, and who gets them back, as what."""

import asyncio
from urllib.parse import urlsplit

import pytest

from harness.cockpit import ok, refusal
from harness.files import HEIC, OTHER_PHOTO, PHOTO, RECEIPT, SVG
from harness.rig import REFUND
from stewardry.records.attachments import MAX_BYTES
from stewardry.store import uploads
from stewardry.testing import call

SCANS = f"""
    @tool(risk="read")
    def get_scans():
        "Get them."
        return [{OTHER_PHOTO!r}, File({SVG!r}, 'a"; b\\r\\nX-Evil: 1.svg'), File({RECEIPT!r}, "bill.html")]
"""


@pytest.fixture
async def cockpit(rig):
    rig.model.script = [call("get_scans"), "What broke?", "I see."]
    await rig.worker(rig.agent(python=SCANS, requesters=True, conversation=True))
    return await rig.cockpit()


async def upload(caller, content, **query):
    return ok(await caller.post("/attachments", content=content, params=query))["id"]


async def test_a_file_comes_as_the_body_or_in_a_form_and_its_type_is_that_of_its_content(rig):
    ana = await (await rig.cockpit()).person("ana", "operator")

    raw = ok(await ana.post("/attachments?name=茶壶.pdf", content=PHOTO, headers={"Content-Type": "text/html"}))
    form = ok(await ana.post("/attachments", files={"file": ("茶壶.pdf", PHOTO, "application/pdf")}))

    assert raw == form
    assert (raw["name"], raw["media_type"], raw["size"], raw["width"]) == ("茶壶.pdf", "image/png", len(PHOTO), 40)
    assert "it is image/heic" in refusal(await ana.post("/attachments", content=HEIC), 422)
    assert "one file" in refusal(await ana.post("/attachments", files=[("a", PHOTO), ("b", RECEIPT)]), 422)


async def test_a_file_past_the_limit_is_refused_before_it_is_sent_or_as_it_passes_that(rig):
    cockpit = await rig.cockpit()
    ana, address = await cockpit.person("ana", "operator"), urlsplit(cockpit.url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    head = f"POST /api/v1/attachments HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ana.token}\r\n"
    writer.write(f"{head}Content-Length: {MAX_BYTES + 1}\r\n\r\n".encode())

    async def chunks():
        for _ in range(17):
            yield bytes(1_000_000)

    assert b" 413 " in await reader.readline()
    assert "16,000,000 bytes" in refusal(await ana.post("/attachments", content=chunks()), 413)
    writer.close()


async def test_a_requester_uploads_only_once_an_agent_takes_their_tasks(rig):
    bo = await (await rig.cockpit()).person("bo", "requester")

    refusal(await bo.post("/attachments", content=PHOTO), 403)


@pytest.mark.parametrize("limit", [("REQUESTER_FILES", 1), ("REQUESTER_BYTES", len(PHOTO) + 100)])
async def test_a_requesters_uploads_stop_at_their_own_quota(cockpit, monkeypatch, limit):
    monkeypatch.setattr(uploads, *limit)
    bo, cy = [await cockpit.person(name, "requester") for name in ("bo", "cy")]
    await bo.start(attachments=[await upload(bo, PHOTO)])

    assert "The limit for uploads" in refusal(await bo.post("/attachments", content=RECEIPT), 429)
    await upload(cy, RECEIPT)


async def test_a_requester_can_use_no_id_but_that_of_their_own_upload(rig, cockpit):
    bo, cy = [await cockpit.person(name, "requester") for name in ("bo", "cy")]
    own, others, staffs = [await upload(each, PHOTO) for each in (bo, cy, await cockpit.person("ana", "operator"))]
    task = rig.task(await bo.start(attachments=[own]))
    await task.pending("question")
    tools = (await task.call_result(1)).attachments[0].id

    assert len({own, others, staffs}) == 3
    for foreign in (others, staffs, tools, "file_" + "a" * 20):
        body = {"attachments": [foreign]}
        for path, more in [
            ("/tasks", {"agent": "refunds", "goal": "Look."}),
            (f"/tasks/{task.id}/message", {"text": "Look."}),
        ]:
            assert refusal(await bo.post(path, json=body | more), 422).startswith(
                f"No attachment has the id {foreign}:"
            )


async def test_over_http_an_attachment_is_an_id_and_never_a_path(rig):
    (path := rig.folder / "teapot.png").write_bytes(PHOTO)
    ana = await (await rig.cockpit()).person("ana", "operator")

    answer = await ana.post("/tasks", json={"agent": "refunds", "goal": "Look.", "attachments": [str(path)]})

    assert "attachments[0] should be an id that POST /attachments gave" in refusal(answer, 422)


async def test_a_requester_gets_back_what_they_sent_and_nothing_of_a_tools_or_of_staffs(rig, cockpit):
    bo, cy = [await cockpit.person(name, "requester") for name in ("bo", "cy")]
    photo, receipt = await upload(bo, PHOTO), await upload(bo, RECEIPT)
    task = rig.task(await bo.start(attachments=[photo]))
    await task.pending("question")
    for _ in range(2):
        await bo.do(f"/tasks/{task.id}/message", text="The bill.", id="m", attachments=[receipt])
    refusal(
        await bo.post(f"/tasks/{task.id}/message", json={"text": "The bill.", "id": "m", "attachments": [photo]}), 409
    )
    await task.message("For staff.", by="ana", attachments=[OTHER_PHOTO])
    path = f"/tasks/{task.id}/attachments"

    every = await rig.client.attachments.list(task.id)
    assert [(await bo.get(f"{path}/{file.id}")).status_code for file in every] == [200, 404, 404, 404, 200, 404]
    assert {(await cy.get(f"{path}/{file.id}")).status_code for file in every} == {404}
    assert [file["id"] for file in await bo.read(path)] == [photo, receipt]
    assert (await bo.read(f"/tasks/{task.id}"))["attachments"][0]["id"] == photo
    assert (await bo.follow(f"/tasks/{task.id}/replies").got("message"))["attachments"][0]["id"] == receipt


async def test_a_role_reads_the_files_of_only_the_tasks_that_it_reads(rig):
    rig.model.script = [REFUND]
    await rig.worker(rig.agent(approval={"roles": ["finance"]}))
    task, cockpit = await rig.start(attachments=[PHOTO]), await rig.cockpit()
    path = f"/tasks/{task.id}/attachments/{(await task.get()).attachments[0].id}"

    fay, hal = [await (await cockpit.person(role, role)).get(path) for role in ("finance", "hr")]

    assert (fay.content, hal.status_code) == (PHOTO, 404)


async def test_only_a_picture_is_served_to_be_shown_and_no_file_can_run(rig, cockpit):
    await (task := await rig.start()).pending("question")
    vic = await cockpit.person("vic", "viewer")
    files = await vic.read(f"/tasks/{task.id}/attachments")

    answers = [await vic.get(f"/tasks/{task.id}/attachments/{file['id']}") for file in files]

    assert [answer.content for answer in answers] == [OTHER_PHOTO, SVG, RECEIPT]
    assert [(answer.headers["content-type"], answer.headers["content-disposition"]) for answer in answers] == [
        ("image/jpeg", f"inline; filename*=utf-8''{files[0]['id']}.jpg"),
        ("application/octet-stream", "attachment; filename*=utf-8''a%22%3B%20b%20X-Evil%3A%201.svg"),
        ("application/pdf", "attachment; filename*=utf-8''bill.html.pdf"),
    ]
    for headers in (answer.headers for answer in answers):
        assert headers["content-security-policy"].startswith("sandbox; default-src 'none'")
        assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")
