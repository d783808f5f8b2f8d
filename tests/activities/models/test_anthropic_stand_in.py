"""The stand-in for Anthropic's API refuses what the real one does and counts as it does, driven by the official SDK."""

import base64
import copy
from io import BytesIO

import anthropic
import PIL.Image
import pypdf
import pytest

from harness.anthropic_api import AnthropicStandIn, ClaudeReply, RedactedThinking, Thinking
from stewardry.testing import HttpError, call

NEW, OLD = "claude-opus-5-5", "claude-haiku-4-5"
LOOKUP = {"name": "lookup", "input_schema": {"type": "object", "properties": {"order": {"type": "string"}}}}
REFUND = LOOKUP | {"name": "refund"}
MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
ENABLED = {"model": OLD, "thinking": {"type": "enabled", "budget_tokens": 1024}}
UNBOUND = "The block is bound to a different conversation"
AWS = {"aws_access_key": "fake", "aws_secret_key": "fake", "aws_region": "us-east-1"}
GOOGLE = {"access_token": "fake", "project_id": "shop", "region": "global"}
CLIENTS = {
    "anthropic": (anthropic.AsyncAnthropic, "", {"api_key": "fake"}),
    "bedrock": (anthropic.AsyncAnthropicBedrockMantle, "/anthropic", AWS),
    "bedrock-runtime": (anthropic.AsyncAnthropicBedrock, "", AWS),
    "vertex": (anthropic.AsyncAnthropicVertex, "/v1", GOOGLE),
}


@pytest.fixture(scope="module")
async def http():
    async with anthropic.DefaultAsyncHttpxClient() as client:
        yield client


@pytest.fixture
async def api():
    async with AnthropicStandIn(lambda request: ["Looking.", call("lookup", order="A1")]) as api:
        yield api


@pytest.fixture
def send(api, http):
    async def send(messages, platform="anthropic", *, model=NEW, stream=False, headers=None, **fields):
        kind, path, credentials = CLIENTS[platform]
        client = kind(base_url=api.url + path, http_client=http, max_retries=0, **credentials)
        request = {"model": model, "max_tokens": 2000, "messages": messages, "extra_headers": headers}
        request["extra_body"] = {"tools": [LOOKUP, REFUND]} | fields
        if not stream:
            return await client.messages.create(**request)
        async with client.messages.stream(**request) as events:
            return await events.get_final_message()

    return send


def text(words, **more):
    return {"type": "text", "text": words} | more


def tokens(count, **more):
    return text("word" * count, **more)


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "lookup", "input": {}}


def result(call_id, content="found", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content} | more


def file(kind, media_type, data):
    return {
        "type": kind,
        "source": {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()},
    }


def image(width, height, media_type="image/png", padding=0):
    PIL.Image.new("1", (width, height)).save(saved := BytesIO(), "PNG")
    return file("image", media_type, saved.getvalue() + bytes(padding))


def pdf(pages, password=None):
    writer = pypdf.PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    if password:
        writer.encrypt(password)
    writer.write(saved := BytesIO())
    return file("document", "application/pdf", saved.getvalue())


def beta(name):
    return {"headers": {"anthropic-beta": name}}


def with_schema(**schema):
    return {"tools": [{"name": "lookup", "input_schema": {"type": "object"} | schema}]}


def without_thinking(messages, *steps):
    messages = copy.deepcopy(messages)
    for step in steps:
        del messages[2 * step + 1]["content"][0]
    return messages


async def converse(send, steps, messages=None, **options):
    """Adds steps to a tool loop: each reply as it came, and a result for its last call."""
    messages = list(messages or [user(text("Refund A1."))])
    for _ in range(steps):
        content = (await send(messages, **options)).to_dict()["content"]
        messages += [assistant(*content), user(result(content[-1]["id"]))]
    return messages


async def refused(reason, sending):
    with pytest.raises(anthropic.BadRequestError) as error:
        await sending
    assert reason in error.value.body.get("error", error.value.body)["message"]


def counted(message):
    return message.usage.cache_read_input_tokens, message.usage.cache_creation_input_tokens, message.usage.input_tokens


HELLO = user(text("Hello."))
REMINDER = {"role": "system", "content": "Be brief."}
REMOVAL = {
    "role": "system",
    "content": [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "refund"}}],
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("platform", CLIENTS)
async def test_a_reply_is_read_whole_and_accepted_back_on_each_platform(api, send, platform, stream):
    blocks = [Thinking("First this."), RedactedThinking(), "Looking it up.", Thinking(""), call("lookup", order="Ä1")]
    api.play = lambda request: ClaudeReply(blocks)
    options = {"platform": platform, "stream": stream, "thinking": {"type": "adaptive", "display": "summarized"}}
    messages = await converse(send, 1, **options)
    reply = await send(messages, **options)
    first, redacted, said, empty, used = reply.content
    assert (first.thinking, redacted.type, empty.thinking) == ("First this.", "redacted_thinking", "")
    assert (said.text, used.input, reply.stop_reason) == ("Looking it up.", {"order": "Ä1"}, "tool_use")
    assert reply.usage.to_dict() == api.requests[-1].usage
    assert [(request.platform, request.status) for request in api.requests] == [(platform, 200)] * 2


