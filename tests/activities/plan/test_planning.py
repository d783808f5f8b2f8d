import asyncio
import json
from itertools import pairwise

import pytest

from harness.polling import eventually
from harness.rig import LOOK
from stewardry.testing import HttpError, HttpResponse, Reply, ScriptedModel, ToolCall, call


async def test_a_model_that_keeps_failing_is_asked_once_per_attempt_then_handed_over(rig):
    task = await rig.run([LOOK, HttpError(500, "overloaded")], limits={"outage": "1s"})

    assert "HTTP 500: overloaded" in (await task.pending("handover")).reason
    assert [event.attempt for event in await task.events("model_failed")] == [1, 2, 3, 4]
    rig.model.script = [LOOK, "Done."]
    await task.resume()

    await task.completes()
    assert [request.turn for request in rig.model.requests] == [0, 1, 1, 1, 1, 1]


async def test_retry_after_is_honoured(rig):
    task = await rig.run(
        lambda request: "Done." if rig.model.requests[1:] else HttpError(429, headers={"Retry-After": "2"})
    )
    await task.completes()

    failed, planned = await task.events("model_failed", "planned")

    assert (planned.at - failed.at).total_seconds() >= 2


async def test_a_refused_key_is_a_handover_at_once_and_the_key_is_not_stored(rig):
    rig.model.script = [HttpError(401, "Incorrect API key: sk-very-secret")]
    await rig.worker(rig.agent(), env={"OPENAI_API_KEY": "sk-very-secret"})
    task = await rig.start()

    assert (
        await task.pending("handover")
    ).reason == "The model played cannot be used: HTTP 401: Incorrect API key: [key]"
    assert [request.headers["Authorization"] for request in rig.model.requests] == ["Bearer sk-very-secret"]


async def test_a_missing_key_is_a_handover_that_names_the_variable(rig):
    task = await rig.run([], model={"name": "played", "api_key_env": "ACME_KEY"})

    assert "ACME_KEY is not set" in (await task.pending("handover")).reason


async def test_an_empty_or_cut_reply_is_not_an_answer_and_is_corrected_a_bounded_number_of_times(rig):
    task = await rig.run([Reply(""), Reply("The order wa", finish_reason="length"), Reply(" "), "Done."])

    assert "3 unusable replies" in (await task.pending("handover")).reason
    assert "cut off" in rig.model.requests[2].messages[-1]["content"]
    await task.resume()

    assert (await task.completes())["output"] == "Done."


async def test_a_reply_that_did_nothing_goes_back_to_the_model_and_is_then_handed_over(rig):
    leaked = '<tool_call>{"name": "refund", "arguments": {"order_id": "7", "amount": 80}}</tool_call>'
    refusal = {"choices": [{"message": {"refusal": "I cannot help."}, "finish_reason": "stop"}]}

    task = await rig.run([leaked, Reply("Refunding.", finish_reason="tool_calls"), refusal])

    assert "a refusal (I cannot help.)" in (await task.pending("handover")).reason
    assert "written as text" in rig.model.requests[1].messages[-1]["content"]
    assert "none arrived" in rig.model.requests[2].messages[-1]["content"]


async def test_empty_and_reused_call_ids_are_made_unique_and_each_call_has_one_result(rig):
    def look(call_id, order):
        return ToolCall("get_order", {"order_id": order}, call_id)

    task = await rig.run([[look("", "1"), look("a", "2"), look("a", "3")], look("a", "4"), "Done."])
    await task.completes()

    messages = rig.model.requests[-1].messages
    ids = [made["id"] for message in messages for made in message.get("tool_calls", [])]
    assert ids == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert (len(set(ids)), all(ids)) == (4, True)
    assert [result["data"]["id"] for result in rig.model.requests[-1].results] == ["1", "2", "3", "4"]


