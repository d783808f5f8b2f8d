"""An operation is read whole, from whichever files hold it, or it is left out and `check` says why."""

import json

import pytest

from harness.apis import FORM, URL, Recorded, body, one_operation, write_document
from harness.commands import stewardry
from stewardry import InvalidInput
from stewardry.agent import Agent
from stewardry.errors import AgentFileError
from stewardry.records.argument_defaults import defaults_for
from stewardry.records.versions import Tool
from stewardry_activities.runtime.agents import load_deployed
from stewardry_activities.runtime.cautions import cautions

JSON = "application/json"
TAG = {"name": "tag", "in": "query", "required": True, "schema": {"type": "string"}}
UPLOAD = body("multipart/form-data", {"properties": {"picture": {"type": "string", "format": "binary"}}})
KEY = {"headers": {"X-Key": "k"}}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))


def agent_file(folder, terms, **source):
    tools = [{"openapi": {"spec": "api.json", "prefix": "shop_"} | source}]
    agent = {"name": "a", "instructions": "Act.", "model": "gpt-5-mini", "tools": tools, "policy": {"tools": terms}}
    write(folder, {"agent.yaml": agent})
    return folder / "agent.yaml"


@pytest.mark.parametrize(
    "item",
    [
        {"$ref": "ops/machines.yaml"},
        {"delete": {"$ref": "ops/machines.yaml#/delete"}},
        {"delete": {"operationId": "act", "parameters": [{"$ref": "my%20parts/tag.json"}]}},
        {"delete": {"operationId": "act", "parameters": {"$ref": "ops/machines.yaml#/delete/parameters"}}},
        {"$ref": "ops/bare.yaml", "parameters": [TAG]},
        {"delete": {"$ref": "ops/bare.yaml#/delete", "parameters": [TAG]}},
    ],
)
async def test_paths_operations_and_parameters_are_followed_into_other_files(tmp_path, item):
    delete = {"operationId": "act", "parameters": [{"$ref": "../my parts/tag.json"}]}
    bare = {"delete": {"operationId": "act"}}
    write(tmp_path, {"ops/machines.yaml": {"delete": delete}, "ops/bare.yaml": bare, "my parts/tag.json": TAG})
    write_document(tmp_path, {"/machines": item})

    assert (await Recorded(tmp_path).request({"tag": "old"})).url == f"{URL}/machines?tag=old"


async def test_a_schemas_references_are_relative_to_the_file_that_has_them(tmp_path):
    fields = {"count": {"$ref": "#/Id"}, "name": {"$ref": "b.yaml#/Id"}, "part": {"$ref": "#/Order"}}
    order = {"Body": body(JSON, {"$ref": "#/Order"}), "Order": {"properties": fields}, "Id": {"type": "integer"}}
    write(tmp_path, {"parts/a.yaml": order, "parts/b.yaml": {"Id": {"type": "string"}}})
    api = one_operation(tmp_path, requestBody={"$ref": "parts/a.yaml#/Body"})

    request = await api.request({"count": "1", "name": "1", "part": {"count": "2"}})

    assert json.loads(request.content) == {"count": 1, "name": "1", "part": {"count": 2}}


async def test_fields_beside_a_bodys_reference_are_arguments_too(tmp_path):
    write(tmp_path, {"order.yaml": {"properties": {"id": {}}}})
    api = one_operation(tmp_path, requestBody=body(JSON, {"$ref": "order.yaml", "properties": {"note": {}}}))

    assert json.loads((await api.request({"id": 1, "note": "a"})).content) == {"id": 1, "note": "a"}


@pytest.mark.parametrize("identifier", [{"$ref": "id.json"}, {"allOf": [{"$ref": "id.json"}]}])
async def test_a_field_that_is_read_only_behind_a_reference_is_not_asked_for(tmp_path, identifier):
    order = {"properties": {"id": identifier, "note": {}}, "required": ["id", "note"]}
    write(tmp_path, {"id.json": {"type": "integer", "readOnly": True}, "order.json": order})
    api = one_operation(tmp_path, requestBody=body(JSON, {"$ref": "order.json"}))

    schema = (await api.listed())["act"].parameters

    assert (list(schema["properties"]), schema["required"]) == (["note"], ["note"])