async def test_each_platform_needs_its_credentials(api, http):
    vertex = f"/v1/projects/shop/locations/global/publishers/anthropic/models/{NEW}:rawPredict"
    paths = ["/v1/messages", "/anthropic/v1/messages", f"/model/us.anthropic.{NEW}/invoke", vertex]
    assert [(await http.post(api.url + path, json={})).status_code for path in paths] == [401, 401, 403, 401]


async def test_a_played_error_has_anthropics_shape_and_is_no_refusal(api, send):
    api.play = lambda request: HttpError(429, "No more this month.", "enforced_spend_limit_reached")
    with pytest.raises(anthropic.RateLimitError) as error:
        await send([HELLO])
    assert error.value.body["error"]["details"] == {"error_code": "enforced_spend_limit_reached"}
    assert (api.refusals, api.requests[0].usage) == ([], None)


@pytest.mark.parametrize(
    ("platform", "kind"), [("anthropic", "overloaded_error"), ("bedrock-runtime", "serviceUnavailableException")]
)
async def test_a_stream_can_fail_after_its_status(api, send, platform, kind):
    api.play = lambda request: ClaudeReply(["Half a"], error=HttpError(529, "Overloaded"))
    with pytest.raises(anthropic.APIStatusError) as error:
        await send([HELLO], platform, stream=True)
    assert (api.requests[0].status, error.value.body["error"]["type"]) == (200, kind)


BROKEN = [
    ("anthropic-version: header is required", [HELLO], {"headers": {"anthropic-version": anthropic.omit}}),
    ("not a valid version", [HELLO], {"platform": "bedrock-runtime", "model": f"us.anthropic.{OLD}-20251001-v1:0"}),
    ("cache_control: Extra inputs", [HELLO], {"platform": "bedrock-runtime"} | MARK),
    ("seed: Extra inputs", [HELLO], {"seed": 1}),
    ("temperature: Extra inputs", [HELLO], {"temperature": 1, "model": OLD}),
    ("messages.0.content.0.text.name: Extra inputs", [user(text("Hello.", name="Ann"))], {}),
    ("Input tag 'tool'", [{"role": "tool", "content": "found"}], {}),
    ("first message", [assistant(text("Hello.")), HELLO], {}),
    ("prefill", [HELLO, assistant(text("Well"))], {}),
    ("must have non-empty content", [HELLO, assistant(), HELLO], {}),
    ("must be non-empty", [user(text(""))], {}),
    ("non-whitespace", [user(text("\n"))], {}),
    ("immediately after: b.", [HELLO, assistant(use("a"), use("b")), user(result("a"))], {}),
    ("immediately after: a.", [HELLO, assistant(use("a")), user(text("Here:"), result("a"))], {}),
    ("unexpected `tool_use_id`", [user(result("a"))], {}),
    ("single result", [HELLO, assistant(use("a")), user(result("a"), result("a"))], {}),
    ("ids must be unique", [HELLO, *[assistant(use("a")), user(result("a"))] * 2], {}),
    ("should match pattern", [HELLO, assistant(use("lookup:0")), user(result("lookup:0"))], {}),
    ("`is_error`", [HELLO, assistant(use("a")), user(result("a", "", is_error=True))], {}),
    ("not supported on this model", [HELLO, REMINDER], {"model": "claude-sonnet-5"}),
    ("must precede an assistant", [HELLO, REMINDER, HELLO], {}),
    ("clear_at: Extra inputs", [HELLO, REMINDER | {"clear_at": "next_user_message"}], {}),
    ("`tool_removal` needs", [HELLO, REMOVAL], {}),
    ("tools.0.name", [HELLO], {"tools": [LOOKUP | {"name": "shop.lookup"}]}),
    ("names must be unique", [HELLO], {"tools": [LOOKUP, LOOKUP]}),
    ("at the top level", [HELLO], with_schema(anyOf=[{"required": ["order"]}])),
    ("Property keys", [HELLO], with_schema(properties={"ids[]": {}})),
    ("draft 2020-12", [HELLO], with_schema(properties={"order": {"required": True}})),
    ('"any" are not supported', [HELLO], {"tool_choice": {"type": "any"}}),
    ('"thinking.type.enabled" is not supported', [HELLO], ENABLED | {"model": NEW}),
    ("adaptive thinking is not supported", [HELLO], {"model": OLD, "thinking": {"type": "adaptive"}}),
    ("block_binding: Extra inputs", [HELLO], {"thinking": {"type": "adaptive", "block_binding": {}}}),
    ("Found 5", [user(*[text("Hello.", **MARK)] * 5)], {}),
    ("Found 5", [user(*[text("Hello.", **MARK)] * 4, text("Hello."))], MARK),
    ("must not come after", [user(text("Hello.", **MARK), text("Hello.", **HOUR))], {}),
    ("within `tool_result.content`", [HELLO, assistant(use("a")), user(result("a", [text("found", **MARK)]))], {}),
    ("does not match the provided media type", [user(image(9, 9, "image/jpeg"))], {}),
    ("Could not process image", [user(file("image", "image/png", b"a teapot"))], {}),
    ("8000 pixels", [HELLO, assistant(use("a")), user(result("a", [image(8001, 1)]))], {}),
    ("many-image requests", [user(*[image(2001, 1)] * 21)], {}),
    ("100 PDF pages", [user(pdf(51), pdf(50))], {"model": OLD}),
    ("password protected", [user(pdf(1, "secret"))], {}),
    ("prompt is too long", [user(pdf(70))], {"model": OLD}),
]