async def test_each_prompt_begins_with_the_one_before_so_that_caches_hit(rig):
    task = await rig.run([LOOK, LOOK, "Done."])
    await task.completes()

    for earlier, later in pairwise(rig.model.requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages


@pytest.mark.parametrize(("name", "priced"), [("gpt-4o", True), ("home-made", False)])
async def test_a_known_model_is_priced_and_an_unknown_one_is_not_called_free(rig, name, priced):
    task = await rig.run(["Done."], model=name)
    await task.completes()

    (planned,) = await task.events("planned")

    assert planned.cost == (
        pytest.approx((planned.input_tokens * 2.5 + planned.output_tokens * 10) / 1e6) if priced else None
    )


async def test_text_that_postgres_cannot_hold_is_cleaned_and_chinese_is_kept(rig):
    rig.model.script = [lambda request: f"{request.goal} \x00 \ud83d"]
    await rig.worker(rig.agent())

    task = await rig.start("订单七坏了\x00'; drop table stewardry.tasks; --")

    assert (await task.completes())["output"] == "订单七坏了\ufffd'; drop table stewardry.tasks; -- \ufffd \ufffd"


def completion(**message):
    return {"choices": [{"message": message, "finish_reason": ""}], "usage": None}


THINKING = completion(
    reasoning_content="I should look.",
    reasoning_details=[{"type": "reasoning.encrypted", "data": "abc"}],
    tool_calls=[
        {"id": "a", "function": {"name": "find_refund"}, "extra_content": {"google": {"thought_signature": "s"}}}
    ],
)


async def test_reasoning_goes_back_to_its_own_provider_and_not_to_the_fallback(rig):
    async with ScriptedModel(["unused", "Done."]) as other:
        model = {"name": "first", "fallback": [{"name": "second", "base_url": other.url}]}
        task = await rig.run([THINKING, HttpError(401)], model=model)
        await task.completes()

    own, foreign = rig.model.requests[1].messages[2], other.requests[0].messages[2]
    sent = THINKING["choices"][0]["message"]
    assert (own["reasoning_content"], own["reasoning_details"]) == (
        sent["reasoning_content"],
        sent["reasoning_details"],
    )
    assert own["tool_calls"][0]["extra_content"] == sent["tool_calls"][0]["extra_content"]
    assert (set(foreign), set(foreign["tool_calls"][0])) == (
        {"role", "content", "tool_calls"},
        {"id", "type", "function"},
    )
    assert await task.prompt(2) == other.requests[0].body
    assert [(event.model, event.thought) for event in await task.events("planned")] == [
        ("first", "I should look."),
        ("second", None),
    ]


async def test_each_model_gets_its_attempts_and_then_the_task_is_handed_over(rig):
    def script(request):
        return HttpError(500, "down") if request.body["model"] == "first" else HttpError(400, "no such parameter")

    task = await rig.run(script, model={"name": "first", "fallback": ["second", "third"]}, limits={"outage": "1s"})

    reason = (await task.pending("handover")).reason

    assert [request.body["model"] for request in rig.model.requests] == ["first"] * 4 + ["second", "third"]
    assert [event.cause for event in await task.events("model_failed")] == ["passing"] * 4 + ["request"] * 2
    assert ("first is failing" in reason, "third cannot be used" in reason) == (True, True)


async def test_a_reply_with_no_usage_is_estimated_marked_and_charged(rig):
    task = await rig.run([completion(content=[{"type": "text", "text": "Done."}], tool_calls=None)])

    assert (await task.completes())["output"] == "Done."
    (planned,) = await task.events("planned")
    assert (planned.estimated, planned.input_tokens > 100, planned.output_tokens > 0, planned.cost > 0) == (True,) * 4


async def test_parameters_and_headers_pass_through_and_the_headers_secret_is_not_stored(rig):
    rig.model.script = ["Done."]
    parameters = {"temperature": 0, "thinking": {"type": "enabled"}, "stream_options": None}
    model = {"name": "m", "stream": True, "parameters": parameters, "headers": {"X-Team": "${TEAM}"}}
    await rig.worker(rig.agent(model=model), env={"TEAM": "very-secret"})
    await (await rig.start()).completes()

    (request,) = rig.model.requests
    assert {name: request.body.get(name) for name in (*parameters, "stream")} == parameters | {"stream": True}
    assert ("stream_options" in request.body, request.headers["X-Team"]) == (False, "very-secret")
    assert "very-secret" not in str(await rig.sql("select definition::text from stewardry.agent_versions"))


async def test_a_cancel_closes_a_stream_that_is_still_being_written(rig):
    opened, closed = asyncio.Event(), asyncio.Event()

    async def endless(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        writer.write(b'data: {"choices": [{"delta": {"content": "Once"}}]}\n\n')
        opened.set()
        await reader.read()
        closed.set()
        writer.close()

    async with await asyncio.start_server(endless, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        task = await rig.run([], model={"name": "m", "stream": True, "base_url": url})
        await opened.wait()

        await task.cancel()

        await eventually(closed.is_set)
    assert (await task.reaches("cancelled")).step == 0


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_responses_api_carries_reasoning_items_between_steps(rig, streamed):
    reasoning = {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": "Look."}],
        "encrypted_content": "e",
    }
    look = {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "c1",
        "name": "get_order",
        "arguments": '{"order_id":"7"}',
    }
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It cost 80."}]}

    def script(request):
        output = [reasoning, look] if len(request.body["input"]) == 1 else [answer]
        response = {"output": output, "error": None, "usage": {"input_tokens": 50, "output_tokens": 5}}
        events = [{"type": "response.created"}, {"type": "response.completed", "response": response}]
        sse = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return HttpResponse(sse, "text/event-stream") if request.body.get("stream") else response

    task = await rig.run(script, model={"name": "gpt-5-mini", "api": "responses", "stream": streamed})

    result = await task.completes()

    second = rig.model.requests[1].body
    assert (result["output"], result["usage"]["input_tokens"], second.get("stream", False)) == (
        "It cost 80.",
        100,
        streamed,
    )
    assert second["input"][1:3] == [reasoning, look]
    assert (second["input"][3]["type"], second["input"][3]["call_id"]) == ("function_call_output", "c1")
    assert (second["store"], second["instructions"], second["tools"][0]["name"]) == (
        False,
        "You settle tickets.",
        "get_order",
    )
    assert (await task.prompt(2), (await task.events("planned"))[0].thought) == (second, "Look.")


VERDICT = {
    "type": "object",
    "properties": {"refund": {"type": "number"}, "id": {"type": "string"}},
    "required": ["refund"],
}


async def test_the_output_is_validated_and_corrected(rig):
    task = await rig.run(
        ["I would refund 80.", '{"refund": "all"}', '```json\n{"refund": "80", "id": "007"}\n```'], output=VERDICT
    )

    assert (await task.completes())["output"] == {"refund": 80, "id": "007"}
    assert json.dumps(VERDICT) in rig.model.requests[0].messages[0]["content"]
    assert 'refund: should be number, not "all"' in rig.model.requests[2].messages[-1]["content"]


async def test_an_output_that_never_fits_is_handed_over(rig):
    task = await rig.run(lambda request: "{}", output=VERDICT)

    assert '"refund" is a required property' in (await task.pending("handover")).reason
    assert len(rig.model.requests) == 3


async def test_arguments_that_are_always_cut_off_never_run_and_end_in_a_handover(rig):
    task = await rig.run(lambda request: ToolCall("add_note", '{"text": "' + "A" * request.turn))

    assert "limit is reached" in (await task.pending("handover")).reason
    assert (len(rig.model.requests) <= 5, rig.shop.received) == (True, [])
    sent = [made for message in rig.model.requests[-1].messages for made in message.get("tool_calls", [])]
    assert {made["function"]["arguments"] for made in sent} == {"{}"}


def three_big_reads():
    return [call("get_order", order_id=name) for name in "abc"]


async def test_big_results_are_cut_visibly_to_fit_the_context(rig):
    rig.shop.on["get_order"] = lambda request: "订单" * 100_000
    task = await rig.run([three_big_reads(), "Done."], context={"tokens": 8000})
    await task.completes()

    request = rig.model.requests[1]
    assert len(json.dumps(request.body, ensure_ascii=False).encode()) <= 3 * 8000
    assert ["cut to fit the context" in result["cut"] for result in request.results] == [True] * 3
    assert ("read_result" in rig.model.requests[0].tools, "read_result" in request.tools) == (False, True)
    assert await task.prompt(2) == request.body


async def test_a_prompt_that_overflows_is_never_sent_again_unchanged_and_later_ones_stay_short(rig):
    rig.shop.on["get_order"] = lambda request: "x" * 200_000

    def script(request):
        if len(json.dumps(request.body)) > 20_000:
            return HttpError(400, "Too long", "context_length_exceeded")
        return [three_big_reads(), call("find_refund"), "Done."][request.turn]

    task = await rig.run(script)
    await task.completes()

    sizes = [len(json.dumps(request.body)) for request in rig.model.requests if request.turn == 1]
    assert (len(sizes) > 1, sizes) == (True, sorted(set(sizes), reverse=True))
    assert {(event.step, event.cause) for event in await task.events("model_failed")} == {(2, "overflow")}


async def test_a_prompt_that_cannot_be_made_to_fit_is_handed_over_unsent(rig):
    task = await rig.run([], instructions="Be kind. " * 1000, context={"tokens": 1000})

    assert "context.tokens is 1,000" in (await task.pending("handover")).reason
    assert rig.model.requests == []
    await rig.stop_worker()
    rig.model.script = ["Done."]
    await rig.worker(rig.agent(context={"tokens": 9000}))
    await task.resume()
    await task.completes()
