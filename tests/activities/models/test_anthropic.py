"""Tasks on Claude, against a stand-in that enforces Anthropic's documented rules."""

import json

import pytest

from harness.anthropic_api import AnthropicStandIn, ClaudeReply, RedactedThinking, Thinking
from harness.rig import LOOK, REFUND
from stewardry.config.models import Model
from stewardry.testing import HttpError, ToolCall, call
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.requests import ModelRequest
from stewardry_activities.models.transport import Transport

NEW, OLD = "claude-opus-5-5", "claude-haiku-4-5"
AWS = {"region": "us-east-1", "api_key_env": "CLOUD_KEY"}
PLATFORMS = {
    "anthropic": ("", {"api": "anthropic"}),
    "bedrock-runtime": ("", {"platform": "bedrock", **AWS}),
    "bedrock": ("/anthropic", {"platform": "bedrock-mantle", **AWS}),
    "vertex": ("/v1", {"platform": "vertex", "region": "global", "project": "shop", "api_key_env": "CLOUD_KEY"}),
}
LOOKUP = {"name": "lookup", "description": "Finds an order.", "parameters": {"type": "object", "properties": {}}}


@pytest.fixture
async def claude():
    async with AnthropicStandIn(lambda request: "Done.") as api:
        yield api
        assert api.refusals == []


@pytest.fixture
async def ask(claude):
    transport = Transport({"ANTHROPIC_BASE_URL": claude.url, "ANTHROPIC_API_KEY": "claudes-key", "CLOUD_KEY": "cloud"})

    async def asked(played, platform="anthropic", *, name=NEW, tools=(LOOKUP,), on_text=None, **settings):
        path, place = PLATFORMS[platform]
        claude.play = lambda request: played
        model = Model(name=name, **{"base_url": claude.url + path, **place, **settings})
        request = ModelRequest.single(transport.endpoints.head(model, "You settle tickets.", tools), "Order 7")
        try:
            return await transport.ask(model, request.body, on_text=on_text)
        except ModelError as error:
            return error

    yield asked
    await transport.close()


async def run(rig, claude, play, *, model=None, **agent):
    claude.play = play if callable(play) else lambda request: play[request.turn]
    path = rig.agent(model={"name": NEW, "api": "anthropic"} | (model or {}), **agent)
    await rig.worker(path, env={"ANTHROPIC_BASE_URL": claude.url, "ANTHROPIC_API_KEY": "claudes-key"})
    return await rig.start()


def blocks(request, *kinds):
    return [block for message in request.body["messages"] for block in message["content"] if block["type"] in kinds]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("platform", PLATFORMS)
async def test_a_reply_is_read_on_each_platform(ask, claude, platform, stream):
    pieces = []

    played = ClaudeReply([Thinking("Hm."), "I will look. 😀", call("lookup", order="7")])
    reply = await ask(played, platform, stream=stream, on_text=pieces.append)

    assert (reply.text, [(made.name, json.loads(made.arguments)) for made in reply.calls]) == (
        "I will look. 😀",
        [("lookup", {"order": "7"})],
    )
    assert ([part.type for part in reply.parts], claude.requests[0].platform) == (
        ["reasoning", "text", "call"],
        platform,
    )
    assert "".join(pieces) == reply.text * stream


async def test_bedrock_is_signed_with_the_credentials_of_the_environment(ask, claude, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "fake", "SECRET_ACCESS_KEY": "fake", "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)

    reply = await ask("Done.", "bedrock-runtime", name="us.anthropic.claude-haiku-4-5-20251001-v1:0", api_key_env=None)

    assert reply.text == "Done."
    assert claude.requests[0].headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=fake/")
    assert "claudes-key" not in str(claude.requests[0].headers)


async def test_a_cloud_without_credentials_is_a_matter_for_a_person(ask, monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))

    error = await ask("Done.", "vertex", api_key_env=None)

    assert (error.cause, str(error).partition(":")[0]) == ("account", "no credentials for vertex")


