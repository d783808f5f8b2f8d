from itertools import pairwise

import pytest

from harness.rig import LOOK
from stewardry.testing import HttpError, Reply, ToolCall


async def test_a_model_that_keeps_failing_is_asked_once_per_attempt_then_handed_over(rig):
    task = await rig.run([LOOK, HttpError(500, "overloaded")])

    assert "failed 4 times: HTTP 500: overloaded" in (await task.pending("handover")).reason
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
