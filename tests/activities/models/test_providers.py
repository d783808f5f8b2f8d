"""What providers send, over HTTP, and what is made of it."""

import json
from email.utils import formatdate
from time import time

import pytest

from harness.commands import ROOT
from stewardry.config.models import ModelSettings
from stewardry.testing import HttpError, HttpResponse, ScriptedModel
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.transport import Transport

RECORDED = ROOT.parent / "shared/data/provider_replies.jsonl"


@pytest.fixture
async def ask():
    async with ScriptedModel([]) as played:
        transport = Transport({"OPENAI_BASE_URL": played.url})

        async def asked(turn, **settings):
            played.script = lambda request: turn
            try:
                return await transport.ask(ModelSettings(name="m", **settings), {"model": "m", "messages": []})
            except ModelError as error:
                return error

        yield asked
        await transport.close()


def stream(*chunks, end="data: [DONE]\n\n"):
    return HttpResponse("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + end, "text/event-stream")


def delta(**fields):
    return {"choices": [{"delta": fields}]}


@pytest.mark.skipif(not RECORDED.exists(), reason=f"the recordings are not at {RECORDED}")
async def test_every_recorded_reply_is_read_as_expected(ask):
    recordings = [json.loads(line) for line in RECORDED.read_text().splitlines()]
    differences = {}

    for recorded in recordings:
        reply = await ask(HttpResponse(recorded["body"], recorded["content_type"], recorded["status"]))
        read = (
            {"error": "cannot be read" not in str(reply)}
            if isinstance(reply, ModelError)
            else {
                "tool_calls": [{"name": made.name, "arguments": made.arguments} for made in reply.calls],
                "text": reply.text,
                "finish_reason": reply.finish_reason,
                "prompt_tokens": reply.tokens and reply.tokens.input,
                "completion_tokens": reply.tokens and reply.tokens.output,
            }
        )
        if different := {
            key: (read.get(key), value) for key, value in recorded["expect"].items() if read.get(key) != value
        }:
            differences[recorded["id"]] = different

    assert len(recordings) == 468
    # The stream has its counts under x_groq, where the label did not look. Gemini's labels leave out its reasoning.
    assert differences.pop("groq-dea1a964") == {"prompt_tokens": (5003, None), "completion_tokens": (359, None)}
    assert sorted((id.partition("-")[0], *read.items()) for id, read in differences.items()) == [
        ("google", ("completion_tokens", (34, 6))),
        ("google", ("completion_tokens", (74, 12))),
    ]


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        (HttpError(500), "passing"),
        (HttpError(429, "Too many tokens per minute"), "passing"),
        (HttpError(401), "account"),
        (HttpError(402), "account"),
        (HttpError(429, "You exceeded your current quota", "insufficient_quota"), "account"),
        (
            HttpError(429, "Allocated quota exceeded, please increase your quota limit.", "insufficient_quota"),
            "passing",
        ),
        (HttpResponse('[{"error": {"code": 400, "message": "API key not valid."}}]', status=400), "account"),
        (HttpError(400, "Unsupported parameter"), "request"),
        (HttpError(400, "The call did not match the schema", "tool_use_failed"), "passing"),
        (HttpError(400, "Too long", "context_length_exceeded"), "overflow"),
        (HttpError(400, "This model's maximum context length is 8192 tokens"), "overflow"),
        ({"choices": None, "error": {"code": 429}}, "passing"),
        ({"choices": None, "error": {"code": "401"}}, "account"),
        ({"choices": [{"error": {"code": 400, "message": "No"}, "message": {"content": "Hal"}}]}, "request"),
        (stream(delta(content="Hal"), {"error": {"code": 402, "message": "No credit"}}), "account"),
        (stream(delta(content="Hal"), end=""), "passing"),
        (HttpResponse("<html>Bad gateway</html>", "text/html"), "passing"),
        ({"choices": []}, "passing"),
        (stream({"choices": [{"delta": {"content": "Hal"}, "finish_reason": ""}]}, end=""), "passing"),
        ({"choices": [{"message": {"content": "Hal"}, "finish_reason": "insufficient_system_resource"}]}, "passing"),
    ],
)
async def test_each_error_is_classed_once(ask, turn, cause):
    assert (await ask(turn)).cause == cause


