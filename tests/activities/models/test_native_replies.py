"""Recorded replies of Anthropic's Messages API and of OpenAI's Responses API, read through their SDKs over HTTP."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from harness.commands import ROOT
from stewardry.config.models import Model
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.replies import TokenUsage
from stewardry_activities.models.transport import Transport

RECORDED = ROOT.parent / "shared/data/native_replies.jsonl"
STOPS = {"end_turn": "stop", "tool_use": "tool_calls", "completed": "stop", "complete": "stop"}


def as_labelled(reply, api):
    def kind(part):
        own = {"text": "text", "call": "tool_use"} if api == "anthropic" else {}
        return own.get(part.type) or part.opaque["type"]

    tokens = reply.tokens or TokenUsage(input=0, output=0)
    return {
        "tool_calls": [{"name": made.name, "arguments": json.loads(made.arguments)} for made in reply.calls],
        "texts": [part.text for part in reply.parts if part.type == "text"],
        "stop": reply.finish_reason,
        "kinds": sorted(set(map(kind, reply.parts))),
        "input_tokens": tokens.input,
        "cache_read_tokens": tokens.cached,
        "cache_write_tokens": tokens.cache_write,
        "output_tokens": tokens.output,
    }


@pytest.mark.skipif(not RECORDED.exists(), reason=f"the recordings are not at {RECORDED}")
async def test_every_recorded_reply_is_read_as_expected():
    recordings = {each["id"]: each for each in map(json.loads, RECORDED.read_text().splitlines())}
    differences = {}

    async def answer(http):
        recorded = recordings[(await http.json())["model"]]
        return web.Response(text=recorded["body"], status=recorded["status"], content_type=recorded["content_type"])

    application = web.Application()
    application.router.add_post("/{path:.*}", answer)
    async with TestServer(application) as server:
        transport = Transport({})
        for id, recorded in recordings.items():
            model = Model(name=id, api=recorded["api"], base_url=str(server.make_url("")))
            try:
                read = as_labelled(await transport.ask(model, {"model": id}), recorded["api"])
            except ModelError as error:
                read = {"error": error.cause == "request"}
            expected = {
                key: STOPS.get(value, value) if key == "stop" else value for key, value in recorded["expect"].items()
            }
            if different := {key: (read.get(key), value) for key, value in expected.items() if read.get(key) != value}:
                differences[id] = different
        await transport.close()

    assert len(recordings) == 373
    # The label of a response has its status. These three end in commentary, which announces a call.
    assert list(differences.values()) == [{"stop": ("tool_calls", "stop")}] * 3
