"""Messages that format 1 stored go on in a later prompt as they would have in its own."""

import hashlib
import json

import pytest

from stewardry.prompts import format_1
from stewardry.prompts.request import PromptContent, write
from stewardry.records.steps import Cuts, Prompt, PromptHead
from stewardry.store import messages

CALL = {"id": "c1", "type": "function", "function": {"name": "get_order", "arguments": '{"id":  7}'}}
TEXT = [{"type": "output_text", "text": "Looking.", "annotations": []}]
ITEMS = [
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"},
    {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": TEXT},
    {"type": "function_call", "id": "fc_1", "call_id": "repeated", "name": "get_order", "arguments": "{broken"},
]
REPLIES = {
    "chat": {"reasoning_content": "Hm.", "tool_calls": [CALL | {"extra_content": {"google": {"signed": "yes"}}}]},
    "responses": {"response_items": ITEMS, "tool_calls": [CALL]},
}


def rows(api):
    bodies = [
        {"role": "user", "content": "Order 7 came broken"},
        {"role": "assistant", "content": "Looking.", **REPLIES[api]},
        {"role": "tool", "tool_call_id": "c1", "content": "x" * 300},
        {"role": "assistant", "content": None, "tool_calls": [CALL | {"id": "c2"}]},
        {"role": "tool", "tool_call_id": "c2", "content": "y" * 300},
        {"role": "user", "content": "Any news?"},
    ]
    return [
        {
            "number": number,
            "body": body,
            "origin": api if body["role"] == "assistant" else None,
            "short": "x…" if number == 3 else None,
        }
        for number, body in enumerate(bodies, 1)
    ]


@pytest.mark.parametrize("shrunk", [{}, {"short_before": 4}, {"cuts": Cuts(older=10, newest=20)}])
@pytest.mark.parametrize("reader", REPLIES)
@pytest.mark.parametrize("writer", REPLIES)
def test_a_stored_transcript_is_written_as_format_1_wrote_it(writer, reader, shrunk):
    head = PromptHead(origin=reader, api=reader, instructions="Settle it.", parameters={"model": "m"})
    stored = [format_1.Row(**row) for row in rows(writer)]
    transcript = list(map(messages.from_row, rows(writer)))

    now = write(PromptContent(head=head, transcript=transcript, lead="Before.", tail="After.", **shrunk)).body

    assert now == format_1.request(head, Prompt(head="", ranges=[], **shrunk), stored, "Before.", "After.", None)


def test_a_prompt_of_format_1_is_the_request_that_the_release_made_of_it():
    head = PromptHead(origin="responses", api="responses", instructions="Settle it.", parameters={"model": "m"})
    prompt = Prompt(head="", ranges=[], short_before=4, cuts=Cuts(older=10, newest=20))

    request = format_1.request(head, prompt, [format_1.Row(**row) for row in rows("responses")], "Before.", None, None)

    assert hashlib.sha256(json.dumps(request).encode()).hexdigest()[:16] == "94d826e4c50b524a"


@pytest.mark.parametrize("api", REPLIES)
def test_a_message_comes_back_from_its_row(api):
    transcript = list(map(messages.from_row, rows(api)))

    assert [messages.from_row(messages.to_row(message)) for message in transcript] == transcript
