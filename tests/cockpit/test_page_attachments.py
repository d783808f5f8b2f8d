"""Pictures and PDFs in the cockpit's page, in a real browser."""

import asyncio
import re
from types import SimpleNamespace

import pytest
from playwright.async_api import expect

from harness.anthropic_api import AnthropicStandIn
from harness.browser import TOUCH, button, card, field, place, region
from harness.files import HEIC, PHOTO, RECEIPT, SVG, picture
from harness.rig import LOOK, REFUND
from stewardry import File
from stewardry.testing import call

MARKUP = "<img src=x onerror=alert(1)>.png"


async def loaded(image):
    await image.scroll_into_view_if_needed()
    return await image.evaluate("image => image.decode().then(() => [image.naturalWidth, image.naturalHeight])")


def chosen(name, content):
    return {"name": name, "mimeType": "image/png", "buffer": content}


@pytest.mark.slow
async def test_on_a_phone_no_button_moves_when_a_cards_picture_arrives_and_the_picture_opens(rig, visitors):
    rig.model.script = [REFUND]
    await rig.worker(rig.agent())
    task = await rig.start(attachments=[File(picture(size=(900, 3000)), MARKUP), File(RECEIPT, "receipt.pdf")])
    await task.pending("approval")
    page, arrives = await visitors.person(await rig.cockpit(), "ana", "operator", at="tasks", **TOUCH), asyncio.Event()

    async def late(route):
        await arrives.wait()
        await route.continue_()

    await page.route("**/attachments/*", late)
    await page.evaluate("location.hash = '#/inbox'")
    shown = card(page, task)
    before = await place(button(shown, "Approve"))
    arrives.set()

    assert await shown.locator("img").evaluate("image => image.decode().then(() => image.naturalHeight)") == 1568
    assert await place(button(shown, "Approve")) == before
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    async with page.expect_download() as download:
        await shown.get_by_role("link", name="receipt.pdf 2 pages").click()
    assert (await (await download.value).path()).read_bytes() == RECEIPT
    await shown.get_by_role("button", name=MARKUP).click()
    assert await loaded(page.get_by_role("dialog").get_by_role("img", name=MARKUP)) == [470, 1568]


@pytest.mark.slow
async def test_files_go_in_by_the_forms_and_show_in_the_timeline_and_the_result(rig, visitors):
    tools = f"""
        @tool(risk="read")
        def get_scans():
            "Get them."
            return [File({picture()!r}, "scan.png"), File({SVG!r}, "logo.svg")]
    """
    rig.model.script = [call("get_scans"), "What else?", "I see."]
    await rig.worker(rig.agent(python=tools, conversation=True))
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at="start")
    await field(page, "Goal").fill("It came broken")
    await field(page, "Attachments").set_input_files(chosen("IMG_1.png", HEIC))
    await button(page, "Start task").click()
    await expect(page.locator("form")).to_contain_text("IMG_1.png cannot be attached: it is image/heic")
    await field(page, "Attachments").set_input_files(chosen("teapot.png", PHOTO))
    await button(page, "Start task").click()

    await button(page, "Answer").click()
    await field(page, "Your answer").fill("The bill.")
    await page.locator("form").get_by_label("Attachments").set_input_files(chosen("bill.pdf", RECEIPT))
    await button(page, "Send").click()

    timeline = region(page, "Timeline")
    await expect(timeline.locator(".attachment bdi")).to_have_text(["teapot.png", "scan.png", "logo.svg", "bill.pdf"])
    assert [await loaded(image) for image in await timeline.locator("img").all()] == [[40, 30], [64, 48]]
    await button(timeline, "Full result").click()
    async with page.expect_download() as download:
        await page.get_by_role("dialog").get_by_role("link", name="logo.svg").click()
    assert (await (await download.value).path()).read_bytes() == SVG


@pytest.mark.slow
async def test_the_demos_approval_card_shows_the_photo_of_the_teapot(rig, visitors):
    demo = await rig.spawn("demo", "--port", "0", ready="Approve?", env={"OPENAI_BASE_URL": ""})
    url, token = re.search(r"(http://127.0.0.1:\d+)/#/\S+\?token=(\S+)", demo.output()).groups()

    page = await visitors.stranger(SimpleNamespace(url=url), f"inbox?token={token}")

    assert await loaded(page.get_by_role("article").get_by_role("button", name="teapot.jpg").locator("img")) == [
        800,
        600,
    ]
    assert re.search(r"│ Attachment +file_\w+: teapot.jpg, image/jpeg", demo.output())


async def test_a_prompt_to_claude_reads_as_messages_and_without_its_files_base64(rig, visitors):
    async with AnthropicStandIn(lambda request: [LOOK, "Done."][request.turn]) as claude:
        await rig.worker(rig.agent(model={"name": "claude-opus-5", "api": "anthropic", "base_url": claude.url}))
        await (task := await rig.start(attachments=[PHOTO])).completes()
    page = await visitors.person(await rig.cockpit(), "ana", "viewer", at=f"tasks/{task.id}")

    await button(page, "Prompt of step 2").click()

    shown = r"You settle tickets\..*characters of base64.*Thinking.*get_order \{"
    await expect(page.get_by_role("dialog")).to_contain_text(re.compile(shown, re.DOTALL))
