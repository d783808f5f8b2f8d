"""What a model is shown of a task's pictures and PDFs."""

import base64
import json
from io import BytesIO

import pypdf
import pytest

from harness.anthropic_api import AnthropicStandIn
from harness.files import OTHER_PHOTO, PHOTO, RECEIPT, encoded, pdf, picture
from harness.rig import LOOK, REFUND
from stewardry import File
from stewardry.testing import HttpError, call

MODEL = {"name": "played", "price": {"input": 1, "output": 2}}
TOOLS = f"""
@tool(risk="read")
def get_photo() -> bytes:
    "The ticket's photo."
    return {OTHER_PHOTO!r}
"""


def shows(request, content):
    return encoded(content) in json.dumps(request.body)


def looking(steps):
    return [call("get_order", order_id=str(number)) for number in range(steps)]


async def started(rig, script, attachments, **agent):
    rig.model.script = script
    await rig.worker(rig.agent(**agent))
    return await rig.start(attachments=attachments)


async def test_a_chat_model_is_shown_the_goals_files_and_a_tools_after_all_of_the_steps_results(rig):
    task = await started(rig, [[call("get_photo")] * 2, "Done."], [File(PHOTO, "teapot.png"), RECEIPT], python=TOOLS)
    await task.completes()

    request = rig.model.requests[1]
    goal, last = request.messages[1]["content"], request.messages[-1]["content"]
    assert [part["type"] for part in goal] == ["text", "text", "image_url", "text", "file"]
    assert (goal[2]["image_url"]["url"], '"teapot.png"' in goal[1]["text"]) == (
        f"data:image/png;base64,{encoded(PHOTO)}",
        True,
    )
    assert [message["role"] for message in request.messages[-3:]] == ["tool", "tool", "user"]
    assert [part["image_url"]["url"] for part in last if "image_url" in part] == [
        f"data:image/jpeg;base64,{encoded(OTHER_PHOTO)}"
    ]
    assert (request.goal, await task.prompt(2)) == ("Order 7 came broken", request.body)
    assert encoded(PHOTO) not in str(await rig.sql("select body::text from stewardry.messages"))


async def test_the_responses_api_is_shown_a_tools_picture_in_its_result(rig):
    asking = {"type": "function_call", "call_id": "c", "name": "get_photo", "arguments": "{}"}
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    script = [{"output": [asking]}, {"output": [answer]}]

    await (await started(rig, script, [RECEIPT], python=TOOLS, model=MODEL | {"api": "responses"})).completes()

    goal, _, result = rig.model.requests[1].body["input"]
    assert goal["content"][-1]["file_data"] == f"data:application/pdf;base64,{encoded(RECEIPT)}"
    assert result["output"][-1]["image_url"] == f"data:image/jpeg;base64,{encoded(OTHER_PHOTO)}"


async def test_claude_takes_files_as_they_come_and_go(rig):
    script = [call("get_photo"), *(call("read_result", step=1, offset=n) for n in range(9)), "Done."]
    async with AnthropicStandIn(lambda request: script[request.turn]) as claude:
        model = {"name": "claude-opus-5-5", "api": "anthropic", "base_url": claude.url}

        await (await started(rig, [], [PHOTO, RECEIPT], python=TOOLS, model=model)).completes()

    assert claude.refusals == []
    assert [shows(claude.requests[1], content) for content in (PHOTO, RECEIPT, OTHER_PHOTO)] == [True] * 3
    assert not shows(claude.requests[-1], OTHER_PHOTO)


async def test_a_file_leaves_the_prompt_as_steps_age_and_can_be_opened_again(rig):
    def reopen(request):
        assert "open_attachment shows it" in request.messages[1]["content"]
        return call("open_attachment", id=photo.id)

    photo = await rig.client.attachments.upload(PHOTO)

    await (await started(rig, [*looking(6), reopen, "Done."], [photo.id])).completes()

    assert [shows(request, PHOTO) for request in rig.model.requests] == [True] * 6 + [False, True]


async def test_a_pdf_that_does_not_fit_is_read_a_few_pages_at_a_time(rig):
    report = await rig.client.attachments.upload(pdf(20))

    task = await started(rig, [call("open_attachment", id=report.id, page=19), "Done."], [report.id])
    await task.completes()

    first, second = rig.model.requests
    sent = base64.b64decode(second.messages[-1]["content"][-1]["file"]["file_data"].partition(",")[2])
    assert "20 pages. It is not shown here" in first.messages[1]["content"]
    assert (second.results[0]["data"]["pages"], len(pypdf.PdfReader(BytesIO(sent)).pages)) == ("19 to 20 of 20", 2)


