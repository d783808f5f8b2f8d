"""`fill`, by which every view redraws, in a real browser."""

import pytest

pytestmark = pytest.mark.slow

REDRAW = """async () => {
  const { fill, h } = await import("./page/core/dom.js");
  const pressed = [], list = document.body.appendChild(h("ul"));
  const go = (key, round) => h("button", { "data-key": key, onclick: () => pressed.push(key + round) }, "Go");
  const draw = (round, ...keys) => fill(list, keys.map((key) => h("li", h("p", `${key} ${round}`), go(key, round))));
  const [gone, kept] = draw(1, "a", "b").querySelectorAll("button");
  kept.focus();
  draw(2, "c", "d", "b");
  kept.click();
  return { text: list.textContent, pressed, focused: document.activeElement === kept, reused: gone.isConnected };
}"""


async def test_a_control_follows_its_row_with_its_latest_listener_and_never_becomes_another(rig, visitors):
    page = await visitors.person(await rig.cockpit(), "ana", "viewer")

    assert await page.evaluate(REDRAW) == {
        "text": "c 2God 2Gob 2Go",
        "pressed": ["b2"],
        "focused": True,
        "reused": False,
    }