async def test_another_address_gets_nothing_of_anthropics(ask, claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: ambient-team")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "ambient-token")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "claudes-key")

    await ask("Done.", base_url=claude.url.replace("127.0.0.1", "localhost"))

    assert not {"ambient-team", "Bearer ambient-token", "claudes-key"} & set(claude.requests[0].headers.values())


@pytest.mark.parametrize(
    ("played", "cause"),
    [
        (HttpError(529, "Overloaded"), "passing"),
        (HttpError(429, "This request would exceed your rate limit"), "passing"),
        (HttpError(429, "You have reached your API usage limits: until next month"), "account"),
        (HttpError(400, "Your credit balance is too low to access the Anthropic API."), "account"),
        (HttpError(400, "prompt is too long: 200001 tokens > 200000 maximum"), "overflow"),
        (HttpError(413, "Request exceeds the maximum allowed number of bytes."), "overflow"),
        (HttpError(404, "model: claude-nine"), "request"),
        (ClaudeReply(["Hal"], error=HttpError(529, "Overloaded")), "passing"),
        (ClaudeReply(["Hal"], error=HttpError(429, "Too many tokens, please wait")), "passing"),
    ],
)
@pytest.mark.parametrize("platform", ["anthropic", "bedrock-runtime"])
async def test_each_error_is_classed_after_one_request(ask, claude, platform, played, cause):
    error = await ask(played, platform, stream=True)

    assert (error.cause, error.billed, len(claude.requests)) == (cause, isinstance(played, ClaudeReply), 1)


@pytest.mark.parametrize(("stop", "finish_reason", "calls"), [("max_tokens", "length", 1), ("refusal", "refusal", 0)])
async def test_a_reply_that_is_cut_off_or_refused_says_so(ask, stop, finish_reason, calls):
    reply = await ask(ClaudeReply([ToolCall("lookup", '{"order": "')], stop_reason=stop), stream=True)

    assert (reply.finish_reason, len(reply.calls)) == (finish_reason, calls)


async def test_a_schema_that_anthropic_would_refuse_is_given_in_words(ask, claude):
    properties = {"filter[status]": {"enum": ["paid"]}, "id": {"type": "string"}}
    either = [{"required": ["id"]}, {"required": ["filter[status]"]}]
    schema = {"type": "object", "properties": properties, "oneOf": either, "additionalProperties": False}

    await ask("Done.", tools=[LOOKUP | {"parameters": schema}])

    (sent,) = claude.requests[0].body["tools"]
    assert sent["input_schema"] == {"type": "object", "properties": {"id": {"type": "string"}}, "required": []}
    assert '"filter[status]": {"enum": ["paid"]}' in sent["description"]


async def test_thinking_goes_back_unchanged_across_an_approval_and_each_prompt_comes_back_exactly(rig, claude):
    first = ClaudeReply([Thinking("Look first."), RedactedThinking(), "\n", LOOK])
    task = await run(rig, claude, [first, REFUND, "Done."], model={"stream": True})

    await task.approve((await task.pending("approval")).id)
    await task.completes()

    thinking = [blocks(request, "thinking", "redacted_thinking") for request in claude.requests]
    assert (list(map(len, thinking)), thinking[2][:2]) == ([0, 2, 3], thinking[1])
    assert [await task.prompt(step) for step in (1, 2, 3)] == [request.body for request in claude.requests]


async def test_the_state_is_told_only_when_it_changes_and_no_thinking_is_lost_to_it(rig, claude):
    notes = [call("add_note", text=str(number)) for number in range(3)]
    script = [call("set_plan", steps=["Look."]), *notes, call("update_state", done=[1]), "Done."]

    await (await run(rig, claude, script, strategy="plan")).completes()

    told = [sum("from the runtime" in b["text"] for b in blocks(request, "text")) for request in claude.requests]
    assert told == [1, 2, 2, 2, 2, 3]
    assert [len(blocks(request, "thinking")) for request in claude.requests] == [0, 1, 2, 3, 4, 5]


async def test_thinking_that_is_refused_all_the_same_is_left_out_from_then_on(rig, claude):
    refusal = HttpError(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    script = [LOOK, call("get_order", order_id="8"), "Done."]

    task = await run(rig, claude, lambda r: refusal if len(claude.requests) == 2 else script[r.turn])
    await task.completes()

    assert [len(blocks(request, "thinking")) for request in claude.requests] == [0, 1, 0, 1]


async def test_a_thinking_budget_is_left_off_in_a_turn_that_another_model_began(rig, claude):
    rig.model.script = [ToolCall("get_order", {"order_id": "7"}, id="functions.get_order:0")]
    budget = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    other = {"name": "played", "api": "chat", "price": {"input": 1, "output": 2}}
    script = [HttpError(401), "Which order?", LOOK, "Done."]

    task = await run(
        rig, claude, script, model={"name": OLD, "parameters": budget, "fallback": other}, conversation=True
    )
    await task.pending("question")
    await task.message("Seven.")
    await task.until(lambda now: now.reply == "Done.")

    assert ["thinking" in request.body for request in claude.requests] == [True, False, True, True]


@pytest.mark.slow
async def test_a_hundred_steps_with_compaction_phases_and_a_fallback_are_accepted_and_mostly_cached(rig, claude):
    def step(turn):
        if turn in (30, 60):
            return call("set_phase", phase="note" if turn == 30 else "look")
        if 30 < turn < 60 and turn % 4 == 0:
            return call("add_note", text=f"Seen {turn}.")
        return "Done." if turn == 99 else [call("get_order", order_id=f"{turn}{each}") for each in "ab"[: 1 + turn % 2]]

    rig.shop.on["get_order"] = lambda r: {"id": f"A-{r.arguments['order_id']}", "story": "It came broken. " * 60}
    rig.model.script = lambda request: step(request.turn)
    phases = {
        "look": {"tools": ["get_order"], "next": ["note"]},
        "note": {"tools": ["get_order", "add_note"], "next": ["look"]},
    }
    other = {"name": "played", "api": "chat", "price": {"input": 1, "output": 2}}
    settings = {"policy": {"phases": phases}, "limits": {"steps": 100}, "context": {"tokens": 16_000}}

    task = await run(
        rig,
        claude,
        lambda request: HttpError(403) if request.turn in (45, 46, 47) else step(request.turn),
        model={"fallback": other},
        dispatch="local",
        **settings,
    )
    await task.completes()

    planned, compacted = await task.events("planned"), await task.events("compacted")
    assert ([event.model for event in planned].count("played"), len(planned)) == (3, 100)
    assert compacted[-1].archived > 0
    assert sum(bool(blocks(request, "thinking")) for request in claude.requests) > 80
    assert "signature" not in json.dumps([request.body for request in rig.model.requests])
    on_claude = [event for event in planned if event.model == NEW]
    share = sum(event.cached_tokens for event in on_claude) / sum(event.input_tokens for event in on_claude)
    assert share == pytest.approx(claude.cache_read_share)
    assert share >= 0.7