async def test_files_count_in_the_ceiling(rig):
    photos = [picture(colour, (1400, 1400)) for colour in ("red", "green", "blue")]

    await (await started(rig, ["Done."], photos, context={"tokens": 12_000})).completes()

    assert [shows(rig.model.requests[0], photo) for photo in photos] == [True, True, False]


async def test_files_count_in_the_budget_before_anything_is_sent(rig):
    task = await started(rig, ["Done."], [pdf(4)], limits={"tokens": 10_000})

    assert "tokens limit" in (await task.pending("handover")).reason
    assert rig.model.requests == []


@pytest.mark.parametrize(("takes", "refusals"), [({"image_url"}, 1), (set(), 2)])
async def test_a_model_that_refuses_a_kind_of_file_is_told_what_it_cannot_see(rig, takes, refusals):
    def play(request):
        kinds = {part["type"] for m in request.messages if isinstance(m["content"], list) for part in m["content"]}
        unknown = sorted(kinds - {"text", *takes})
        return HttpError(400, f"unknown variant `{unknown[0]}`") if unknown else [LOOK, "Done."][request.turn]

    task = await started(rig, play, [PHOTO, RECEIPT])
    await task.completes()

    last = rig.model.requests[-1]
    assert (len(await task.events("model_failed")), shows(last, PHOTO)) == (refusals, bool(takes))
    assert str(last.messages[1]["content"]).count("You cannot see this file") == refusals


@pytest.mark.parametrize("status", [400, 413])
async def test_only_the_file_that_is_refused_is_left_out_and_the_text_keeps_its_room(rig, status):
    def play(request):
        return HttpError(status, "Bad request") if shows(request, OTHER_PHOTO) else [LOOK, "Done."][request.turn]

    task = await started(rig, play, [PHOTO, OTHER_PHOTO, RECEIPT])
    await task.completes()

    assert [shows(rig.model.requests[-1], file) for file in (PHOTO, OTHER_PHOTO, RECEIPT)] == [True, False, True]
    assert [request.turn for request in rig.model.requests].count(1) == 1
    assert await task.events("compacted") == []


async def test_a_card_says_which_files_the_model_has_not_seen(rig):
    task = await started(rig, [REFUND], [PHOTO, RECEIPT], model=MODEL | {"attachments": ["image"]})
    await task.pending("approval")

    (entry,) = await rig.client.inbox()

    assert [(file.kind, file.unseen) for file in entry.attachments] == [("image", False), ("pdf", True)]


async def test_a_refusal_by_chance_hides_no_file(rig):
    task = await started(rig, lambda r: HttpError(400) if len(rig.model.requests) == 1 else "Done.", [PHOTO])
    await task.completes()

    assert [shows(request, PHOTO) for request in rig.model.requests] == [True, True]


async def test_a_refusal_that_no_file_is_to_blame_for_is_handed_over(rig):
    task = await started(rig, lambda request: HttpError(400, "Unsupported parameter"), [PHOTO, RECEIPT])

    assert ("Unsupported parameter" in (await task.pending("handover")).reason, len(rig.model.requests)) == (True, 5)


async def test_a_pdf_that_overflows_the_model_is_opened_in_as_many_pages_as_it_takes(rig):
    def play(request):
        if shows(request, pdf(5)):
            return HttpError(400, "Too long", "context_length_exceeded")
        return [call("open_attachment", id=report.id), "Done."][request.turn]

    report = await rig.client.attachments.upload(pdf(5))

    await (await started(rig, play, [report.id])).completes()

    last = rig.model.requests[-1]
    assert (last.results[0]["data"]["pages"], last.messages[-1]["content"][-1]["type"]) == ("1 to 2 of 5", "file")


@pytest.mark.parametrize("agent", [{"model": MODEL | {"attachments": []}}, {"policy": {"mask": True}}])
async def test_no_file_reaches_a_model_that_is_to_have_none_even_if_it_asks(rig, agent):
    photo = await rig.client.attachments.upload(PHOTO)

    await (await started(rig, [call("open_attachment", id=photo.id), "Done."], [photo.id], **agent)).completes()

    assert [shows(request, PHOTO) or "open_attachment" in request.tools for request in rig.model.requests] == [
        False
    ] * 2
    assert "You cannot see this file" in rig.model.requests[0].messages[1]["content"]
