import json

import pytest

from harness.rig import LOOK, REFUND
from stewardry.agent import Agent
from stewardry.testing import call
from stewardry_activities.runtime.agents import load_deployed
from stewardry_evals.exchange.jsonl import exported, imported
from stewardry_evals.history.replay import replay

FACTS = {"get_order": {"risk": "read", "facts": {"total": "result.total"}}}


async def replayed(rig, path):
    keys = await rig.client.archive.select("refunds", origins=["production", "import"])
    recorded = [each async for each in rig.client.archive.read(keys)]
    return (await replay(await load_deployed(Agent.load(path)), recorded, rig.settings)).model_dump()


async def test_a_replay_lists_what_facts_totals_and_taint_would_change_and_calls_nothing(rig):
    rig.model.script = lambda r: [LOOK, call("refund", order_id="7", amount=int(r.goal)), call("nope"), "Done."][r.turn]
    await rig.worker(rig.agent(risks={"refund": "write"}))
    tasks = []
    for amount in ("70", "60", "50", "90"):
        tasks.append(await rig.start(amount))
        await tasks[-1].completes()
    key = (await tasks[0].get()).key
    await rig.sql("update stewardry.events set at = at - interval '2 days' where task = $1", key)
    await rig.sql("update stewardry.tasks set created_at = created_at - interval '2 days' where key = $1", key)
    heard = len(rig.model.requests), len(rig.shop.received)

    async def changes(risks, *rules):
        path = rig.agent(risks={"refund": "write"} | risks, policy={"rules": list(rules)})
        found = await replayed(rig, path)
        assert (found["tasks"], found["calls"]) == (4, 8)
        return [(change["arguments"]["amount"], change["after"]["action"]) for change in found["changes"]]

    above_total = {"tool": "refund", "when": "args.amount > facts.total", "then": "deny"}
    daily = {"tool": "refund", "sum": "amount", "per": ["day"], "over": 100, "then": "ask"}
    assert await changes(FACTS, above_total, daily) == [(50, "ask"), (90, "deny")]
    assert await changes({"get_order": {"risk": "read", "untrusted": True}}) == [(n, "ask") for n in (70, 60, 50, 90)]
    assert (len(rig.model.requests), len(rig.shop.received)) == heard


@pytest.mark.slow
async def test_the_policy_that_ran_changes_nothing_and_other_approvers_do(rig):
    phases = {"look": {"tools": ["get_order"], "next": ["pay"]}, "pay": {"tools": ["refund"]}}
    policy = {"phases": phases, "rules": [{"tool": "refund", "when": "args.amount > facts.total", "then": "deny"}]}
    more = call("refund", order_id="7", amount=81)
    task = await rig.run(
        [REFUND, LOOK, call("set_phase", phase="pay"), more, REFUND, "Done."], risks=FACTS, policy=policy
    )
    await task.approve((await task.pending("approval")).id, arguments={"order_id": "7", "amount": 30})
    await task.completes()

    same = await replayed(rig, rig.folder / "refunds.yaml")
    stricter = rig.agent(risks=FACTS, policy=policy, approval={"roles": ["finance"]})
    other = await rig.stewardry("check", stricter, "--replay", "--use-servers")

    lower = rig.agent(
        risks=FACTS, policy=policy | {"rules": [{"tool": "refund", "when": "args.amount > 50", "then": "deny"}]}
    )
    before_the_edit = await replayed(rig, lower)

    assert [(each["step"], each["after"]["action"]) for each in before_the_edit["changes"]] == [(5, "deny")]
    assert (same["calls"], same["changes"]) == (4, [])
    assert "1  refund: ask -> ask (1 approval from finance)" in other.ok().out


async def test_dropped_fields_a_late_rejection_and_an_import_of_the_same_tasks_change_no_verdict(rig):
    rules = [{"tool": "refund", "sum": "amount", "per": ["day"], "over": 100, "then": "deny"}]
    rules += [{"tool": "refund", "when": "args.amount >= facts.total", "then": "ask"}]
    risks = {"get_order": FACTS["get_order"] | {"pick": ["id"]}, "refund": "write"}
    rig.model.script = lambda r: [LOOK, call("refund", order_id="7", amount=int(r.goal)), "Done."][r.turn]
    await rig.worker(path := rig.agent(risks=risks, policy={"rules": rules}))
    approval = await (large := await rig.start("80")).pending("approval")
    await (small := await rig.start("60")).completes()
    await large.reject(approval.id)
    await large.completes()
    (copy := rig.folder / "copy.jsonl").write_text(json.dumps(exported(await rig.client.archive.get(small.id))))
    await rig.client.archive.keep(imported(copy))

    found = await replayed(rig, path)

    assert (found["calls"], [each for each in found["changes"] if not each["task"].startswith("import-")]) == (6, [])
    assert not any("over 100" in each["after"]["rule"] for each in found["changes"])
