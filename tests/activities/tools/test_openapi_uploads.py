"""Multipart forms, and files that the model writes as text."""

from email import message_from_bytes, policy

import pytest

from harness.apis import body, one_operation
from stewardry import InvalidInput

BINARY = {"type": "string", "format": "binary"}
REPORT = {"filename": '三月 "a".csv', "text": "退款,80\r\n--x\n"}
ALLOWED = {"uploads": ["act"]}


def form(folder, settings=None, encoding=None, **fields):
    content = body("multipart/form-data", {"type": "object", "properties": fields}, encoding=encoding or {})
    return one_operation(folder, settings=settings, requestBody=content)


def parts(request):
    """Each part's name, file name, media type and text, as Python's mail parser reads them."""
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get_content_type(),
            part.get_payload(decode=True).decode(),
        )
        for part in message_from_bytes(head + request.content, policy=policy.HTTP).iter_parts()
    ]


async def test_a_multipart_form_with_no_file_is_sent(tmp_path):
    fields = {"note": {"type": "string"}, "tags": {"type": "array"}, "meta": {"type": "object"}, "link": {}}
    api = form(tmp_path, encoding={"link": {"style": "deepObject"}}, **fields)

    request = await api.request({"note": "a+b %20", "tags": [1, True], "meta": {"k": 1}, "link": {"on": True}})

    assert parts(request) == [
        ("note", None, "text/plain", "a+b %20"),
        ("tags", None, "text/plain", "1"),
        ("tags", None, "text/plain", "true"),
        ("meta", None, "application/json", '{"k":1}'),
        ("link[on]", None, "text/plain", "true"),
    ]


@pytest.mark.parametrize(
    ("schema", "value"),
    [(BINARY, REPORT), ({"contentMediaType": "text/csv"}, REPORT), ({"type": "array", "items": BINARY}, [REPORT])],
)
async def test_a_file_is_sent_after_the_fields_and_alike_each_time(tmp_path, schema, value):
    api = form(tmp_path, ALLOWED, file=schema, purpose={"type": "string"})

    first, second = [await api.request({"file": value, "purpose": "batch"}) for _ in range(2)]

    file = ("file", "三月 %22a%22.csv", "text/csv", REPORT["text"])
    assert (parts(first), second.content) == ([("purpose", None, "text/plain", "batch"), file], first.content)


@pytest.mark.parametrize("name", ["", "..", "../a", "a\\b", "a\r\nX: 1", "a\n"])
async def test_a_files_name_is_only_a_name(tmp_path, name):
    with pytest.raises(InvalidInput, match=r"file\.filename"):
        await form(tmp_path, ALLOWED, file=BINARY).call({"file": REPORT | {"filename": name}})


async def test_a_raw_body_is_the_text_itself(tmp_path):
    api = one_operation(tmp_path, settings=ALLOWED, requestBody=body("application/octet-stream", BINARY))

    request = await api.request({"body": "退款"})

    assert (request.headers["content-type"], request.content.decode()) == ("application/octet-stream", "退款")


async def test_an_upload_is_left_out_unless_the_agent_file_names_it(tmp_path):
    assert "name it under uploads" in await form(tmp_path, file=BINARY).why_left_out()
    with pytest.raises(InvalidInput, match=r"acts under uploads, .* did you mean act\?"):
        form(tmp_path, {"uploads": ["acts"]}, file=BINARY)
