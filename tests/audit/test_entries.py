"""What is entered, and in whose name."""

import asyncpg
import pytest

from harness.audit import KEY, entries
from harness.cockpit import ok, refusal
from harness.rig import NOTE, REFUND
from stewardry import Client
from stewardry.records.principals import Principal
from stewardry.testing import call

UNDOABLE = {"add_note": {"risk": "write", "undo": {"tool": "add_note", "arguments": {"text": "'Undone.'"}}}}


def told(entry):
    maker = entry.who and entry.who.token_made_by
    return entry.action, entry.via, entry.who and entry.who.name, maker and maker.name


async def test_each_use_of_authority_is_entered_once_under_whoever_really_used_it(rig):
    risks = UNDOABLE | {"close_account": {"risk": "write", "withheld": True}}
    task = await rig.run([NOTE, REFUND, call("ask_user", question="More?")], approval={"quorum": 4}, risks=risks)
    cockpit = await rig.cockpit()
    root, cy = await cockpit.person("root", "admin"), await cockpit.person("cy", "operator")
    ana = cockpit.caller((await root.do("/tokens", name="ana", roles=["operator"]))["token"])
    item, path = (await task.pending("approval")).id, f"/tasks/{task.id}"
    await ana.do(f"{path}/approve", id=item)
    ok(await root.delete("/tokens/ana"))
    await task.approve(item, by="bo")
    refusal(await cy.post(f"{path}/approve", json={"id": item, "seen": 7}), 409)
    await task.handle.execute_update("approve", {"id": item, "by": "cy"})
    await root.do(f"{path}/approve", id=item)
    await task.pending("question")
    await cy.do(f"{path}/grant", tool="close_account")
    await cy.do(f"{path}/pause")
    await task.pending("handover")
    await cy.do(f"{path}/resume", note="Go on.")
    await cy.do(f"{path}/cancel")
    await task.reaches("cancelled")
    await rig.task((await cy.do(f"{path}/undo"))["task"]).completes()

    log = [entry for entry in await entries(rig.client) if entry.action not in ("deployed", "budget_set")]
    write = [("write_claimed", "runtime", None, None), ("write_settled", "runtime", None, None)]
    assert [told(entry) for entry in log if entry.task] == [
        *write,
        ("voted", "token", "ana", "root"),
        ("voted", "claimed", "bo", None),
        ("voted", "claimed", "cy", None),
        ("approved", "token", "root", None),
        *write,
        *[(action, "token", "cy", None) for action in ("granted", "paused", "resumed", "handover_closed", "cancelled")],
        ("undo_started", "token", "cy", None),
        *write,
    ]
    by_root = await entries(rig.client, by="Root")
    assert [entry.action for entry in by_root] == ["token_created", "voted", "token_revoked", "approved"]
    assert by_root[0].about["token"] == by_root[1].who.token
    assert by_root[1].about["arguments"] == {"order_id": "7", "amount": 80}
    assert (await rig.client.audit.verify(temporal=False)).problems == []

    await rig.sql(
        """insert into stewardry.events (task, seq, type, body)
        select task, seq + 1000, type, body from stewardry.events
        where type = 'voted' or body ->> 'action' = 'resume'"""
    )  # As a workflow that was reset tells them again.
    assert len(await entries(rig.client, task=task.id)) == sum(entry.task == task.id for entry in log)


async def test_what_is_done_outside_tasks_is_entered_and_only_admins_read_of_access(rig):
    await rig.sql("insert into stewardry.agents (name) values ('refunds')")
    keyed = Client(rig.settings.model_copy(update={"credential_keys": KEY}), rig.client._database)
    cockpit = await rig.cockpit()
    root, vi = await cockpit.person("root", "admin"), await cockpit.person("vi", "viewer")
    ok(await root.post(f"{cockpit.url}/auth/session"))
    await root.delete(f"{cockpit.url}/auth/session", headers={"X-Stewardry-Page": "1"})
    await root.do("/halt", note="Fraud?")
    await rig.client.controls.halt(by="bo")
    await rig.client.controls.lift(by="cy")
    await root.do("/agents/refunds/budget", today=5)
    await keyed.credentials.set("stripe", "sk_live_secret", tenant="acme", by="bo")
    await keyed.credentials.delete("stripe", tenant="acme", by="cy")
    await rig.sql("update stewardry.tokens set roles = '{viewer,finance}' where name = 'vi'")
    role = (await rig.sql("select session_user"))[0][0]

    log = await entries(rig.client)
    assert [told(entry)[:3] for entry in log[2:]] == [
        ("signed_in", "token", "root"),
        ("signed_out", "token", "root"),
        ("halted", "token", "root"),
        ("halted", "claimed", "bo"),
        ("halt_lifted", "claimed", "cy"),
        ("budget_set", "token", "root"),
        ("credential_set", "claimed", "bo"),
        ("credential_deleted", "claimed", "cy"),
        ("token_changed", "database", role),
    ]
    assert "sk_live" not in str(log)
    assert {entry["action"] for entry in (await vi.read("/audit"))["items"]} == {"halted", "halt_lifted", "budget_set"}
    refusal(await vi.get("/audit/export"), 403)
    first = await root.read("/audit", limit=6)
    rest = await root.read("/audit", cursor=first["next"])
    assert [entry["number"] for entry in first["items"] + rest["items"]] == list(range(11, 0, -1))
    for change in ("update stewardry.audit_log set entry = '{}'", "delete from stewardry.audit_log"):
        with pytest.raises(asyncpg.RaiseError, match="append-only"):
            await rig.sql(change)


async def test_a_tenants_halts_and_budgets_are_in_its_own_log_whose_erasure_leaves_only_the_platforms_names(rig):
    await rig.sql("insert into stewardry.agents (name) values ('refunds')")
    ana = rig.client.acting_as(Principal(name="ana", roles=["admin"], tenant="acme", via="oidc"))
    await ana.controls.halt(by="ana", note="Ask Jane.")
    await ana.controls.lift(by="ana")
    await rig.client.acting_as(Principal(name="root", roles=[])).for_tenant("acme").controls.set_budget("refunds", 5)
    await rig.client.controls.halt(by="gus", tenant="globex")
    assert [told(entry)[:3] for entry in await entries(ana)] == [
        ("halted", "oidc", "ana"),
        ("halt_lifted", "oidc", "ana"),
        ("budget_set", "claimed", "root"),
    ]

    await rig.client.retention.erase(tenant="acme")

    assert [entry.erased for entry in await entries(ana)][:3] == [["who", "detail"], ["who"], ["detail"]]
    assert (await rig.client.audit.verify(temporal=False)).problems == []


async def test_a_transaction_that_is_still_open_holds_up_neither_other_entries_nor_their_sealing(rig):
    slow = await asyncpg.connect(rig.settings.database_url)
    await slow.execute("begin; insert into stewardry.halts (agent, \"by\") values ('*', 'slow')")
    await rig.client.tokens.create("ana", ["viewer"])
    assert [entry.action for entry in await entries(rig.client)] == ["token_created"]

    await slow.execute("commit")
    await slow.close()

    assert [(entry.number, entry.action) for entry in await entries(rig.client)] == [
        (1, "token_created"),
        (2, "halted"),
    ]
