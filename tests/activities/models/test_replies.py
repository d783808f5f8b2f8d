"""Replies that are no answer, and reasoning that is no part of one."""

import json
from types import SimpleNamespace

import pytest
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseOutputMessage, ResponseOutputRefusal, ResponseOutputText

from harness.commands import ROOT
from stewardry.config.models import Model
from stewardry.testing import HttpResponse, ScriptedModel
from stewardry_activities.models import leaked_calls
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.reasoning import without_reasoning
from stewardry_activities.models.transport import Transport
from stewardry_activities.plan.endings import ending_of

TOOLS = ["refund", "get_order"]
CALL = '{"name": "refund", "arguments": {"order_id": "A-7"}}'
BAR = "\uff5c"
LEAKED = [
    f"<tool_call>{CALL}</tool_call>",
    f"<tool_call>\n{CALL}\n</tool_call>\nIt is refunded.",
    f"I'll refund the 5\" screen. <tool_call>{CALL}</tool_call> Done.",
    f"<tool_call>{CALL[:-4]}",
    '<tool_call>{"name": "unheard_of", "arguments": {"order_id": "A-7"}}</tool_call>',
    "<tool_call>refund the order A-7</tool_call>",
    "Let me look.<tool_call>",
    f"{CALL}\n</tool_call>",
    "<tool_call>refund\n<arg_key>order_id</arg_key><arg_value>A-7</arg_value></tool_call>",
    "<function=refund>\n<parameter=order_id>A-7</parameter>\n</function>",
    '<function=refund{"order_id": "A-7"}</function>',
    '<minimax:tool_call>\n<invoke name="refund"><parameter name="order_id">A-7</parameter></invoke>',
    '<function_calls>\n<invoke name="refund">A-7</invoke>\n</function_calls>',
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    f"<|python_tag|>{CALL}",
    '<|tool_calls_section_begin|><|tool_call_begin|>functions.refund:0<|tool_call_argument_begin|>{"order_id": "A-7"}',
    f'<{BAR}tool▁calls▁begin{BAR}><{BAR}tool▁call▁begin{BAR}>refund<{BAR}tool▁sep{BAR}>{{"order_id": "A-7"}}',
    f'One moment.\n\n<{BAR}DSML{BAR}tool_calls>\n<{BAR}DSML{BAR}invoke name="refund">A-7',
    '<|tool_call>call:refund{order_id:<|"|>A-7<|"|>}<tool_call|>',
    f"[TOOL_CALLS][{CALL}]",
    '[TOOL_CALLS]refund[ARGS]{"order_id": "A-7"}',
    f"functools[{CALL}]",
    '<|channel|>commentary to=functions.refund <|constrain|>json<|message|>{"order_id": "A-7"}',
    'assistantcommentary to=functions.refund json{"order_id": "A-7"}',
    CALL,
    f"I will refund it: {CALL}",
    f"{CALL}\nIt is refunded.",
    '{"type": "function", "parameters": {"order_id": "A-7"}, "name": "refund"}',
    json.dumps({"tool_calls": [{"function": json.loads(CALL)}]}, indent=2),
    f"I will refund it.\n```json\n{CALL}\n```",
    f"```xml\n<tool_call>{CALL}</tool_call>\n```",
    'On it.\n```tool_code\nprint(default_api.refund(order_id="A-7"))\n```',
    '[refund(order_id="A-7"), get_order(order_id="A-7")]',
    'refund(order_id="A-7")',
    '好的。refund{"order_id": "A-7"}',
    "<refund>\n<order_id>A-7</order_id>\n</refund>",
    'Thought: pay it.\nAction: refund\nAction Input: {"order_id": "A-7"}',
]
ANSWERS = [
    "Qwen wraps each call in <tool_call> tags, and Mistral puts [TOOL_CALLS] before them.",
    "<tool_call> is the tag that Qwen uses.",
    "Calls go between <tool_call> and </tool_call>",
    "They look like <tool_call>...</tool_call> in the log.",
    'It writes <tool_call>{"name": "weather", "arguments": {}}</tool_call> and the server parses that.',
    f"The log has `<tool_call>{CALL}</tool_call>`",
    f'The ticket says "<tool_call>{CALL}</tool_call>", which I ignored.',
    f"The ticket says:\n> <tool_call>{CALL}</tool_call>",
    f"A call looks like this:\n```\n<tool_call>\n{CALL}\n</tool_call>\n```",
    f"Send this:\n```json\n{CALL}\n```\nThe server answers with a receipt.",
    f"The log shows {CALL} at 9:00.",
    json.dumps({"summary": f"It wrote <tool_call>{CALL}</tool_call>"}),
    '{"name": "Loki", "parameters": {"age": 3}}',
    '{"action": "refund", "amount": 80}',
    'I ran these:\n- refund(order_id="A-7")',
    'refund(order_id="A-7") went through, so you have your money.',
    "Your refund (80 euros) is on its way.\nrefund(s) take three days (at most)",
    'In Python:\n```python\nrefund(order_id="A-7")\n```',
]


