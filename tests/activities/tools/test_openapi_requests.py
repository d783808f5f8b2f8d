"""A request is sent as its document says, or its arguments are refused."""

import json
from urllib.parse import parse_qsl

import httpx2
import pytest
import stripe
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.apis import FORM, URL, body, one_operation
from stewardry import InvalidInput
from stewardry.records import coercion

ANY = {"description": "Any value."}
DEEP = {"style": "deepObject", "explode": True}
COLORS = ["blue", ["blue", "black", "brown"], {"R": 100, "G": 200, "B": 150}]
LONG = "1.234567890123456789"
NUMBER = {"type": "number"}
FILTER = {"name": "filter", "in": "query", "schema": {"type": "object", "properties": {"user": {"type": "string"}}}}


def with_color(folder, place, method="post", **more):
    path = "/things/{color}" if place == "path" else "/things"
    parameter = {"name": "color", "in": place} | ({} if "content" in more else {"schema": ANY}) | more
    return one_operation(folder, path, method, parameters=[parameter])


def form(folder, **encoding):
    return one_operation(folder, requestBody=body(FORM, {"properties": {"color": ANY}}, encoding={"color": encoding}))


async def test_an_object_in_the_query_is_spread_out_by_default(tmp_path):
    api = one_operation(tmp_path, "/sessions", "delete", parameters=[FILTER])

    assert (await api.request({"filter": {"user": "u7"}})).url == f"{URL}/sessions?user=u7"


# These are the specification's own examples, but for the two in which a plain value has no defined form.
IN_QUERIES = [
    ("form", False, ["color=blue", "color=blue,black,brown", "color=R,100,G,200,B,150"]),
    ("form", True, ["color=blue", "color=blue&color=black&color=brown", "R=100&G=200&B=150"]),
    ("spaceDelimited", False, ["color=blue", "color=blue%20black%20brown", "color=R%20100%20G%20200%20B%20150"]),
    ("pipeDelimited", False, ["color=blue", "color=blue%7Cblack%7Cbrown", "color=R%7C100%7CG%7C200%7CB%7C150"]),
]
IN_PATHS = [
    ("matrix", False, [";color=blue", ";color=blue,black,brown", ";color=R,100,G,200,B,150"]),
    ("matrix", True, [";color=blue", ";color=blue;color=black;color=brown", ";R=100;G=200;B=150"]),
    ("label", False, [".blue", ".blue,black,brown", ".R,100,G,200,B,150"]),
    ("label", True, [".blue", ".blue.black.brown", ".R=100.G=200.B=150"]),
    ("simple", False, ["blue", "blue,black,brown", "R,100,G,200,B,150"]),
    ("simple", True, ["blue", "blue,black,brown", "R=100,G=200,B=150"]),
]


@pytest.mark.parametrize(("style", "explode", "expected"), IN_QUERIES)
async def test_a_query_is_written_in_its_style(tmp_path, style, explode, expected):
    api = with_color(tmp_path, "query", style=style, explode=explode)

    assert [(await api.request({"color": color})).url.query.decode() for color in COLORS] == expected


@pytest.mark.parametrize(("style", "explode", "expected"), IN_QUERIES)
async def test_a_forms_field_is_written_in_its_style(tmp_path, style, explode, expected):
    api = form(tmp_path, style=style, explode=explode)

    sent = [(await api.request({"color": color})).content.decode() for color in COLORS]
    assert sent == [text.replace("%20", "+") for text in expected]


@pytest.mark.parametrize(("style", "explode", "expected"), IN_PATHS)
async def test_a_path_is_written_in_its_style(tmp_path, style, explode, expected):
    api = with_color(tmp_path, "path", style=style, explode=explode)

    sent = [str((await api.request({"color": color})).url) for color in COLORS]
    assert sent == [f"{URL}/things/{text}" for text in expected]


@pytest.mark.parametrize(("style", "explode", "expected"), IN_PATHS[-2:])
async def test_a_header_is_written_in_its_style(tmp_path, style, explode, expected):
    api = with_color(tmp_path, "header", style=style, explode=explode)

    assert [(await api.request({"color": color})).headers["color"] for color in COLORS] == expected


@pytest.mark.parametrize(
    ("encoding", "value", "expected"),
    [
        ({}, {"zip": "9+1"}, [("color", '{"zip":"9+1"}')]),
        ({}, ["a", {"b": 1}], [("color", "a"), ("color", '{"b":1}')]),
        ({"contentType": "application/json"}, "a", [("color", '"a"')]),
        ({"contentType": "application/json"}, [], [("color", "[]")]),
        ({"explode": False}, [], [("color", "")]),
        (DEEP, ["x", "y"], [("color[0]", "x"), ("color[1]", "y")]),
        (DEEP, [], [("color", "")]),
        (DEEP, {"a": [], "b": ""}, [("color[a]", ""), ("color[b]", "")]),
    ],
)
async def test_a_forms_field_follows_its_encoding(tmp_path, encoding, value, expected):
    request = await form(tmp_path, **encoding).request({"color": value})

    assert parse_qsl(request.content.decode(), keep_blank_values=True) == expected