async def test_retry_after_may_be_a_date(ask):
    error = await ask(HttpError(429, headers={"Retry-After": formatdate(time() + 3600, usegmt=True)}))

    assert 3000 < error.retry_after <= 3600


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)], ids=["numbered", "all zero", "not numbered"])
async def test_streamed_calls_are_told_apart_however_they_are_numbered(ask, indexes):
    pieces = [
        piece
        for index, name in zip(indexes, "ab", strict=True)
        for piece in (
            {
                "index": index,
                "id": name,
                "function": {"name": name, "arguments": '{"x":'},
                "extra_content": {"s": name},
            },
            {"index": index, "function": {"arguments": "1}"}},
        )
    ]

    reply = await ask(stream(*(delta(tool_calls=[piece]) for piece in pieces)))

    assert [(made.name, made.arguments, made.opaque) for made in reply.calls] == [
        (name, '{"x":1}', {"extra_content": {"s": name}}) for name in "ab"
    ]


async def test_streamed_reasoning_is_put_back_together_with_its_signature(ask):
    block = {"type": "reasoning.text", "index": 0}
    pieces = [block | {"text": "Hm"}, block | {"text": "m.", "signature": ""}, block | {"signature": "sig"}]

    reply = await ask(
        stream(
            *(delta(reasoning_details=[piece]) for piece in pieces), delta(content="\ud83d"), delta(content="\ude00")
        )
    )

    assert reply.parts[0].opaque == {"reasoning_details": [block | {"text": "Hmm.", "signature": "sig"}]}
    assert reply.text == "😀"


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"name": "gpt-4o"}, "max_completion_tokens"),
        ({"name": "gpt-5-mini", "base_url": "http://127.0.0.1:1"}, "max_completion_tokens"),
        ({"name": "qwen3", "base_url": "http://127.0.0.1:1"}, "max_tokens"),
        ({"name": "gpt-4o", "max_tokens_parameter": "max_tokens"}, "max_tokens"),
    ],
)
def test_exactly_one_output_limit_is_sent(settings, sent):
    assert [name for name in Endpoints({}).head(ModelSettings(**settings), "").parameters if "tokens" in name] == [sent]


async def test_streamed_calls_with_neither_ids_nor_numbers_of_their_own_are_not_merged(ask):
    piece = {"index": 0, "id": "", "function": {"name": "a", "arguments": '{"x":1}'}}

    reply = await ask(stream(delta(tool_calls=[piece]), delta(tool_calls=[piece])))

    assert [made.arguments for made in reply.calls] == ['{"x":1}'] * 2


@pytest.mark.parametrize(
    ("pieces", "arguments"),
    [
        (['{"x":', "1}", '{"x": 1}'], '{"x": 1}'),
        (['{"x":1}'] * 3, '{"x":1}'),
        (['{"x', '{"x":1', '{"x":12}'], '{"x":12}'),
        (['{"x":', '{"x":1}', "}"], '{"x":{"x":1}}'),
        (['{"x":1}', '{"x":2}'], '{"x":1}{"x":2}'),
    ],
    ids=["again at the end", "whole each time", "all so far", "nested", "two that differ"],
)
async def test_streamed_arguments_are_read_once_if_they_are_only_repeated(ask, pieces, arguments):
    opening = {"index": 0, "id": "c", "function": {"name": "a"}}
    calls = [opening, *({"index": 0, "function": {"arguments": piece}} for piece in pieces)]

    reply = await ask(stream(*(delta(tool_calls=[piece]) for piece in calls)))

    assert [made.arguments for made in reply.calls] == [arguments]


@pytest.mark.parametrize(
    ("name", "asked"), [("gpt-4.1", False), ("ft:gpt-4o:acme::1", False), ("gpt-5-mini", True), ("o4-mini", True)]
)
def test_only_a_model_that_reasons_is_asked_for_its_reasoning(name, asked):
    assert ("include" in Endpoints({}).head(ModelSettings(name=name, api="responses"), "").parameters) is asked