@pytest.mark.parametrize("text", ["2024-01-02T03:04:05.000Z", "2024-01-02", "="])
async def test_text_that_yaml_has_a_type_for_is_sent_as_it_is_written(tmp_path, text):
    (tmp_path / "tag.yaml").write_text(f"name: tag\nin: query\nschema:\n  enum:\n  - {text}\n")
    api = one_operation(tmp_path, parameters=[{"$ref": "tag.yaml"}])

    assert (await api.request({"tag": text})).url.params["tag"] == text


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        ({"requestBody": UPLOAD}, "multipart/form-data"),
        ({"requestBody": body("application/x-ndjson", {"type": "array"})}, "application/x-ndjson"),
        ({"requestBody": body("*/*", {"type": "string", "format": "binary"})}, "*/*"),
        ({"requestBody": body("*/*", {})}, "*/*"),
        ({"requestBody": body("application/*", {"type": "string"})}, "application/*"),
        ({"requestBody": body("text/plain", {"type": "string", "format": "binary", "nullable": True})}, "text/plain"),
        ({"requestBody": body(FORM, {"type": "array"})}, FORM),
        ({"requestBody": body(f"{JSON}; charset=utf-16", {})}, "utf-16"),
        ({"$ref": "missing.yaml"}, "missing.yaml cannot be read"),
        ({"parameters": [{"$ref": "http://127.0.0.1:1/tag.yaml"}]}, "never fetched"),
        ({"parameters": [{"$ref": "#/components/parameters/Tag"}]}, "points at nothing"),
        ({"parameters": [{"$ref": "#Tag"}]}, "points at nothing"),
        ({"parameters": [{"$ref": "#/paths/~1things/post/parameters/0"}]}, "circle"),
        ({"parameters": [TAG | {"in": "cookie"}]}, "needs Cookie"),
        ({"parameters": [TAG | {"in": "header", "name": "Content-MD5"}]}, "needs Content-MD5"),
        ({"parameters": [TAG], "settings": {"headers": {"Tag": "a"}}}, "set it under query"),
        ({"parameters": [TAG | {"in": "body"}]}, "is in body"),
        ({"parameters": [TAG | {"in": "path"}]}, "no place for"),
        ({"parameters": [TAG | {"style": "matrix"}]}, "style matrix"),
        ({"parameters": [{"name": "a", "in": "query"} | body("text/xml", {"type": "object"})]}, "text/xml"),
        ({"path": "things"}, "should start with /"),
        ({"path": "/things?tag={tag}"}, "before any ?"),
        ({"method": "trace"}, "its method is trace"),
        ({"servers": [{"url": "https://{region}.shop.example"}]}, "{region}"),
    ],
)
async def test_an_operation_that_cannot_be_sent_as_documented_is_left_out(tmp_path, operation, reason):
    api = one_operation(tmp_path, **operation)

    assert reason in await api.why_left_out("post_things" if "$ref" in operation else "act")


async def test_options_is_a_tool_only_if_the_document_gives_it_a_name(tmp_path):
    write_document(tmp_path, {"/a": {"options": {"operationId": "act"}}, "/b": {"options": {}}})
    api = Recorded(tmp_path)

    assert (await api.request({})).method == "OPTIONS"
    assert "options with an operationId" in await api.why_left_out("options_b")


async def test_a_recursive_reference_stands_for_the_schema_with_the_anchor(tmp_path):
    fields = {"n": {"type": "integer"}, "all": {"type": "array", "items": {"$recursiveRef": "#"}}}
    schema = {"properties": {"filter": {"$recursiveAnchor": True, "properties": fields}}}
    api = one_operation(tmp_path, requestBody=body(JSON, schema))

    assert (await api.request({"filter": {"all": [{"n": 1}]}})).content == b'{"filter":{"all":[{"n":1}]}}'
    with pytest.raises(InvalidInput, match=r"filter\.all\[0\]\.all\[0\]\.n: should be integer"):
        await api.call({"filter": {"all": [{"all": [{"n": "x"}]}]}})


