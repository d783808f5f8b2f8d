"""What the page shows of a model with no price."""

import pytest
from playwright.async_api import expect

from harness.browser import button, field

pytestmark = pytest.mark.slow


async def test_an_unknown_cost_is_shown_as_such_and_an_admin_raises_the_tokens_that_hold_a_task(rig, visitors):
    await (await rig.run(["Done."], model="homemade")).completes()
    await rig.client.controls.set_budget("refunds", today_tokens=10)
    await (held := await rig.start()).pending("handover")
    page = await visitors.person(await rig.cockpit(), "ana", "admin")
    await expect(page.get_by_role("article").get_by_text("10 tokens", exact=True)).to_be_visible()
    await page.get_by_role("link", name="Overview").click()
    await expect(page.get_by_text("tokens, cost unknown")).to_be_visible()
    await expect(page.get_by_text("unpriced tokens of 10")).to_be_visible()

    await button(page, "Change the budget of refunds").click()
    await field(page, "Unpriced tokens").fill("100000")
    await button(page, "Set budget").click()

    await held.completes()
    assert await rig.sql("select from stewardry.spending where budget is null and token_budget = 100000")
