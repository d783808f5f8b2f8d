"""Answers are Markdown, of which the page renders a part. Arguments never are."""

from urllib.parse import quote

import pytest
from playwright.async_api import expect

from harness.browser import button, card, region
from stewardry.testing import call

pytestmark = pytest.mark.slow

ANSWER = """## Refunded
We paid **80.10** for `A_7`. See [your bank](https://b\u0430nk.example/a_(b)). ![receipt](https://cdn.example/r.png)

3. Wait *two* days
   - or three
7. Call us

| Item | Amount |
| --- | ---: |
| Lamp | 80.10 |

> No fee.

```json
{"a": "**b**"}
```
"""
# Each of these must read exactly as it was written.
LITERAL = [
    "2*3*4 and 5 * 6 * 7",
    "snake_case_name and __init__",
    "card **** **** 1234",
    "<img src=x onerror=alert(1)> <!-- hidden -->",
    "[press](javascript:alert(1)) [or](#/tokens) ![x](data:image/png;base64,AA)",
    "[bank](https://bank.example@evil.example)",
    "-5 degrees",
    "#7 is `open",
    "*a [b " * 16_000,
]
RENDER = """async (texts) => {
  const { markdown } = await import("/page/parts/markdown.js");
  return texts.map(markdown).map((node) => [node.textContent, node.querySelectorAll(":not(p)").length]);
}"""


async def test_an_answer_is_rendered_with_no_image_and_no_hidden_address_and_an_argument_is_not(rig, visitors):
    task = await rig.run([call("refund", order_id="**7**", amount=80), ANSWER])
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at=f"tasks/{quote(task.id)}")

    await expect(card(page, task).locator(".arguments")).to_contain_text("**7**")
    await button(page, "Approve").press("Enter")

    for place in (region(page, "Output"), region(page, "Timeline")):
        shown = place.locator(".markdown").last
        await expect(shown.locator("strong, em, code, .subheading")).to_have_text(["Refunded", "80.10", "A_7", "two"])
        await expect(shown.get_by_role("cell")).to_have_text(["Lamp", "80.10"])
        await expect(shown.locator("ol ul, blockquote, pre")).to_have_text(["or three", "No fee.", '{"a": "**b**"}'])
        assert await shown.locator("ol > li").evaluate_all("all => all.map(each => each.value)") == [3, 7]
        links = await shown.locator("a, img").evaluate_all("all => all.map(each => [each.href, each.textContent])")
        assert links == [["https://xn--bnk-6cd.example/a_(b)"] * 2, ["https://cdn.example/r.png"] * 2]

    assert await page.evaluate(RENDER, LITERAL) == [[text, 0] for text in LITERAL]
    entities = "R&amp;D &lt;b&gt; &#42;a&#x2A; &amp;amp; &nope; &#9999999;"
    assert await page.evaluate(RENDER, [entities]) == [["R&D <b> *a* &amp; &nope; &#9999999;", 0]]
    [(deep, _)] = await page.evaluate(RENDER, ["> - " * 20_000 + "end"])
    assert deep.endswith("> - end")