@pytest.mark.parametrize(("reason", "messages", "options"), BROKEN, ids=[case[0] for case in BROKEN])
async def test_a_request_that_breaks_a_rule_is_refused(api, send, reason, messages, options):
    await refused(reason, send(messages, **options))
    assert [reason in refusal for refusal in api.refusals] == [True]


async def test_an_image_that_the_claude_api_takes_can_be_too_large_for_vertex(send):
    messages = [user(image(9, 9, padding=4 * 2**20))]
    await send(messages)
    await refused("exceeds 5 MB", send(messages, "vertex"))


@pytest.mark.parametrize("change", [{"system": "Be brief."}, {"tools": [LOOKUP]}, {"tools": [REFUND, LOOKUP]}])
async def test_thinking_is_bound_to_the_system_prompt_and_the_tools(send, change):
    await refused(UNBOUND, send(await converse(send, 1), **change))


@pytest.mark.parametrize("edit", ["an earlier result", "earlier text", "a reminder that is gone"])
async def test_thinking_is_bound_to_the_messages_before_it(send, edit):
    messages = await converse(send, 1, [*await converse(send, 1), user(text("Nine steps are left."))])
    match edit:
        case "an earlier result":
            messages[2]["content"][0]["content"] = "cleared"
        case "earlier text":
            messages[1]["content"][1]["text"] = "Looking"
        case "a reminder that is gone":
            del messages[3]
    await refused(f"messages.3.content.0: Invalid `signature` in `thinking` block. {UNBOUND}", send(messages))


async def test_spelling_breakpoints_and_parameters_are_no_change(api, send):
    messages = await converse(send, 2, [HELLO, HELLO], system="Be kind.")
    messages[:2] = [user(text("Hello.", **MARK), text("Hello."))]
    messages[2]["content"][0]["content"] = [text("found")]
    tools = [dict(reversed(LOOKUP.items())), REFUND | MARK, LOOKUP | {"name": "later", "defer_loading": True}]
    await send(messages, system=[text("Be kind.")], tools=tools, max_tokens=9, tool_choice={"type": "none"})
    assert api.refusals == []


@pytest.mark.parametrize("steps", [[0], [2], [0, 2], [0, 1, 2]])
async def test_the_oldest_and_the_newest_thinking_can_be_left_out(api, send, steps):
    await send(without_thinking(await converse(send, 3), *steps))
    assert api.refusals == []


async def test_thinking_cannot_be_left_out_of_the_middle(send):
    await refused("missing or out of order", send(without_thinking(await converse(send, 3), 1)))


async def test_thinking_cannot_be_put_back(send):
    messages = await converse(send, 1)
    later = await converse(send, 1, without_thinking(messages, 0))
    await refused("missing or out of order", send(messages + later[3:]))


async def test_thinking_from_before_an_edit_and_from_after_it_stays_valid(api, send):
    messages = without_thinking(await converse(send, 3), 1, 2)
    messages[2]["content"][0]["content"] = "cleared"
    await converse(send, 3, messages)
    assert api.refusals == []


async def test_drop_block_drops_only_the_thinking_from_before_a_change(send):
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    changed = {"system": "Be brief.", "thinking": thinking} | beta("thinking-binding-controls-2026-08-01")
    reply = await send(await converse(send, 2, await converse(send, 1), **changed), **changed)
    assert [dropped["path"] for dropped in reply.to_dict()["input_transformations"]] == ["messages.1.content.0"]


async def test_a_conversation_can_switch_models_and_back(api, send):
    messages = None
    for model in ["claude-fable-5-1", NEW, "claude-sonnet-5", "claude-fable-5-1", NEW]:
        messages = await converse(send, 1, messages, model=model)
    assert api.refusals == []