@pytest.mark.parametrize(
    ("written", "value", "expected"),
    [
        ({}, False, "color=false"),
        ({}, "", "color="),
        ({}, 1e-7, "color=0.0000001"),
        ({}, 2**64 + 1, "color=18446744073709551617"),
        (DEEP, [], "color="),
        ({"allowReserved": True}, "a/b:c&d=+#%2F%", "color=a/b:c%26d%3D%2B%23%2F%25"),
        ({"content": {"application/json": {"schema": {"type": "array"}}}}, [1, "a"], "color=%5B1%2C%22a%22%5D"),
        ({"content": {"application/json": {"schema": {"type": "string"}}}}, "a", "color=%22a%22"),
    ],
)
async def test_a_value_in_a_query_arrives_as_it_is(tmp_path, written, value, expected):
    request = await with_color(tmp_path, "query", **written).request({"color": value})

    assert request.url.query.decode() == expected


@pytest.mark.parametrize(
    ("place", "written", "value", "complaint"),
    [
        ("query", {}, [], "nothing at all"),
        ("query", {}, {}, "nothing at all"),
        ("query", {}, None, "null cannot"),
        ("query", {}, ["a", None], "null cannot"),
        ("query", {}, {"a": {"b": 1}}, "no way to send"),
        ("query", {"explode": False}, ["1,2"], "separates"),
        ("query", {"explode": False}, [""], "may not be empty"),
        ("query", {"explode": False, "allowReserved": True}, ["1%2C2"], "separates"),
        ("query", {"style": "spaceDelimited"}, ["a b"], "separates"),
        ("query", DEEP, {}, "nothing at all"),
        ("query", DEEP, {"a": None}, "null cannot"),
        ("query", DEEP, {"a][b": 1}, "square bracket"),
        ("path", {}, ["1,2"], "separates"),
        ("path", {"explode": True}, {"a=b": 1}, "separates"),
        ("path", {"style": "label", "explode": True}, [1.5], "separates"),
        ("header", {}, " a", "space at either end"),
        ("header", {}, None, "null cannot"),
    ],
)
async def test_a_value_that_its_style_cannot_express_is_refused(tmp_path, place, written, value, complaint):
    with pytest.raises(InvalidInput, match=f"color: .*{complaint}"):
        await with_color(tmp_path, place, **written).request({"color": value})


@pytest.mark.parametrize(("encoding", "value"), [({}, None), ({}, []), (DEEP, None), (DEEP, {})])
async def test_a_field_that_a_form_would_drop_is_refused(tmp_path, encoding, value):
    with pytest.raises(InvalidInput, match=r"color: .* cannot be sent"):
        await form(tmp_path, **encoding).request({"color": value})


async def test_null_for_a_gets_optional_parameter_leaves_it_out(tmp_path):
    assert (await with_color(tmp_path, "query", "get").request({"color": None})).url == f"{URL}/things"


async def test_a_label_cannot_climb_out_of_its_path(tmp_path):
    with pytest.raises(InvalidInput, match="part of a path"):
        await with_color(tmp_path, "path", style="label").request({"color": "."})


async def test_a_misspelt_key_of_a_filter_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="usr"):
        await one_operation(tmp_path, parameters=[FILTER]).request({"filter": {"usr": "u7"}})


@pytest.mark.parametrize("key", ["owner_id", "Owner.id", "owner_id[]", "api_key", "_method", "id", "amount", "acl", ""])
async def test_a_key_of_an_open_object_cannot_pass_for_another_parameter(tmp_path, key):
    api = one_operation(
        tmp_path,
        "/things/{id}?acl",
        settings={"query": {"api_key": "k"}},
        parameters=[FILTER | {"schema": {"type": "object"}}, {"name": "owner_id", "in": "query"}],
        requestBody=body("application/json", {"properties": {"amount": ANY}}),
    )

    with pytest.raises(InvalidInput, match="another parameter"):
        await api.request({"id": "7", "filter": {key: "x"}})


async def test_a_query_that_is_part_of_the_path_is_kept(tmp_path):
    api = one_operation(tmp_path, "/things?dry_run=1#second", settings={"query": {"key": "a b"}}, parameters=[FILTER])

    assert (await api.request({"filter": {"user": "u7"}})).url == f"{URL}/things?dry_run=1&user=u7&key=a%20b"


async def test_an_operations_header_replaces_its_paths_in_any_case(tmp_path):
    api = one_operation(tmp_path, parameters=[{"name": "x-mode", "in": "header"}, {"name": "X-Mode", "in": "header"}])

    assert list((await api.listed())["act"].parameters["properties"]) == ["X-Mode"]


