from xml.etree import ElementTree

from harness.browser import chromium
from stewardry_evals.reports import formats

MARKUP = "]]></pre><img src=x id=made>{{ 7 * 7 }}\x1b[31m"


async def test_text_from_a_case_and_a_model_stays_text_in_each_report(rig, run_set):
    rig.agent()
    results = await run_set({"name": MARKUP, "tags": [MARKUP], "script": [MARKUP], "expect": {"says": "Sorry"}})
    shown = MARKUP.replace("\x1b", "\\u001b")

    suite = ElementTree.fromstring(formats.junit(results)).find("testsuite")
    assert (suite.find("testcase").get("name"), suite.get("failures")) == (shown, "2")
    assert {each.get("value") for each in suite.iter("property")} >= {results.set_digest, results.version}
    async with chromium() as browser:
        page, fetched = await browser.new_page(), []
        page.on("request", fetched.append)
        await page.set_content(formats.page(results))
        assert f"the agent says: {shown}" in await page.locator("pre").text_content()
        assert (await page.locator("#made").count(), fetched) == (0, [])
