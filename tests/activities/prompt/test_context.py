import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.rig import LOOK, NOTE, REFUND
from harness.tool_server import schema
from stewardry.records.messages import CallPart, PromptMessage, ResultPart, TextPart
from stewardry.testing import HttpError, call
from stewardry_activities.models.tokens import message_tokens
from stewardry_activities.prompt import dropped_steps, short_forms
from stewardry_activities.prompt.window import RECENT, Window

STEP = st.tuples(st.lists(st.integers(10, 3000), max_size=3), st.lists(st.integers(1, 600), max_size=2))
"""The sizes of its results, and of what people then say."""


def messages_of(number, results, said):
    calls = [CallPart(id=f"{number}.{n}", name="t", arguments="{}") for n in range(len(results))]
    yield PromptMessage(role="assistant", parts=[TextPart(text=str(number)), *calls])
    for made, size in zip(calls, results, strict=True):
        yield PromptMessage(role="tool", parts=[ResultPart(call_id=made.id, text="r" * size)], short="digest")
    yield from (PromptMessage.from_user("说" * size) for size in said or [1] * (not results))


@given(st.lists(STEP, min_size=1, max_size=30), st.integers(300, 6000))
def test_however_a_window_shrinks_calls_keep_their_results_and_what_fits_stays_whole(steps, room):
    window, count = Window([PromptMessage(role="user", parts=[TextPart(text="goal")], number=1)]), 1
    for number, step in enumerate(steps, 1):
        added = [each.model_copy(update={"number": n}) for n, each in enumerate(messages_of(number, *step), count + 1)]
        count, before = added[-1].number, Window([*window.messages, *added], window.short_before, window.archived)

        window = before.compacted(room, room // 2)

        shown = [message.shortened(window.short_before) for message in window.messages]
        assert [made.id for each in shown for made in each.calls] == [m.result.call_id for m in shown if m.result]
        assert (shown[0].text, shown[-len(added) :]) == ("goal", added)
        assert [int(m.text) for m in shown if m.role == "assistant"] == [*range(window.archived + 1, number + 1)]
        precious = [m for m in before.messages if m.role == "user" or m in before.since(max(number - RECENT, 0))]
        replies = 130 * RECENT
        if sum(map(message_tokens, precious)) + replies + 3100 <= room * 0.9:
            assert all(message in window.messages for message in precious)


def test_a_digest_is_one_short_line_that_keeps_ids_and_amounts_before_prose():
    data = {
        "order_id": "A-7",
        "story": "很长的故事。" * 500 + "退款R-42共499元",
        "lines": [{"price": n} for n in range(900)],
    }

    line = short_forms.of_data(data)

    assert line.startswith("order_id: A-7; story: R-42, 499; price: 0, 1, 2")
    assert (len(line.encode()) <= short_forms.LENGTH, "\n" in line) == (True, False)


def looking(steps, *then):
    return [*(call("get_order", order_id=str(number)) for number in range(1, steps + 1)), *then]


def long_orders(rig):
    rig.shop.on["get_order"] = lambda r: {"id": f"A-{r.arguments['order_id']}", "text": "订单说明" * 150}


async def test_old_steps_shrink_and_leave_while_the_goal_and_peoples_words_stay_also_in_chinese(rig):
    long_orders(rig)
    script = [call("ask_user", question="哪个？"), NOTE, *looking(14, call("read_result", search='A-1"'), "好了。")]
    task = await rig.run(script, context={"tokens": 4000})
    await task.pending("question")
    await task.message("第七个，请不要退款。")

    await task.completes()

    last = rig.model.requests[-1]
    said = [message["content"] for message in last.messages if message["role"] == "user"]
    assert (said[0], said[2]) == ("Order 7 came broken", "第七个，请不要退款。")
    assert "- step 3, get_order: id: A-1" in said[1]
    assert '["step 2", "add_note", {"text": "Refunded."}]' in said[-1]
    assert [len(result["data"]["text"]) for result in last.results[-3:-1]] == [600, 600]
    assert [(found["step"], found["call_id"]) for found in last.results[-1]["data"]] == [(3, "call_2_0")]
    assert max(len(json.dumps(r.body, ensure_ascii=False).encode()) for r in rig.model.requests) <= 3 * 4000
    assert {request.purpose for request in rig.model.requests} == {"step"}


@pytest.mark.parametrize("works", [True, False])
async def test_a_cheap_model_summarises_what_leaves_and_its_failure_stops_nothing(rig, works):
    long_orders(rig)
    rig.model.asides["summary"] = (lambda request: f"Summary {len(rig.model.requests)}.") if works else HttpError(400)
    model = {"name": "strong", "price": {"input": 1, "output": 1}, "routine": "cheap"}
    task = await rig.run(looking(12, "Done."), context={"tokens": 4000, "summary": "model"}, model=model)

    await task.completes()

    asked = [request for request in rig.model.requests if request.purpose == "summary"]
    assert (asked[0].body["model"], "A-1" in asked[0].goal, "tools" in asked[0].body) == ("cheap", True, False)
    assert ("In summary: Summary" in rig.model.requests[-1].messages[2]["content"]) == works
    if works:
        assert "The summary so far: Summary" in asked[-1].goal
        assert await task.aside((await task.events("consulted"))[0].id) == asked[0].body


async def test_a_long_list_shows_five_and_its_count_and_is_paged_and_searched(rig):
    rig.shop.on["get_order"] = lambda request: {"shop": "A", "rows": [{"sku": f"K{n:05}"} for n in range(5000)]}
    more = [call("read_result", call_id="call_0_0", **how) for how in ({"item": 4998}, {"search": '"sku":"k03141"'})]

    await (await rig.run([LOOK, more, "Done."])).completes()

    first, paged, searched = rig.model.requests[-1].results
    assert (first["data"]["shop"], len(first["data"]["rows"])) == ("A", 5)
    assert "first 5 of 5,000 rows" in first["suggestion"]
    assert paged["data"] == {"next_item": None, "count": 5000, "items": [{"sku": "K04998"}, {"sku": "K04999"}]}
    assert searched["data"] == [{"item": 3141, "value": {"sku": "K03141"}}]


async def test_a_message_too_long_for_the_prompt_is_cut_and_can_be_read_on(rig):
    def read_on(request):
        call_id = re.search(r"call_id (\S+) and offset", request.messages[-1]["content"])[1]
        return call("read_result", call_id=call_id, offset=16_000)

    task = await rig.run([call("ask_user", question="The log?"), read_on, "Done."], context={"tokens": 4000})
    await task.pending("question")

    await task.message("log " * 4000 + "the end")

    await task.completes()
    assert rig.model.requests[-1].results[-1]["data"]["text"] == "the end"


def test_an_archived_step_keeps_an_amount_that_another_has_too_and_its_currency_and_failure():
    def step(**result):
        yield PromptMessage(role="assistant", parts=[CallPart(id="c", name="pay", arguments="{}")])
        yield PromptMessage(role="tool", parts=[ResultPart(call_id="c", text=json.dumps(result))])

    leaving = [*step(data={"amount": 80, "currency": "JPY"}), *step(code="tool_error", data={"amount": 80, "fee": 80})]

    assert dropped_steps.lines_after(None, 0, leaving, 1000) == [
        "- step 1, pay: amount: 80; currency: JPY",
        "- step 2, pay: (tool_error) amount: 80; fee: 80",
    ]


async def test_of_many_tools_those_that_fit_the_goal_are_offered_and_others_are_found(rig):
    rig.shop.schemas |= {f"get_report_{n}": schema() for n in range(60)} | {"get_发票": schema()}
    rig.model.script = [call("find_tools", query="开发票"), "Done."]
    await rig.worker(rig.agent(context={"tools": 5}))

    await (await rig.start("Refunding the orders")).completes()

    before, after = (set(request.tools) - {"ask_user", "escalate", "find_tools"} for request in rig.model.requests)
    assert ({"refund", "get_order"} <= before, len(before), len(after)) == (True, 5, 5)
    assert [name[:4] for name in after - before] == ["get_"]
    found = rig.model.requests[1].results[0]["data"][0]
    assert (found["name"], {found["call_as"]}) == ("get_发票", after - before)


async def test_a_noted_fact_must_be_in_the_event_that_it_cites_and_no_rule_sees_it(rig):
    def note(name, value, source):
        return call("update_state", facts=[{"name": name, "value": value, "source": source}], notes=[f"About {name}"])

    script = [
        LOOK,
        [note("paid", 499, "call_0_0"), note("paid", 80, "call_9_9"), note("total", 80, "call_0_0")],
        [note("paid", 80, "call_0_0"), note("issue", "broken", "user"), REFUND],
        "Done.",
    ]
    rules = [{"tool": "refund", "when": "size(facts) > 1", "then": "deny"}]
    lifting = {"get_order": {"facts": {"total": "result.total"}}}
    task = await rig.run(script, risks=lifting, policy={"rules": rules}, context={"state": "always"})
    approval = await task.pending("approval")
    assert list((await task.state()).confirmations) == [approval.id]
    await task.approve(approval.id)
    await task.completes()

    assert [result["status"] for result in rig.model.requests[-1].results] == ["ok", *["error"] * 3, *["ok"] * 3]
    events, now = {event.seq: event.type for event in await task.events()}, await task.state()
    assert {name: (fact.value, fact.by, events[fact.event]) for name, fact in now.facts.items()} == {
        "total": (80, "rule", "fact"),
        "paid": (80, "model", "result"),
        "issue": ("broken", "model", "state"),
    }
    assert (now.notes, now.confirmations, [a.tool for a in now.actions]) == (
        ["About paid", "About issue"],
        {},
        ["refund"],
    )
    earlier = (await rig.stewardry("show", task.id, "--state", "2")).json
    assert (earlier["goal"], list(earlier["facts"]), earlier["version"] < now.version) == (now.goal, ["total"], True)
    assert '{"paid": 80}' in rig.model.requests[-1].messages[-1]["content"]


async def test_the_state_shows_the_model_nothing_that_pick_bind_or_a_mask_keeps_from_it(rig):
    rig.shop.schemas["add_note"] = schema("text", "by", text="string", by="string")
    rig.shop.on["get_order"] = lambda request: {"id": "7", "margin": 6161, "mail": "li@example.cn"}
    risks = {
        "get_order": {"facts": {"margin": "result.margin"}, "pick": ["id"]},
        "add_note": {"risk": "write", "bind": {"by": "user.id"}},
    }
    rig.model.script = [LOOK, call("add_note", text="For li@example.cn"), "Done."]
    await rig.worker(rig.agent(risks=risks, policy={"mask": True}, context={"state": "always"}))

    await (await rig.start(user={"id": "u-4711"})).completes()

    state = rig.model.requests[-1].messages[-1]["content"]
    assert ("For [email_" in state, [text for text in ("6161", "u-4711", "li@") if text in state]) == (True, [])


async def test_check_warns_of_long_instructions_and_many_tools(rig):
    rig.shop.schemas |= {f"get_report_{n}": schema() for n in range(20)}

    said = (await rig.stewardry("check", rig.agent(instructions="请耐心。" * 250))).ok().out

    assert ("about 1,001 tokens" in said, "there are 24 tools" in said) == (True, True)
