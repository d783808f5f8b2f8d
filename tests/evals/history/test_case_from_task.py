import pytest
from ruamel.yaml import YAML

from harness.rig import LOOK, NOTE, REFUND
from stewardry import InvalidInput
from stewardry.testing import call
from stewardry_evals.history.anonymizer import Anonymizer
from stewardry_evals.runner import evaluate
from stewardry_evals.sets.loader import add_cases, load_set

SMALLER = call("refund", order_id="7", amount=48.5)
CUSTOMER = {"name": "Mia Larsen", "email": "mia@post.example", "address": "12 Harbour Road", "phone": "+1 415 555 2671"}


@pytest.mark.slow
async def test_a_rejected_and_corrected_task_becomes_a_case_that_only_the_corrected_agent_passes(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.model.url)
    rig.shop.on["get_order"] = lambda request: {"items": [{"name": "teapot", "price": 48.5}], "customer": CUSTOMER}
    rig.model.script = [LOOK, REFUND, SMALLER, call("add_note", text="Mia Larsen has got her money back."), "Done."]
    await rig.worker(agent := rig.agent())
    task = await rig.start("Mia (mia@post.example) says order 7 came broken; card 4111 1111 1111 1111, ref X9")
    await task.reject((first := await task.pending("approval")).id, note="Only the teapot, for Larsen")
    second = await task.until(lambda now: now.pending and now.pending[0].id != first.id)
    await task.approve(second.pending[0].id)
    await task.completes()
    path, sent = rig.folder / "sets/regressions.yaml", len(rig.shop.received)

    (await rig.stewardry("eval", "add", task.id, "--to", path, "--agent-file", agent, "--mask", "X9")).ok()

    old = await evaluate(path, servers=rig.settings)
    rig.model.script = [LOOK, SMALLER, call("add_note", text="Worded in another way."), "Done."]
    corrected = await evaluate(path, servers=rig.settings)
    assert old.trials[0].faults == [
        'calls: never calls refund {"order_id": "7", "amount": 80}: found refund {"order_id": "7", "amount": 80}'
    ]
    assert (corrected.passed, len(rig.shop.received)) == (True, sent)
    text = path.read_text()
    assert [each for each in ("Mia", "Larsen", "post.example", "Harbour", "2671", "4111", "X9") if each in text] == []
    assert "teapot" in text


@pytest.mark.slow
async def test_harvest_proposes_each_troubled_task_once(rig):
    turns = {"Edited": REFUND, "Stuck": call("escalate", reason="Help")}
    rig.model.script = lambda request: "Done." if request.turn else turns.get(request.goal, NOTE)
    await rig.worker(agent := rig.agent())
    edited, stuck, rated, fine = [await rig.start(goal) for goal in ("Edited", "Stuck", "Rated", "Fine")]
    await edited.approve((await edited.pending("approval")).id, arguments=SMALLER.arguments)
    await stuck.pending("handover")
    for task in (edited, rated, fine):
        await task.completes()
    await rated.rate(good=False, by="ana", correction="Ask for a photo")
    harvest = ("eval", "harvest", "--to", rig.folder / "found.yaml", "--agent-file", agent)

    (await rig.stewardry(*harvest)).ok()
    assert "anything new" in (await rig.stewardry(*harvest)).ok().err

    expected = {case.goal: case.expect for case in load_set(rig.folder / "found.yaml").cases}
    assert set(expected) == {"Edited", "Stuck", "Rated"}
    assert [each.arguments["amount"] for each in expected["Edited"].patterns("never", "calls")] == [80, 48.5]
    assert (expected["Rated"].calls, expected["Rated"].judge.endswith("Ask for a photo")) == ([], True)


OLD = "{name: old, goal: g, expect: {state: completed}}"
NEW = {"name": "new", "goal": "no: ${HOME}\n\n  x\u2028y", "results": {"a": ["07", "1e3", "2030-01-01", "on"]}}
NEW["expect"] = {"state": "completed"}


@pytest.mark.parametrize(
    "text",
    [
        f"# Mine\nagent: a.yaml\ncases:\n  - {OLD}  # kept",
        f"\ufeffcases:\r\n- {OLD}\r\n\r\n# Mine\r\nagent: a.yaml\r\n",
        f"agent: a.yaml # Mine\ncases: [{OLD},]\n",
        "cases: []\nagent: a.yaml # Mine\n",
        "cases:\nagent: a.yaml # Mine\n",
        "agent: a.yaml\ncases: # Mine\n",
    ],
)
def test_a_case_is_added_to_a_file_however_it_is_laid_out(tmp_path, text):
    (path := tmp_path / "set.yaml").write_bytes(text.encode())

    add_cases(path, [NEW])

    after = path.read_bytes()
    assert YAML(typ="safe").load(after)["cases"][-1] == NEW
    assert (b"# Mine" in after, len(load_set(path).cases)) == (True, 1 + (OLD in text))
    with pytest.raises(InvalidInput, match="has a case named new already"):
        add_cases(path, [NEW])
    assert path.read_bytes() == after


def test_a_value_gets_the_same_disguise_wherever_it_stands():
    disguise = Anonymizer(
        {"passengers": [{"first_name": "Mia", "last_name": "Li", "dob": "1990-04-05"}], "user": {"name": "王小明"}}
    )

    assert disguise(
        ["mia_li_3668 likes Milan", {"born": "1990-04-05"}, "我是王小明", "415-555-2671", "+1 415 555 2671"]
    ) == [
        "Name1_Name2_3668 likes Milan",
        {"born": "1971-01-01"},
        "我是Name3",
        "+12025550101",
        "+12025550101",
    ]


def test_nested_numeric_and_camel_case_fields_are_personal_too():
    person = {"name": {"first": "Ola"}, "shippingAddress": {"city": "Tromsø", "country": "NO"}, "zip": 90210}
    person |= {"account_number": 12345678, "billing_name": "Kari Nord", "telephone": "555 0199", "total": 4500}

    disguised = Anonymizer(person)(person)

    assert [each for each in ("Ola", "Tromsø", "90210", "12345678", "Kari", "0199") if each in str(disguised)] == []
    assert (disguised["shippingAddress"]["country"], disguised["total"], type(disguised["zip"])) == ("NO", 4500, int)