@pytest.mark.parametrize(
    ("choices", "value"),
    [
        ([{"type": "integer"}, {"type": "number"}], 1),
        ([{"properties": {"a": {"type": "integer"}}}, {"properties": {"b": {"type": "integer"}}}], {"a": 1}),
    ],
)
async def test_a_value_may_fit_two_choices_of_a_one_of(tmp_path, choices, value):
    api = one_operation(tmp_path, requestBody=body(JSON, {"properties": {"v": {"oneOf": choices}}}))

    assert json.loads((await api.request({"v": value})).content) == {"v": value}


async def test_a_one_of_that_only_lists_required_fields_is_strict(tmp_path):
    schema = {"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}

    with pytest.raises(InvalidInput):
        await one_operation(tmp_path, requestBody=body(JSON, schema)).call({"body": {"a": 1, "b": 2}})


async def test_a_required_cookie_may_come_from_the_agent_file(tmp_path):
    api = one_operation(tmp_path, settings={"headers": {"cookie": "tag=a"}}, parameters=[TAG | {"in": "cookie"}])

    assert (await api.request({})).headers["Cookie"] == "tag=a"


@pytest.mark.parametrize("reference", ["../tag.json", "link.json"])
async def test_a_file_outside_the_documents_and_the_agents_folders_is_not_read(tmp_path, reference):
    write(tmp_path, {"tag.json": TAG, "agent/other.json": {}})
    (tmp_path / "agent/link.json").symlink_to(tmp_path / "tag.json")

    assert "outside" in await one_operation(tmp_path / "agent", parameters=[{"$ref": reference}]).why_left_out()


def test_a_document_with_no_operations_is_refused(tmp_path):
    write_document(tmp_path, {})

    with pytest.raises(InvalidInput, match="no operations"):
        Recorded(tmp_path)


@pytest.mark.parametrize(
    ("server", "settings", "expected"),
    [
        ("https://shop.example/uploads", KEY, "https://shop.example/uploads"),
        ("/uploads", KEY, "https://shop.example/uploads"),
        ("https://files.example/", {}, "https://files.example"),
        ("https://shop.example/uploads", {"url": "https://test.example/api"}, "https://test.example/uploads"),
        (f"{URL}/v2", {"url": "https://test.example/shop"}, "https://test.example/shop/v2"),
        (
            "https://files.example/",
            KEY | {"servers": {"https://files.example": "https://files.test.example/"}},
            "https://files.test.example",
        ),
    ],
)
async def test_an_operation_goes_to_its_own_server_as_the_agent_file_moves_it(tmp_path, server, settings, expected):
    api = one_operation(tmp_path, settings=settings, servers=[{"url": server}])

    assert (await api.request({})).url == f"{expected}/things"


@pytest.mark.parametrize(
    ("server", "settings"),
    [
        ("https://files.example", KEY),
        ("https://files.example", {"query": {"key": "k"}}),
        ("https://files.example", {"oauth": {"token_url": URL, "client_id": "a", "client_secret": "b"}}),
        ("https://shop.example.files.example/api", KEY),
        ("http://shop.example/api", KEY),
        ("//files.example", KEY),
        ("https://files.example", {"url": "https://test.example/api"}),
        ("https://shop.example/uploads", {"url": "https://shop.example/sandbox"}),
    ],
)
async def test_neither_credentials_nor_a_sandboxs_calls_go_to_a_server_that_only_the_document_names(
    tmp_path, server, settings
):
    api = one_operation(tmp_path, settings=settings, servers=[{"url": server}])

    assert f'add servers: {{"{server}": ADDRESS}}' in await api.why_left_out()


@pytest.mark.parametrize("servers", [[], [{"url": "/api"}]])
async def test_a_url_may_be_a_sandbox_if_the_document_names_no_host_for_it(tmp_path, servers):
    operation = {"operationId": "act", "servers": [{"url": "https://files.example"}]}
    write_document(tmp_path, {"/things": {"post": operation}}, servers=servers)

    assert "add servers" in await Recorded(tmp_path, url=URL).why_left_out()


async def test_a_paths_server_holds_unless_its_operation_has_one(tmp_path):
    own = {"operationId": "own", "servers": [{"url": "/b"}]}
    write_document(tmp_path, {"/things": {"servers": [{"url": "/a"}], "post": {"operationId": "act"}, "put": own}})
    api = Recorded(tmp_path)

    assert [(await api.request({}, name)).url.path for name in ("act", "own")] == ["/a/things", "/b/things"]


async def test_a_server_variable_may_have_any_name(tmp_path):
    server = {"url": "https://shop.example/{api-version}", "variables": {"api-version": {"default": "v2"}}}
    write_document(tmp_path, {"/things": {"post": {"operationId": "act"}}}, servers=[server])

    assert (await Recorded(tmp_path).request({})).url == "https://shop.example/v2/things"


@pytest.mark.parametrize("variables", [{}, {"version": {"default": 1.10}}])
def test_a_server_variable_that_cannot_be_filled_needs_a_url(tmp_path, variables):
    write_document(tmp_path, {"/things": {"post": {}}}, servers=[{"url": URL + "/{version}", "variables": variables}])

    with pytest.raises(InvalidInput, match="needs url"):
        Recorded(tmp_path)


async def test_check_names_what_is_left_out_and_what_could_not_be_read(tmp_path):
    paths = {
        "/avatar": {"post": {"operationId": "upload", "requestBody": UPLOAD}},
        "/machines": {"$ref": "missing.yaml"},
        "/notes": {"post": {"operationId": "note", "requestBody": body(JSON, {"$ref": "http://127.0.0.1:1/note"})}},
    }
    write_document(tmp_path, paths)

    ran = await stewardry("check", str(agent_file(tmp_path, {"shop_upload": "write", "shop_note": "write"})))

    said = " ".join(ran.ok().out.split())
    assert "shop_upload is left out, since its body (multipart/form-data) is not JSON" in said
    assert "/machines is left out, since" in said
    assert "shop_note may be any value, since http://127.0.0.1:1/note is a URL" in said


async def test_the_notes_on_hundreds_of_operations_take_a_few_lines(tmp_path):
    large = {"properties": {f"field_{n}": {"description": "Long. " * 100} for n in range(100)}}
    kinds = {
        "upload": lambda n: {"requestBody": UPLOAD},
        "far": lambda n: {"servers": [{"url": f"https://{n}.example"}]},
        "thin": lambda n: {},
        "same": lambda n: {"summary": f"Looks up the report with the number {n}."},
    }
    paths = {f"/{kind}/{n}": {"post": make(n)} for kind, make in kinds.items() for n in range(100)}
    write_document(tmp_path, paths | {"/large": {"post": {"requestBody": body(JSON, large)}}})

    notes = list(cautions(await load_deployed(Agent.load(agent_file(tmp_path, {"*": "read"}, **KEY)))))

    assert (len(notes) < 25, max(map(len, notes)) < 500) == (True, True)
    assert "shop_post_upload_11 and 88 more is left out, since its body" in notes[0]
    assert any("and 77 more is left out, since there are further faults" in note for note in notes)
    assert any("is shown shop_post_large (2" in note and "describe_tool" in note for note in notes)


async def test_a_guard_that_needs_an_operation_which_is_left_out_says_why_it_is_missing(tmp_path):
    paths = {"/pay": {"post": {"operationId": "pay"}, "get": {"operationId": "find", "requestBody": UPLOAD}}}
    write_document(tmp_path, paths)
    terms = {"shop_pay": {"risk": "write", "recovery": {"check": "shop_find"}}, "shop_find": "read"}

    with pytest.raises(AgentFileError, match="shop_find is left out, since its body"):
        await load_deployed(Agent.load(agent_file(tmp_path, terms)))


async def test_policy_and_approvers_see_the_default_of_a_nullable_field(tmp_path):
    private = {"type": "boolean", "nullable": True, "default": False}
    api = one_operation(tmp_path, requestBody=body(JSON, {"properties": {"private": private}}))

    assert defaults_for(Tool(risk="write", **vars((await api.listed())["act"])), {}) == {"private": False}
