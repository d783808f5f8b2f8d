"""Real Chromium, and the people who use the cockpit's page in it."""

import shutil
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

NAMES = ("chromium", "chromium-browser", "google-chrome")
PATIENCE_MS = 12_000
DESK = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 844}
TOUCH = {"viewport": PHONE, "has_touch": True, "is_mobile": True}
_REPORT_VIOLATIONS = """
document.addEventListener("securitypolicyviolation", (event) => {
  throw new Error(`The content security policy refused ${event.violatedDirective}: ${event.sample}`);
});
"""


@asynccontextmanager
async def chromium():
    path = next(filter(None, map(shutil.which, NAMES)), None)
    if path is None:
        pytest.skip(f"The page's tests need a browser on the PATH: {', '.join(NAMES)}.")
    expect.set_options(timeout=PATIENCE_MS)
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=path, args=["--no-sandbox"]) as browser,
    ):
        yield browser


class Visitors:
    """Each has cookies of their own. An error on any of their pages, or a breach of its policy, fails the test."""

    def __init__(self, browser, rig):
        self._browser, self._rig, self._errors, self._exit = browser, rig, [], AsyncExitStack()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        await self._exit.aclose()
        assert self._errors == []

    async def stranger(self, cockpit, place="", viewport=DESK, clock=False, **options):
        """With `clock`, the test can move the page's time on."""
        context = await self._browser.new_context(base_url=cockpit.url, viewport=viewport, **options)
        self._exit.push_async_callback(context.close)
        context.set_default_timeout(PATIENCE_MS)
        await context.add_init_script(_REPORT_VIOLATIONS)
        if clock:
            await context.clock.install()
        page = await context.new_page()
        page.on("pageerror", lambda error: self._errors.append(error.stack or error.message))
        await page.goto(f"/#/{place}")
        return page

    async def person(self, cockpit, name, *roles, at="inbox", **options):
        """Someone who has followed a link that signs in."""
        token = await self._rig.client.tokens.create(name, roles)
        page = await self.stranger(cockpit, f"{at}{'&' if '?' in at else '?'}token={token}", **options)
        await page.get_by_role("navigation").wait_for()
        return page


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def field(within, label):
    return within.get_by_label(label, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def card(page, task):
    """The task's latest."""
    return page.get_by_role("article", name=f" in {task.id}").last


async def refresh(page):
    """Has the page ask the server now, which saves waiting for its next poll."""
    await page.evaluate("dispatchEvent(new Event('online'))")


async def centre(control):
    """Where a finger would press it, once it can be pressed."""
    await control.click(trial=True)
    return await place(control)


async def place(control):
    box = await control.bounding_box()
    return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)


def answers_from(page):
    """A list that fills with the last part of the path of each POST that the page makes."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url.rpartition("/")[2]))
    return sent


async def lose_response(page, signal):
    """The next answer with this signal reaches the server, and its response never reaches the page."""

    async def lose(route):
        await route.fetch()
        await route.abort()

    await page.route(f"**/{signal}", lose, times=1)
