"""Seeded property tests of what is stored, and of what the model is sent."""

import asyncio
import json
import random
from contextlib import suppress
from uuid import uuid4

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.rig import LOOK, NOTE, REFUND
from stewardry import Refused
from stewardry.records.calls import Call, Verdict
from stewardry.store import calls, tasks
from stewardry.store.database import Database
from stewardry.temporal.protocol import Opening
from stewardry.testing import Reply, ToolCall, call
from stewardry_activities.tools.runner import success


def nested(leaves, keys):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4), max_leaves=12
    )


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x00"))
JSON = nested(
    st.none()
    | st.booleans()
    | st.integers(-(10**40), 10**40)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    TEXT,
)
AWKWARD = st.text(st.sampled_from("\x00\ud800\udfff\\u0000a"))
ODD_LEAVES = (
    AWKWARD
    | st.floats()
    | st.binary()
    | st.decimals()
    | st.datetimes()
    | st.uuids()
    | st.frozensets(st.integers())
    | st.builds(object)
)
JSON_LIKE = nested(ODD_LEAVES, AWKWARD | st.integers() | st.none() | st.dates() | st.tuples(st.integers()))


async def test_any_json_like_result_survives_storage(rig):
    database, key, loop = await Database.connect(rig.settings.database_url), uuid4(), asyncio.get_running_loop()
    await database.write(tasks.create, key, Opening(id="t", agent="a", goal="g"))
    made = Call(step=1, position=0, id="c", tool="look", arguments={}, verdict=Verdict(action="allow", rule=""))
    await rig.sql("insert into stewardry.calls values ($1, 1, 0, '', $2)", key, made.model_dump_json())

    async def round_trip(sql, result):
        await sql.script("update stewardry.calls set result = null")
        await calls.finish(sql, key, made, result, attempt=1)
        await sql.script("select result ->> 'status' from stewardry.calls")  # Postgres parses it here.
        return await calls.result(sql, key, 1, 0)

    def stored(value):
        result = success(value)
        back = asyncio.run_coroutine_threadsafe(database.write(round_trip, result), loop).result()
        assert (back.status, back.message, json.dumps(back.data, allow_nan=False)) == (
            "ok",
            None,
            json.dumps(result.data),
        )
        return back.data

    @settings(max_examples=150)
    @given(JSON)
    def json_comes_back_exactly(value):
        assert json.dumps(stored(value)) == json.dumps(value)

    @settings(max_examples=150)
    @given(JSON_LIKE)
    def anything_else_is_cleaned_once(value):
        cleaned = stored(value)
        assert success(cleaned).data == cleaned

    await asyncio.to_thread(json_comes_back_exactly)
    await asyncio.to_thread(anything_else_is_cleaned_once)
    await database.close()


CALLS = [
    LOOK,
    NOTE,
    REFUND,
    ToolCall("refund", REFUND.arguments, ""),
    ToolCall("get_order", LOOK.arguments, "same"),
    ToolCall("add_note", '{"text": "cut of', "same"),
    ToolCall("", ""),
    call("close_account"),
    call("ask_user", question="Which?"),
    call("escalate", reason="Stuck."),
]
STEPS, SEEDS = 7, 16


def play(request):
    dice = random.Random(f"{request.goal}/{request.turn}")
    if request.turn >= STEPS:
        return "Done."
    made = dice.choices(CALLS, k=dice.randrange(4))
    return Reply(dice.choice([None, "Hm."]) if made else "", made, dice.choice([None, None, "length"]))


async def interfere(rig, seed):
    dice, task = random.Random(seed), await rig.start(str(seed))
    while not (now := await task.get()).closed:
        item = dice.choice(now.pending) if now.pending else None
        with suppress(Refused):
            if item is None:
                await asyncio.sleep(0.1)
            elif dice.random() < 0.3:
                await dice.choice([task.pause, lambda: task.message("Wait!")])()
            elif item.kind == "approval":
                await dice.choice([task.approve, task.reject, lambda _: asyncio.sleep(0.7)])(item.id)
            else:
                await (
                    task.message("That one.")
                    if item.kind == "question"
                    else task.resume(note=dice.choice([None, "Go on."]))
                )
    return task


async def test_after_any_replies_rejections_and_interruptions_every_call_has_exactly_one_result(rig):
    rig.model.script = play
    await rig.worker(rig.agent(approval={"expires": "600ms"}, limits={"steps": 4}))

    finished = await asyncio.gather(*(interfere(rig, seed) for seed in range(SEEDS)))

    assert [(await task.get()).state for task in finished] == ["completed"] * SEEDS
    for request in rig.model.requests:
        owed, ids = [], []
        for message in request.messages:
            if message["role"] == "tool":
                assert message["tool_call_id"] == owed.pop(0)
                continue
            assert owed == []
            owed = [made["id"] for made in message.get("tool_calls", [])]
            assert all(
                isinstance(json.loads(made["function"]["arguments"]), dict) for made in message.get("tool_calls", [])
            )
            ids += owed
        assert (owed, len(set(ids)), all(ids)) == ([], len(ids), True)
    codes = {result.get("code") for request in rig.model.requests for result in request.results}
    assert codes >= {None, "skipped", "invalid_arguments", "unknown_tool"}
    assert codes & {"rejected", "expired"}