async def test_reminders_and_tool_changes_that_stay_in_place_are_accepted(api, send):
    betas = beta("mid-conversation-system-clear-at-2026-08-21,mid-conversation-tool-changes-2026-07-01")
    reminder = {"role": "system", "content": [tokens(500)], "clear_at": "next_user_message"}
    await converse(send, 2, [HELLO, REMOVAL, reminder], **betas)
    assert [request.usage["input_tokens"] > 500 for request in api.requests] == [True, False]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda content: content[0].update(thinking="Other."), "cannot be modified"),
        (lambda content: content.pop(1), "cannot be modified"),
        (lambda content: content[0].update(signature=content[0]["signature"][4:]), "Invalid `signature`"),
        (lambda content: content[0].update(MARK), "cache_control: Extra inputs"),
    ],
)
async def test_edited_thinking_is_refused(api, send, edit, reason):
    api.play = lambda request: ClaudeReply([Thinking(), RedactedThinking(), call("lookup")])
    messages = await converse(send, 1, **ENABLED)
    edit(messages[1]["content"])
    await refused(reason, send(messages, **ENABLED))


async def test_an_older_model_does_not_bind_thinking(api, send):
    await send(await converse(send, 2, **ENABLED), system="Be brief.", **ENABLED)
    assert api.refusals == []


async def test_with_thinking_enabled_a_tool_loop_must_begin_with_thinking(send):
    messages = without_thinking(await converse(send, 2, **ENABLED), 0)
    await refused("must start with a thinking block", send(messages, **ENABLED))


async def test_a_growing_prompt_reads_what_the_last_request_wrote(api, send):
    assert counted(await send([user(tokens(600, **MARK), tokens(10))], tools=[])) == (0, 600, 10)
    assert counted(await send([user(tokens(600), tokens(80, **MARK), tokens(10))], tools=[])) == (600, 80, 10)
    assert api.cache_read_share == 600 / 1300


async def test_a_breakpoint_on_what_changes_is_never_read(send):
    await send([user(tokens(600), text("one", **MARK))], tools=[])
    assert counted(await send([user(tokens(600), text("two", **MARK))], tools=[])) == (0, 601, 0)


@pytest.mark.parametrize(("added", "read"), [(19, 600), (20, 0)])
async def test_a_breakpoint_looks_back_twenty_positions(send, added, read):
    await send([user(tokens(600))], tools=[], **MARK)
    assert counted(await send([user(tokens(600), *[tokens(1)] * added)], tools=[], **MARK))[0] == read


@pytest.mark.parametrize(("platform", "read"), [("anthropic", 600), ("vertex", 0)])
async def test_parallel_calls_are_one_position_on_the_claude_api(send, platform, read):
    ids = [f"call{n}" for n in range(10)]
    messages = [user(tokens(600)), assistant(*map(use, ids)), user(*map(result, ids))]
    await send(messages[:1], platform, tools=[], **MARK)
    assert counted(await send(messages, platform, tools=[], **MARK))[0] == read


@pytest.mark.parametrize(("model", "least"), [(NEW, 512), (OLD, 4096)])
async def test_a_short_prefix_is_not_cached(send, model, least):
    assert counted(await send([user(tokens(least - 1, **MARK))], model=model, tools=[])) == (0, 0, least - 1)
    assert counted(await send([user(tokens(least, **MARK))], model=model, tools=[])) == (0, least, 0)


@pytest.mark.parametrize(
    ("change", "read"),
    [({}, 700), ({"tool_choice": {"type": "none"}}, 600), ({"tools": [LOOKUP]}, 0), ({"model": "claude-opus-5"}, 0)],
)
async def test_a_change_misses_the_cache_from_its_level_on(send, change, read):
    messages, options = [user(tokens(100, **MARK))], {"tools": [], "system": [tokens(600, **MARK)]}
    await send(messages, **options)
    assert counted(await send(messages, **options | change))[0] == read


async def test_entries_expire_by_their_own_lifetime(api, send):
    messages = [user(tokens(600, **HOUR), tokens(100, **MARK))]
    written = (await send(messages, tools=[])).usage.cache_creation
    assert (written.ephemeral_1h_input_tokens, written.ephemeral_5m_input_tokens) == (600, 100)
    api.cache.now += 301
    assert counted(await send(messages, tools=[])) == (600, 100, 0)


@pytest.mark.parametrize(
    ("size", "model", "count"),
    [((1000, 1000), OLD, 1296), ((1920, 1080), OLD, 1560), ((2000, 1500), OLD, 1564), ((3840, 2160), NEW, 4784)],
)
async def test_an_image_costs_what_anthropics_table_says(send, size, model, count):
    assert counted(await send([user(image(*size))], model=model, tools=[])) == (0, 0, count)