@pytest.mark.parametrize("text", LEAKED)
def test_a_call_written_as_text_is_found(text):
    assert leaked_calls.find(text, TOOLS) is not None


@pytest.mark.parametrize("text", LEAKED)
def test_no_draft_shows_a_leaked_calls_arguments(text):
    assert not any("A-" in leaked_calls.before_any(text[:end], TOOLS) for end in range(len(text) + 1))


@pytest.mark.parametrize("text", ANSWERS)
def test_an_answer_may_quote_a_call(text):
    assert leaked_calls.find(text, TOOLS) is None


@pytest.mark.parametrize(
    "thought",
    [
        "Hm.</think>",
        "Hm.\n</think>\n\n",
        "Hm. </think> ",
        'It\'s a 5" screen, the user\'s "fault".</think>',
        "<think>I could write `</think>` here.</think>",
        "<think>Hm.</think>\n<think>Yes.</think>",
        "Hm.</think>Or no.</think>",
        "<thought>Hm.</thought>",
        "[THINK]Hm.[/THINK]",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>",
        "analysisHm.assistantfinal",
    ],
)
def test_only_what_follows_the_reasoning_is_read(thought):
    assert without_reasoning(f"{thought}It is paid.") == "It is paid."


@pytest.mark.parametrize(
    "text",
    [
        "R1 ends its reasoning with `</think>`.",
        "R1 writes </think> and then answers.",
        "It reasons inside <think>…</think> tags.",
        "Like so:\n```\n<think>\nHm.\n</think>\n```",
        '{"tag": "a</think>B"}',
    ],
)
@pytest.mark.parametrize("thought", ["", "Hm.\n</think>\n"])
def test_an_answer_may_quote_the_tag(thought, text):
    assert without_reasoning(thought + text) == text


EPISODES = ROOT.parent / "shared/data/airline/episodes.jsonl"


@pytest.mark.skipif(not EPISODES.exists(), reason=f"the recordings are not at {EPISODES}")
def test_no_recorded_answer_is_taken_for_a_call_or_for_reasoning():
    tools = [tool["function"]["name"] for tool in json.loads(EPISODES.with_name("tools.json").read_text())]
    messages = [message for line in EPISODES.read_text().splitlines() for message in json.loads(line)["messages"]]
    texts = [message["content"] for message in messages if message["role"] == "assistant" and message["content"]]

    assert not [text for text in texts if leaked_calls.find(text, tools) is not None or without_reasoning(text) != text]


@pytest.fixture
async def ask():
    async with ScriptedModel([]) as played:
        transport = Transport({"OPENAI_BASE_URL": played.url})

        async def asked(turn, api="chat", name="m", on_text=None):
            played.script = lambda request: turn
            tools = [{"name": tool, "parameters": {}} for tool in TOOLS]
            model = Model(name=name, api=api, stream=bool(on_text))
            request = transport.endpoints.head(model, "", tools).parameters | {"messages": []}
            return await transport.ask(model, request, on_text=on_text)

        yield asked
        await transport.close()


def ending(reply, output=None):
    version = SimpleNamespace(tools={}, output=output, conversation=False, policy=SimpleNamespace(grounded_answer=None))
    redactor = SimpleNamespace(outgoing=lambda said, to_model: said, handles_in=lambda said: [])
    return ending_of(reply, version, redactor, [], 0)


def events(*chunks):
    return HttpResponse("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "text/event-stream")


def completion(finish_reason, streamed=False, native=None, **message):
    said = ChatCompletionMessage(role="assistant", **message).model_dump()
    end = {"finish_reason": finish_reason, "native_finish_reason": native}
    if streamed:
        return events({"choices": [{"delta": said}]}, {"choices": [end]})
    return {"choices": [{"message": said} | end]}


def response(part, streamed=False, phase=None, **fields):
    if isinstance(part, str):
        part = ResponseOutputText(type="output_text", text=part, annotations=[])
    said = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[part])
    body = {"status": "completed", "output": [said.model_dump() | {"phase": phase}]} | fields
    return events({"type": f"response.{body['status']}", "response": body}) if streamed else body


