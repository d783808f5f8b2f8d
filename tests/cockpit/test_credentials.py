"""Managing credentials over HTTP and on the page."""

import base64

import pytest
from playwright.async_api import expect

from harness.browser import button, field
from harness.cockpit import ok, refusal
from stewardry.records.credentials import Owner
from stewardry.store import credentials

KEYS = base64.b64encode(bytes(32)).decode()


@pytest.fixture
async def cockpit(rig):
    rig.settings = rig.settings.model_copy(update={"credential_keys": KEYS})
    return await rig.cockpit()


async def values(rig, tenant):
    stored = await rig.client.credentials.database.read(credentials.usable, Owner(tenant=tenant))
    return [each.decrypt(rig.settings.credential_keyring()).value for each in stored]


async def test_a_tenants_admin_manages_only_that_tenants_and_reads_no_value(rig, cockpit):
    platform, operator = await cockpit.person("root", "admin"), await cockpit.person("ola", "operator")
    acme = cockpit.caller(await rig.client.tokens.create("ana", ["admin"], tenant="acme"))
    shop = {"name": "shop", "value": "sk-secret"}
    await platform.do("/credentials", **shop, tenant="globex")

    said = [await acme.do("/credentials", **shop), await acme.do("/credentials", **shop, user="u1")]
    first = await acme.read("/credentials", limit=1)
    second = await acme.read("/credentials", cursor=first["next"])

    assert first["items"] + second["items"] == said
    assert [(each["tenant"], each["user"], each["set_by"]) for each in said] == [
        ("acme", u, "ana") for u in (None, "u1")
    ]
    said += [
        refusal(await acme.post("/credentials", json=shop | {"tenant": "globex"}), 403),
        refusal(await acme.delete("/credentials/shop?tenant=globex"), 403),
        refusal(await acme.post("/credentials", json=shop | {"value": ["sk-secret"]}), 422),
        refusal(await operator.get("/credentials"), 403),
    ]
    assert "sk-secret" not in str(said)
    ok(await acme.delete("/credentials/shop"))
    assert (await values(rig, "acme"), await values(rig, "globex")) == ([], ["sk-secret"])


@pytest.mark.slow
async def test_an_admin_sets_replaces_and_deletes_a_credential_on_the_page(rig, cockpit, visitors):
    page = await visitors.person(cockpit, "ana", "admin", at="credentials")
    row = page.get_by_role("row", name="the tenant acme")

    await button(page, "Set a credential").click()
    for label, text in [("Name", "shop"), ("Tenant", "acme"), ("Value", "sk-first")]:
        await field(page, label).fill(text)
    await button(page, "Save").click()
    await button(row, "Replace…").click()
    await field(page, "Value").fill("sk-second")
    await button(page, "Replace").click()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert await values(rig, "acme") == ["sk-second"]
    assert "sk-" not in await page.evaluate("JSON.stringify([localStorage, sessionStorage, document.body.innerText])")
    await button(row, "Delete…").click()
    await button(page, "Delete").click()

    await expect(page.get_by_text("No credentials")).to_be_visible()