@pytest.mark.parametrize(
    ("offered", "sent"),
    [
        (["application/json-patch+json", "application/json", "application/*+json"], "application/json"),
        (["application/*+json"], "application/json"),
        (["*/*"], "application/json"),
        (["application/x-ndjson", "application/merge-patch+json"], "application/merge-patch+json"),
    ],
)
async def test_a_json_body_is_sent_under_a_real_media_type(tmp_path, offered, sent):
    content = {kind: {"schema": {"properties": {"n": ANY}}} for kind in offered}

    request = await one_operation(tmp_path, requestBody={"content": content}).request({"n": 1})

    assert (request.headers["content-type"], json.loads(request.content)) == (sent, {"n": 1})


async def test_a_form_whose_media_type_has_a_charset_is_sent(tmp_path):
    api = one_operation(tmp_path, requestBody=body(f"{FORM}; charset=UTF-8", {"properties": {"n": ANY}}))

    assert (await api.request({"n": 1})).content == b"n=1"


async def test_a_body_of_text_is_sent_as_it_is(tmp_path):
    api = one_operation(tmp_path, requestBody=body("text/plain", {"type": "string"}))

    assert (await api.request({"body": '退 "a"'})).content.decode() == '退 "a"'


async def test_a_get_is_not_redirected_without_its_body(tmp_path):
    api = one_operation(tmp_path, method="get", requestBody=body("application/json", {"properties": {"q": ANY}}))
    api.answers = [httpx2.Response(307, headers={"Location": "/api/moved"})]

    settlement = await api.call({"q": "mine"}, risk="read")

    assert (settlement.result.code, len(api.requests)) == ("http_307", 1)


@pytest.mark.parametrize("written", [LONG, f'"{LONG}"'])
@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ({"requestBody": body("application/json", {"properties": {"rate": NUMBER}})}, f'{{"rate":{LONG}}}'),
        ({"requestBody": body(FORM, {"properties": {"rate": NUMBER}})}, f"rate={LONG}"),
        ({"parameters": [{"name": "rate", "in": "query", "schema": NUMBER | {"nullable": True}}]}, f"rate={LONG}"),
    ],
)
async def test_a_number_in_a_request_keeps_its_digits(tmp_path, operation, expected, written):
    request = await one_operation(tmp_path, **operation).request(coercion.parse(f'{{"rate": {written}}}', 100))

    assert (request.content or request.url.query).decode() == expected


async def test_text_that_looks_like_a_long_number_stays_text(tmp_path):
    fields = {"rates": {"type": "array", "items": NUMBER}, "memo": {"type": "string"}, "any": ANY}
    api = one_operation(tmp_path, requestBody=body("application/json", {"properties": fields}))

    request = await api.request({"rates": [LONG], "memo": LONG, "any": LONG})

    assert request.content.decode() == f'{{"rates":[{LONG}],"memo":"{LONG}","any":"{LONG}"}}'


@pytest.mark.parametrize(("schema", "complaint"), [(NUMBER | {"maximum": 1}, "maximum"), (ANY, "more digits")])
async def test_a_long_number_is_refused_out_of_bounds_or_where_it_might_be_text(tmp_path, schema, complaint):
    api = one_operation(tmp_path, requestBody=body("application/json", {"properties": {"rate": schema}}))

    with pytest.raises(InvalidInput, match=complaint):
        await api.request(coercion.parse(f'{{"rate": {LONG}}}', 100))


async def test_a_number_in_a_response_keeps_its_digits(tmp_path):
    api = one_operation(tmp_path)
    api.answers = [httpx2.Response(200, text="[1.234567890123456789]", headers={"Content-Type": "application/json"})]

    assert (await api.call({})).result.data == ["1.234567890123456789"]


class StripeWire(stripe.HTTPClient):
    """Keeps what Stripe's own SDK would send."""

    name = "kept"

    def request(self, method, url, headers, post_data=None, **_):
        self.sent = post_data or url.partition("?")[2]
        return "{}", 200, {}


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
# The SDK drops null and what is empty, which are refused or sent here; the tests above have those.
STRIPE_VALUES = st.recursive(
    TEXT | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3)
        | st.dictionaries(TEXT.filter(lambda key: key and not {*key} & {*"[]"}), inner, min_size=1, max_size=3)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize("method", ["post", "get"])
async def test_deep_objects_are_written_as_stripes_sdk_writes_them(tmp_path, method):
    api = form(tmp_path, **DEEP) if method == "post" else with_color(tmp_path, "query", "get", **DEEP)
    wire, values = StripeWire(), []
    client = stripe.StripeClient("sk_test_none", http_client=wire)

    @settings(max_examples=150, derandomize=True, database=None, deadline=None)
    @given(STRIPE_VALUES)
    def draw(value):
        values.append(value)

    draw()
    for value in values:
        request = await api.request({"color": value})
        client.raw_request(method, "/v1/things", color=value)
        ours = (request.content or request.url.query).decode()
        assert parse_qsl(ours, keep_blank_values=True) == parse_qsl(wire.sent, keep_blank_values=True)
