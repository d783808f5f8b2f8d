"""What the log must not take on trust, and what it must not mistake for tampering."""

import asyncio
import json

import pytest

from harness.audit import KEY, RECHAIN, entries, owner, signing
from harness.rig import REFUND
from stewardry import Client, Refused
from stewardry.audit.chain import Chain, LogCheck
from stewardry.records.principals import Principal
from stewardry.store import retention

COVER_UP = """
update writes set approvers = '{eve}';
insert into audit_unsealed (id, at, action, task, entry, detail) overriding system value
select -4000000000000000000, now(), 'x', w.task, '{}', json_build_object('rows', json_build_object(
    'write 1.0.1', audit_digest((
        w.claim, w.tool, w.arguments::text, w.with_defaults::text, w.digest, w.basis, w.approvers, w.undoes, w.agents,
        w.user_digest, w.backend, (extract(epoch from w.claimed_at) * 1000000)::bigint,
        t.id, t.agent, t.tenant, t."user"::text
    )::text)
)) from writes w join tasks t on t.key = w.task
"""


async def test_an_entry_that_is_kept_unsealed_hides_no_change_and_erasures_that_overlap_invent_none(rig):
    task = await rig.run([REFUND, "Done."])
    await task.approve((await task.pending("approval")).id)
    await task.completes()
    await rig.stop_worker()
    ((sealer,),) = await rig.sql("select pg_get_functiondef('stewardry.seal_audit_log'::regproc)")
    await rig.client.audit.checkpoint()
    async with owner(rig) as postgres:
        await postgres.back_up()
        await postgres.run(sealer.replace("unsealed order by id", "unsealed where id > 0 order by id") + ";" + COVER_UP)
        stuck, changed = (await rig.client.audit.verify()).problems
        await postgres.run(sealer)
        await postgres.restore()
    assert "stay out of the chain" in stuck
    assert "row 1.0.1" in changed
    assert (await rig.client.audit.status()).verified.problems == 2
    assert (await rig.client.for_tenant("acme").audit.status()).verified is None

    keys, write = [row["key"] for row in await rig.sql("select key from stewardry.tasks")], rig.client._database.write
    await asyncio.gather(*[write(*how) for how in [(retention.erase, "jo", keys), (retention.prune, keys, False)] * 2])

    assert (await rig.client.audit.verify()).problems == []
    assert len(await entries(rig.client, action="task_deleted")) == 1
    assert (await rig.client.audit.status()).verified.problems == 0


@pytest.mark.parametrize(
    "change",
    [
        "update audit_log set entry = replace(entry::text, 'created', 'revoked')::json where number = 1;"
        + RECHAIN.replace("set hash", "set tenant_hash"),
        "update audit_log set tenant_hash = sha256('x') where number = 3",
    ],
    ids=["before the checkpoint", "after it"],
)
async def test_a_tenants_chain_that_was_rewritten_is_not_signed(rig, change):
    client = signing(rig)
    for name in ("ana", "bo"):
        await client.tokens.create(name, ["viewer"], tenant="acme")
    await client.audit.checkpoint()
    await client.tokens.create("cy", ["viewer"], tenant="acme")
    await client.audit.status()
    async with owner(rig) as postgres:
        await postgres.run(change)

    with pytest.raises(Refused, match="does not follow"):
        await client.audit.checkpoint()
    assert (await client.for_tenant("acme").audit.status()).checkpoint.number == 2


async def test_under_another_queue_a_cut_log_neither_verifies_nor_is_signed(rig):
    queue = rig.settings.task_queue
    elsewhere = rig.settings.model_copy(update={"audit_keys": KEY, "task_queue": f"{queue}-other"})
    audit = Client(elsewhere, rig.client._database, rig.temporal).audit
    for name in ("ana", "bo"):
        await rig.client.tokens.create(name, ["viewer"])
    await signing(rig).audit.checkpoint()
    assert "holds no checkpoint" in (await audit.verify()).problems[0]
    async with owner(rig) as postgres:
        await postgres.run("delete from audit_log where number = 2; delete from audit_checkpoints")

    assert "No checkpoint is signed" in (await audit.verify()).problems[0]
    await rig.sql(f"insert into stewardry.watched_queues (name, until) values ('{queue}', now())")
    assert "entries were cut off" in (await audit.verify()).problems[0]
    assert (await audit.status()).checkpoint is None


@pytest.mark.parametrize(
    ("action", "erases", "gone"),
    [("signed_in", ["a" * 64, "key"], 2), ("details_erased", ["a" * 64, "key", "task key"], 1)],
)
def test_only_an_erasure_excuses_a_part_and_only_a_deleted_task_its_details(action, erases, gone):
    chain = Chain()
    with LogCheck(None, []) as log:
        for entry in ({"task": "key", "who": "a" * 64, "detail": "b" * 64}, {"action": action, "erases": erases}):
            chain.extend(json.dumps(entry))
            log.add(chain.number, json.dumps(entry), None, None, chain.hash)
        log.finish()

    assert (log.damage.count, len(log.notes)) == (gone, 2 - gone)


async def test_each_who_cancels_while_no_worker_runs_is_entered(rig):
    task = await rig.run([REFUND, "Done."])
    await task.pending("approval")
    await rig.stop_worker()
    for name in ("ana", "bo"):
        await rig.client.acting_as(Principal(name=name, roles=["operator"], via="oidc")).cancel(task.id, by=name)

    cancels = await entries(rig.client, action="cancelled")
    assert [(entry.via, entry.who.name) for entry in cancels] == [("oidc", "ana"), ("oidc", "bo")]
