"""Whatever the owner of the tables changes is found, and named."""

import asyncio
import re
from datetime import timedelta

import pytest

from harness.audit import KEY, NEXT_KEY, NEXT_PUBLIC, PUBLIC, RECHAIN, entries, owner, signing
from harness.polling import eventually
from harness.rig import NOTE, REFUND
from stewardry import Client, Refused
from stewardry.audit import checkpoints
from stewardry.client import retention
from stewardry.testing import call

NEW_WRITE = """
insert into writes (task, step, position, number, claim, tool, arguments, digest, basis, approvers)
select task, 9, 0, 1, claim, tool, arguments, digest, basis, approvers from writes limit 1
"""
NEW_ENTRY = """
update audit_log set number = number + 1000 where number > 3;
update audit_log set number = number - 999 where number > 1000;
insert into audit_log select 4, hash, null, null, at, action, tenant, task, entry, who, detail
from audit_log where number = 3
"""
SWAP = """
update audit_log set number = -number where number in (3, 4);
update audit_log set number = 7 + number where number < 0;
"""
EVE = "replace({0}::text, 'ana', 'eve')::json"
DECIDED_AGAIN = f"""
update items set decision = {EVE.format("decision")};
insert into events (task, seq, type, body)
select task, 999, type, {EVE.format("body")} from events where type = 'decided'
"""

OF_ROWS = {
    "update writes set approvers = '{eve}' where tool = 'refund'": r"row 2.0.1 of task \S+ was changed after entry 6",
    """update writes set arguments = '{"amount": 8}' where step = 2""": "ledger's row 2.0.1 .* was changed",
    "update writes set outcome = 'refused' where step = 1": "outcome in the ledger's row 1.0.1 .* was changed",
    "delete from writes where step = 1": "ledger's row 1.0.1 .* was removed",
    NEW_WRITE: "ledger's row 9.0.1 .* is in no entry",
    f"update items set decision = {EVE.format('decision')}": r"decision .* changed after entry 5 \(approved",
    "update items set body = replace(body::text, '80', '8')::json": "decision on the item .* was changed",
    "delete from items": "decision on the item .* was removed",
    "insert into items select task, 'new', step, '{}', open, decision from items": "item new .* is in no entry",
    DECIDED_AGAIN: "decision on the item .* was changed",
    f"update events set body = {EVE.format('body')} where type = 'decided'": r"event \d+ of task \S+ was changed",
    "insert into grants (task, id, tool, until) select key, 'g', 'refund', now() from tasks": "grant g .* no entry",
}
OF_THE_LOG = {
    "update audit_log set entry = replace(entry::text, 'note', 'x')::json where number = 3": "^Entry 3 does not",
    f"update audit_log set who = {EVE.format('who')}": "^The `who` of entry 5 was changed",
    "update audit_log set who = null": "^The `who` of entry 5 is gone",
    "update audit_log set detail = null where number = 3": "^The `detail` of entry 3 is gone",
    "update audit_log set action = 'deployed' where number = 5": "^Entry 5 is filed under another",
    "update audit_log set owner = 'eve' where number = 5": "^Entry 5 is filed under another user",
    "delete from audit_log where number = 2": "^Entry 2 is missing",
    NEW_ENTRY: "^Entry 4 does not follow",
    SWAP: "^Entry 3 does not follow",
    SWAP + RECHAIN: "^The log does not match its checkpoint of .*, at entry 7",
    SWAP + RECHAIN + "delete from audit_checkpoints": "^The log does not match .* at entry 7, that Temporal holds",
    SWAP
    + RECHAIN
    + "update audit_checkpoints c set hash = (select encode(hash, 'hex') from audit_log where number = 7)": (
        "at entry 7, has a false signature"
    ),
    "delete from audit_log where number > 5; delete from audit_checkpoints": "ends at entry 5, before .* entry 7",
}


async def refunded(rig, **options):
    task = await rig.start(**options)
    await task.approve((await task.pending("approval")).id, note="Jane Doe rang twice.")
    await task.completes()
    return task


async def test_verify_names_the_place_of_each_change_to_the_log_or_to_a_row_that_it_covers(rig):
    rig.model.script = [NOTE, REFUND, "Done."]
    await rig.worker(rig.agent())
    await refunded(rig)
    await rig.stop_worker()
    client = signing(rig)
    await client.audit.checkpoint()
    intact = await client.audit.verify()
    assert (intact.problems, intact.entries, intact.checkpoint.key) == ([], 7, PUBLIC)

    async with owner(rig) as postgres:
        await postgres.back_up()
        for change, place in (OF_ROWS | OF_THE_LOG).items():
            await postgres.run(change, triggers=change in OF_ROWS)
            problems = (await client.audit.verify()).problems
            assert any(re.search(place, problem) for problem in problems), (change, problems)
            await postgres.restore()
        assert (await client.audit.verify()).problems == []

        await postgres.run(SWAP + RECHAIN + "delete from audit_checkpoints")
        (unsigned,) = (await rig.client.audit.verify(public_keys=[PUBLIC], temporal=False)).problems
        (kept,) = (await rig.client.audit.verify(checkpoints=[intact.checkpoint], temporal=False)).problems
    assert unsigned.startswith("No checkpoint is signed by a key of yours")
    assert "that you kept" in kept


