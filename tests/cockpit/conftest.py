import pytest

from harness.browser import Visitors, chromium


@pytest.fixture(scope="session")
async def browser():
    async with chromium() as started:
        yield started


@pytest.fixture
async def visitors(browser, rig):
    async with Visitors(browser, rig) as made:
        yield made
