import json

import pytest

from harness.cockpit import refusal
from harness.rig import LOOK, NOTE, REFUND
from stewardry import InvalidInput
from stewardry.testing import call
from stewardry_evals.history.forks import fork

SMALLER = call("refund", order_id="7", amount=40)


@pytest.fixture
def past(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.model.url)

    async def run(script, **agent):
        rig.model.script = script
        await rig.worker(rig.agent(**agent))
        task = await rig.start(user={"id": "bo"})
        await task.approve((await task.pending("approval")).id)
        await task.completes()
        rig.model.requests.clear()
        rig.shop.received.clear()
        return task

    return run


@pytest.mark.slow
async def test_a_fork_goes_on_from_a_step_with_recorded_results_and_sends_no_write(rig, past):
    task = await past([LOOK, NOTE, REFUND, "Refunded."])
    before = await rig.client.controls.overview(), await rig.client.controls.spending()
    rig.shop.on["get_order"] = lambda request: {"total": "today's"}
    rig.model.script = ["unused", "unused", [call("get_order", order_id="8"), SMALLER], "Half."]
    options = ("--agent", rig.agent(instructions="Refund half."), "--use-servers", "--json")

    made = (await rig.stewardry("fork", task.id, "--at", "3", *options)).json

    first, last = rig.model.requests
    assert "Refund half." in first.messages[0]["content"]
    assert [result.get("data") or result["code"] for result in last.results] == [
        {"id": "7", "total": 80},
        {"ok": True},
        {"total": "today's"},
        "shadow",
    ]
    assert [request.tool for request in rig.shop.received] == ["get_order"]
    assert (made["diff"]["parts_at"], made["outcome"]) == (3, "other writes")
    assert await rig.client.prompt(made["id"], 3) == first.body
    assert f"A fork of {task.id} at step 3" in (await rig.stewardry("show", made["id"])).ok().out
    shown = (await rig.stewardry("diff", task.id, made["id"])).ok().out
    assert f'Only {made["id"]} proposes refund {{"order_id": "7", "amount": 40}}\nThey part at step 3.' in shown
    assert (await rig.client.controls.overview(), await rig.client.controls.spending()) == before
    assert ([each.id for each in await rig.client.list()], await rig.client.controls.unmarked()) == ([task.id], [])
    assert len(await rig.client.archive.ledger()) == 2
    bo = await (await rig.cockpit()).person("bo", "requester")
    refusal(await bo.get(f"/tasks/{made['id']}"), 404)


async def test_recorded_replies_are_masked_again_for_the_new_model(rig, past):
    rig.shop.on["get_order"] = lambda request: {"email": "bo@post.example"}
    task = await past(
        [LOOK, lambda r: call("add_note", text=r.results[0]["data"]["email"]), REFUND, "Done."], policy={"mask": True}
    )
    original = await rig.client.archive.get(task.id)

    (made,) = await fork(rig.client, [original], rig.folder / "refunds.yaml", at=3, servers=rig.settings)

    assert (made.outcome, len(rig.model.requests)) == ("same", 2)
    assert "bo@post.example" not in json.dumps([request.body for request in rig.model.requests])
    with pytest.raises(InvalidInput, match="has taken 4 steps"):
        await fork(rig.client, [original], rig.folder / "refunds.yaml", at=6)


@pytest.mark.slow
@pytest.mark.release
async def test_shadow_evaluation_says_which_of_a_sample_would_go_otherwise(rig, past):
    await past([REFUND, "Refunded."])
    rig.model.script = [NOTE, "Noted."]
    for goal in ("Same", "Stuck"):
        await (await rig.start(goal)).completes()
    turns = {"Same": NOTE, "Stuck": [NOTE, call("escalate", reason="Help")]}
    rig.model.script = lambda request: "Other words." if request.turn else turns.get(request.goal, SMALLER)
    rig.shop.received.clear()

    made = (await rig.stewardry("eval", "shadow", rig.folder / "refunds.yaml", "--use-servers", "--json")).json

    assert sorted(each["outcome"] for each in made) == ["other path", "other writes", "same"]
    assert sorted(each.state for each in await rig.client.list(origin="fork")) == [
        "cancelled",
        "completed",
        "completed",
    ]
    assert (rig.shop.received, await rig.client.inbox()) == ([], [])


async def test_a_fork_approves_nothing_that_nobody_approved(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.model.url)
    task = await rig.run([REFUND, "Refunded."])
    await task.pending("approval")

    (made,) = await fork(
        rig.client, [await rig.client.archive.get(task.id)], rig.folder / "refunds.yaml", servers=rig.settings
    )

    assert (made.outcome, made.diff.states) == ("same", ("waiting_approval", "waiting_approval"))


@pytest.mark.slow
async def test_a_fork_has_its_tasks_tenant_for_bind_and_stays_within_it(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.model.url)
    rig.model.script = [LOOK, "Done."]
    path = rig.agent(risks={"get_order": {"risk": "read", "bind": {"order_id": "tenant"}}})
    await rig.worker(path)
    await (task := await rig.start(tenant="acme")).completes()
    acme = rig.client.for_tenant("acme")

    (made,) = await fork(acme, [await acme.archive.get(task.id)], path, at=3, servers=rig.settings)

    assert (made.outcome, (await acme.get(made.id)).tenant) == ("same", "acme")
    assert await rig.client.for_tenant("globex").list(origin="fork") == []