async def test_a_log_that_has_gone_back_gets_no_checkpoint_until_a_person_accepts_that(rig):
    client = signing(rig)
    await client.tokens.create("ana", ["viewer"])
    async with owner(rig) as postgres:
        await client.audit.checkpoint()
        await postgres.back_up()
        await client.tokens.create("bo", ["viewer"])
        lost = await client.audit.checkpoint()
        await postgres.restore()
        await client.tokens.create("cy", ["viewer"])

        with pytest.raises(Refused, match=r"has lost the checkpoint of .*, at entry 2"):
            await client.audit.checkpoint()
        await postgres.run("update audit_log set detail = null where number = 1")
        assert len(await client.audit.accept(by="root", note="Restored last night's backup.")) == 2

        found = await client.audit.verify()
        assert (found.problems, found.checkpoint.number) == ([], 3)
        assert "Accepted earlier: The `detail` of entry 1 is gone" in found.notes[0]
        assert (await entries(client))[-1].about["lost_checkpoint"]["hash"] == lost.hash
        assert (await client.audit.verify(checkpoints=[lost])).problems
        with pytest.raises(Refused, match="nothing to accept"):
            await client.audit.accept(by="root", note="Again.")
        await postgres.run("update audit_log set detail = null where number = 2")
    assert "entry 2 is gone" in (await client.audit.verify()).problems[1]


async def test_an_auditor_verifies_with_a_role_that_only_reads_and_the_public_key(rig):
    await rig.client.tokens.create("ana", ["viewer"])
    await signing(rig).audit.checkpoint()
    await rig.client.tokens.create("bo", ["viewer"])
    role = rig.settings.task_queue.replace("-", "_")
    await rig.sql(f"create role {role} login password 'reads' in role pg_read_all_data")
    url = re.sub(r"//.*@", f"//{role}:reads@", rig.settings.database_url)

    async with await Client.connect(rig.settings.model_copy(update={"database_url": url})) as auditor:
        found = await auditor.audit.verify(public_keys=[PUBLIC])

    assert (found.problems, found.checkpoint.number) == ([], 1)
    assert [note[:29] for note in found.notes] == ["Some entries have no hash yet"]


async def test_a_cockpit_takes_checkpoints_by_itself_and_a_new_key_covers_what_the_old_one_signed(rig, monkeypatch):
    await rig.client.tokens.create("ana", ["viewer"], tenant="acme")
    await signing(rig).audit.checkpoint()
    monkeypatch.setattr(checkpoints, "SEAL_SECONDS", 0.01)
    rotated = {"audit_keys": f"{NEXT_KEY},{KEY}", "audit_interval": timedelta(milliseconds=10)}

    cockpit = await rig.cockpit(settings=rotated)
    await rig.client.tokens.create("bo", ["viewer"])

    await eventually(lambda: rig.sql("select from stewardry.audit_checkpoints where number = 2"))
    await cockpit.stop()
    assert (await rig.client.for_tenant("acme").audit.status()).checkpoint.key == NEXT_PUBLIC
    assert (await rig.client.audit.verify(public_keys=[NEXT_PUBLIC])).problems == []
    assert "not one of yours" in (await rig.client.audit.verify(public_keys=[PUBLIC])).problems[0]


async def test_erasing_and_pruning_leave_nothing_of_the_user_and_hide_no_tampering(rig, monkeypatch):
    monkeypatch.setattr(
        retention, "_delete", lambda *run: asyncio.sleep(0)
    )  # Temporal's part is slow, and not at issue.
    rig.model.script = lambda request: [call("refund", order_id=request.goal, amount=80), "Done."][request.turn]
    await rig.worker(rig.agent())
    jane, prefix = {"id": "jane-7", "email": "jane@example.com"}, rig.settings.task_queue
    await rig.client.tokens.create("jane-7", ["requester"])
    withdrawn = await rig.start("jane-order", user=jane)
    await withdrawn.reject((await withdrawn.pending("approval")).id, by="Jane@example.com")
    await withdrawn.completes()
    await refunded(rig, goal="jane-order", user=jane, id=f"{prefix}-jane")
    other = await refunded(rig, goal="other", user={"id": "omar"})
    await rig.stop_worker()
    item_ids = [row["id"] for row in await rig.sql("select id from stewardry.items where body::text like '%jane%'")]

    await rig.client.retention.prune(timedelta(milliseconds=1))
    await rig.client.retention.erase("jane-7")

    assert (await rig.client.audit.verify(temporal=False)).problems == []
    left = str(
        await rig.sql("select log::text from stewardry.audit_log log where owner is distinct from 'omar'")
    ).lower()
    assert [word for word in ("jane", *item_ids) if word in left] == []
    erased, kept = await entries(rig.client, action="approved")
    assert (erased.who.name, erased.tool, erased.erased) == ("ana", "refund", ["detail"])
    assert (kept.task, kept.about["arguments"]["order_id"]) == (other.id, "other")

    async with owner(rig) as postgres:
        await postgres.run("update writes set approvers = '{eve}'")
        await postgres.run("update audit_log set detail = '{}' where action = 'approved' and detail is not null")
    await rig.client.retention.erase("omar")

    of_row, of_entry = (await rig.client.audit.verify(temporal=False)).problems
    assert re.search("before a deletion: The ledger's row 1.0.1 of the task with the key .* was changed", of_row)
    assert "A part of an entry had been changed" in of_entry
