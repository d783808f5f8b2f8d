"""What the page shows of tenants."""

import pytest
from playwright.async_api import expect

from harness.browser import button, card, field
from harness.rig import REFUND

pytestmark = pytest.mark.slow


async def test_the_platforms_staff_see_and_filter_by_tenant_and_a_tenants_people_work_within_theirs(rig, visitors):
    rig.model.script = lambda request: [REFUND, "Refunded."][request.turn]
    await rig.worker(rig.agent())
    cockpit, name = await rig.cockpit(), rig.settings.task_queue
    of_acme, of_globex = [await rig.start(id=name, tenant=tenant) for tenant in ("acme", "globex")]
    staff = await visitors.person(cockpit, "root", "admin")
    await expect(card(staff, of_globex).get_by_title("Tenant", exact=True)).to_have_text("globex")
    await field(staff, "Tenant").select_option("acme")
    await expect(card(staff, of_acme)).to_be_visible()
    await expect(staff.get_by_role("article")).to_have_count(1)
    await staff.get_by_role("link", name="Tokens").click()
    await button(staff, "New token").click()
    await field(staff, "Name").fill("ana")
    await field(staff, "Roles").fill("operator")
    await field(staff, "Tenant").fill("globex")
    await button(staff, "Create token").click()

    ana = await visitors.stranger(cockpit, f"inbox?token={await field(staff, 'Token').input_value()}")

    await expect(ana.get_by_text("operator in globex")).to_be_visible()
    await button(card(ana, of_globex), "Approve").click()
    await of_globex.completes()
    await ana.get_by_role("link", name="Tasks", exact=True).click()
    await expect(ana.get_by_text(name, exact=True)).to_have_count(1)
    await expect(field(ana, "Tenant")).to_have_count(0)
    assert (await of_acme.get()).state == "waiting_approval"

    await button(staff, "Close").click()
    await button(staff, "Emergency stop").click()
    await field(staff.get_by_role("dialog"), "Tenant").select_option("globex")
    await button(staff, "Stop now").click()
    await ana.reload()
    await expect(ana.get_by_text("Only the platform’s staff can lift it.")).to_be_visible()
    await expect(button(ana, "Lift…")).to_have_count(0)
    await expect(staff.get_by_text("All agents are stopped for globex")).to_be_visible()
    await button(staff, "Lift…").click()
    await button(staff, "Lift").click()
    await expect(staff.get_by_text("Lifted.")).to_be_visible()
    assert await rig.client.controls.halts() == []
