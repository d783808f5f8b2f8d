"""A task's input and a tool's traceback, on the page."""

import pytest
from playwright.async_api import expect

from harness.browser import button, field, region
from stewardry.testing import call

pytestmark = pytest.mark.slow

TOOLS = """
    @tool(risk="write")
    def pay(ctx: ToolContext):
        return {}[ctx.input["order"]]
"""


async def test_staff_start_a_task_with_an_input_and_read_its_tools_traceback_as_text(rig, visitors):
    rig.model.script = [call("pay")]
    await rig.worker(rig.agent(python=TOOLS))
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at="start")

    await field(page, "Goal").fill("Pay it.")
    await page.get_by_text("More options").click()
    await field(page, "Input").fill('{"order": "<b>7</b>"}')
    await button(page, "Start task").click()
    await page.get_by_text("Traceback", exact=True).click()

    await expect(page.locator("details[open] pre")).to_contain_text("in pay")
    await expect(page.locator("details[open] pre")).to_contain_text("KeyError: '<b>7</b>'")
    await expect(region(page, "Details")).to_contain_text("<b>7</b>")