REAL_CALL = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("finish_reason", "fields", "told"),
    [
        ("stop", {"content": CALL}, "written as text"),
        ("tool_calls", {"content": "Refunding."}, "none arrived"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", {"content": "Refunding."}, "none arrived"),
        ("stop", {"content": "Refunding.", "native": "MALFORMED_FUNCTION_CALL"}, "none arrived"),
        ("stop", {"content": "Refunding.", "function_call": REAL_CALL["function"]}, "none arrived"),
        ("stop", {"refusal": "No."}, "refusal (No.)"),
        ("stop", {"content": "Well,", "refusal": "No."}, "refusal"),
        ("refusal", {"content": "Well,"}, "refusal"),
        ("content_filter", {"tool_calls": [REAL_CALL]}, "content filter"),
        ("content_filter: PROHIBITED_CONTENT", {"content": "Well,"}, "content filter"),
        ("sensitive", {"content": "Well,"}, "content filter"),
        ("model_context_window_exceeded", {"content": "Well,"}, "cut off"),
    ],
)
async def test_a_completion_that_is_no_answer_is_corrected(ask, streamed, finish_reason, fields, told):
    reply = await ask(completion(finish_reason, streamed, **fields))

    assert (reply.calls, ending(reply).kind) == ([], "correction")
    assert told in ending(reply).content


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("part", "fields", "told"),
    [
        (CALL, {}, "written as text"),
        ("Refunding.", {"phase": "commentary"}, "none arrived"),
        (ResponseOutputRefusal(type="refusal", refusal="No."), {}, "refusal (No.)"),
        ("Well,", {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "content filter"),
        ("Well,", {"status": "incomplete", "incomplete_details": {"reason": "max_messages"}}, "cut off"),
        ("Well,", {"status": "incomplete"}, "cut off"),
    ],
)
async def test_a_response_that_is_no_answer_is_corrected(ask, streamed, part, fields, told):
    ended = ending(await ask(response(part, streamed, **fields), "responses"))

    assert (ended.kind, told in ended.content) == ("correction", True)


@pytest.mark.parametrize("status", ["failed", "cancelled", "in_progress"])
async def test_a_response_that_did_not_finish_is_a_failure(ask, status):
    with pytest.raises(ModelError, match=status):
        await ask(response("Well,", status=status), "responses")


async def test_a_filters_verdict_after_the_end_of_a_stream_counts(ask):
    chunks = [{"delta": {"content": "Well."}, "finish_reason": "stop"}, {"finish_reason": "content_filter"}]

    assert (await ask(events(*({"choices": [chunk]} for chunk in chunks)))).refused


async def test_a_leaked_call_beside_a_real_one_is_kept_from_the_user(ask):
    reply = await ask(completion("tool_calls", content=f"Paying.<tool_call>{CALL}</tool_call>", tool_calls=[REAL_CALL]))

    assert reply.answer == "Paying."


@pytest.mark.parametrize(
    ("output", "kind"), [({"type": "object"}, "correction"), ({"properties": {"arguments": {}}}, "answer")]
)
async def test_structured_output_may_look_like_a_call_only_if_its_schema_does(ask, output, kind):
    assert ending(await ask(CALL), output).kind == kind


@pytest.mark.parametrize(
    ("name", "earlier", "shown"),
    [
        ("gpt-4.1", [], "Hm."),
        ("QwQ-32B", [], ""),
        ("house-model", ["Hm.</think>Yes.", "Yes."], ""),
        ("qwen3-instruct", ["Yes."], "Hm."),
    ],
)
async def test_a_stream_is_held_back_if_its_model_reasons_with_no_opening_tag(ask, name, earlier, shown):
    for text in earlier:
        await ask(text, name=name)
    pieces = []

    await ask("Hm.", name=name, on_text=pieces.append)

    assert without_reasoning("".join(pieces)) == shown


@pytest.mark.parametrize(
    ("content", "remedy"), [(None, "reason less"), ("<think>Hm", "reason less"), ("It", "briefly")]
)
async def test_a_reply_that_is_cut_off_names_the_setting_and_what_used_it_up(ask, content, remedy):
    said = ending(await ask(completion("length", content=content))).content

    assert "model.max_output_tokens" in said
    assert remedy in said
