"""A message as a stream's events, in server-sent events or in Bedrock's binary frames."""

import base64
import json
import struct
from zlib import crc32

from harness.anthropic_api.errors import error_event

AWS_EXCEPTIONS = {
    "invalid_request_error": "validationException",
    "rate_limit_error": "throttlingException",
    "overloaded_error": "serviceUnavailableException",
    "timeout_error": "modelTimeoutException",
}


def events(message, arguments, error):
    usage, arguments = message["usage"], iter(arguments)
    ending = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    so_far = {name: value for name, value in usage.items() if name != "output_tokens_details"} | {"output_tokens": 1}
    yield {"type": "message_start", "message": message | dict.fromkeys(ending) | {"content": [], "usage": so_far}}
    for index, block in enumerate(message["content"]):
        empty, deltas = _split(block, arguments)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        if index == 0:
            yield {"type": "ping"}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if error:
        yield error_event(error)
        return
    totals = {name: value for name, value in usage.items() if "tokens" in name}
    yield {"type": "message_delta", "delta": ending, "usage": totals}
    yield {"type": "message_stop"}


def _split(block, arguments):
    """The fields of a block that start empty, and the deltas that fill them."""
    match block["type"]:
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        case "tool_use":
            pieces = ["", *_pieces(next(arguments))]
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(block["thinking"])]
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [*deltas, signature]
    return {}, []


def _pieces(text):
    size = max(7, len(text) // 20)
    return [text[start : start + size] for start in range(0, len(text), size)]


def server_sent_event(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def bedrock_frame(event):
    if event["type"] == "error":
        exception = AWS_EXCEPTIONS.get(event["error"]["type"], "internalServerException")
        headers = {":message-type": "exception", ":exception-type": exception}
        payload = {"message": event["error"]["message"]}
    else:
        headers = {":message-type": "event", ":event-type": "chunk"}
        payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    head = b"".join(_header(name, value) for name, value in (headers | {":content-type": "application/json"}).items())
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    return _with_checksum(_with_checksum(prelude) + head + body)


def _header(name, value):
    string_type = 7
    return bytes([len(name)]) + name.encode() + struct.pack(">BH", string_type, len(value)) + value.encode()


def _with_checksum(data):
    return data + struct.pack(">I", crc32(data))
