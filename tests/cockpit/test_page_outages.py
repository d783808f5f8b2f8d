"""What the page shows of tasks that wait for a failing model."""

import asyncio

import pytest
from playwright.async_api import expect

from harness.browser import button
from stewardry.testing import HttpError

pytestmark = pytest.mark.slow


async def test_tasks_that_wait_for_one_model_are_one_card_which_resumes_them_all(rig, visitors):
    rig.model.script = [HttpError(503, "overloaded")]
    await rig.worker(rig.agent(limits={"outage": "1s"}))
    tasks = await asyncio.gather(*(rig.start() for _ in range(3)))
    handovers = [await task.pending("handover") for task in tasks]
    page = await visitors.person(await rig.cockpit(), "ana", "operator")

    await expect(page.get_by_role("article")).to_have_count(1)
    await expect(page.get_by_role("article")).to_contain_text("3 tasks wait for the model played")
    await button(page, "Resume all").click()
    rig.model.script = ["Done."]
    await button(page, "Resume all").last.click()

    await asyncio.gather(*(task.completes() for task in tasks))
    assert [(await task.decision(item.id)).by for task, item in zip(tasks, handovers, strict=True)] == ["ana"] * 3
