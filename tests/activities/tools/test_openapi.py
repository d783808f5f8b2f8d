import json
from dataclasses import dataclass

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from stewardry import InvalidInput, ToolContext
from stewardry.config.tool_sources import OpenApiSettings
from stewardry.records.versions import Tool
from stewardry.testing import call
from stewardry_activities.tools.openapi.source import OpenApiSource
from stewardry_activities.tools.runner import ToolRunner

SPEC = """
openapi: 3.0.3
info: {title: Billing, version: "1"}
paths:
  /orders/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getOrder
      summary: Look up an order.
      parameters:
        - {name: tags, in: query, schema: {type: array, items: {type: string}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: X-Note, in: header, schema: {type: string}}
        - {name: api_key, in: query, schema: {type: string}}
        - {name: Authorization, in: header, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
  /orders/{id}/refunds:
    post:
      operationId: refund
      parameters: [{$ref: "#/components/parameters/Id"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Refund"}}}}
  /batch:
    put:
      requestBody:
        content: {application/json: {schema: {type: array, items: {$ref: "http://127.0.0.1:1/x"}}}}
  /charges:
    post:
      operationId: charge
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {properties: {note: {type: string}, meta: {type: object}}}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Refund:
      type: object
      required: [amount, number]
      properties:
        number: {type: integer, readOnly: true}
        amount: {type: number, minimum: 0, exclusiveMinimum: true}
        memo: {type: string, nullable: true}
        frozen: {type: boolean, default: false}
        part: {$ref: "#/components/schemas/Refund"}
"""


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: str


class Api:
    """Keeps each request, and gives the queued answers, then {"ok": true}."""

    def __init__(self):
        self.seen, self.answers, self.tokens = [], [], 0
        self.lifetime = 3600
        self.server = RawTestServer(self._handle)

    async def _handle(self, request):
        seen = Seen(request.method, request.raw_path, request.headers, await request.text())
        if request.path == "/token":
            self.tokens, self.token_request = self.tokens + 1, seen
            return web.json_response({"access_token": f"token-{self.tokens}", "expires_in": self.lifetime})
        self.seen.append(seen)
        return self.answers.pop(0) if self.answers else web.json_response({"ok": True})

    @property
    def url(self):
        return str(self.server.make_url("/v1"))


@pytest.fixture
async def api(tmp_path):
    (tmp_path / "billing.yaml").write_bytes(b"\xef\xbb\xbf" + SPEC.replace("\n", "\r\n").encode())
    made, sources = Api(), []

    async def tools(spec="billing.yaml", **settings):
        written = OpenApiSettings(**{"spec": spec, "url": made.url, "query": {"api_key": "${KEY}"}} | settings)
        sources.append(
            source := OpenApiSource(written, tmp_path, {"KEY": "very-secret", "ACCOUNT": "100200", "ODD": "a+b/c=="})
        )
        listed = await source.list_tools()
        return {each.name: ToolRunner(Tool(risk=risk(each), **vars(each)), source, each) for each in listed}

    made.tools = tools
    async with made.server:
        yield made
        for source in sources:
            await source.close()


def risk(listed):
    return "read" if listed.name.startswith("get") else "write"


async def send(tool, **arguments):
    context = ToolContext(
        idempotency_key="key-1", task_id="任务\n1", agent="a", user={"id": "u1"}, approvers=("a@b.c", "d,e")
    )
    return await tool.send(tool.accept(arguments), context)


async def test_path_query_header_and_body_each_go_where_they_belong(api):
    tools = await api.tools(headers={"X-Key": "${KEY}"})

    await send(tools["getOrder"], id="a b?c#d", tags=["x&y=z", "退"], filter={"age": 3}, **{"X-Note": "hi"})
    await send(tools["refund"], id="7", amount="5", memo=None, part={"amount": 1})
    await send(tools["put_batch"], body=[1, {"any": "thing"}])
    await send(tools["charge"], note="a&b", meta={"k": 1})

    read, write, batch, form = api.seen
    assert read.target == "/v1/orders/a%20b%3Fc%23d?tags=x%26y%3Dz&tags=%E9%80%80&filter%5Bage%5D=3&api_key=very-secret"
    assert (read.headers["X-Note"], read.headers["X-Key"]) == ("hi", "very-secret")
    assert (write.method, json.loads(write.body)) == ("POST", {"amount": 5, "memo": None, "part": {"amount": 1}})
    assert [
        write.headers[name] for name in ("Idempotency-Key", "Stewardry-Task", "Stewardry-User", "Stewardry-Approvers")
    ] == ["key-1", "%E4%BB%BB%E5%8A%A1%0A1", "u1", "a@b.c,d%2Ce"]
    assert (json.loads(batch.body), form.body) == ([1, {"any": "thing"}], "note=a%26b&meta=%7B%22k%22%3A1%7D")


async def test_a_3_1_document_in_json_with_its_own_server(api, tmp_path):
    body = {"properties": {"n": {"type": ["integer", "null"], "exclusiveMinimum": 0}}}
    paths = {"/count": {"post": {"requestBody": {"content": {"application/json": {"schema": body}}}}}}
    server = {"url": api.url.replace("v1", "{version}"), "variables": {"version": {"default": "v2"}}}
    (tmp_path / "new.json").write_text(json.dumps({"openapi": "3.1.0", "servers": [server], "paths": paths}))
    (count,) = (await api.tools("new.json", url=None, query={})).values()

    await send(count, n=None)

    assert (api.seen[0].target, api.seen[0].body) == ("/v2/count", '{"n":null}')
    with pytest.raises(InvalidInput, match="n: "):
        count.accept({"n": 0})


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        *(
            ("getOrder", {"id": bad})
            for bad in ["..", ".", "", "../admin", "//other.example", "a\\b", "%2e%2e", "..;x"]
        ),
        ("getOrder", {"id": "7", "X-Note": "a\r\nX-Admin: 1"}),
        *(("getOrder", {"id": "7", name: "mine"}) for name in ["Authorization", "Host", "api_key", "X-Admin"]),
        ("refund", {"id": "7", "amount": 0}),
        ("refund", {"id": "7", "amount": 1, "number": 5}),
    ],
)
async def test_arguments_stay_data(api, tool, arguments):
    with pytest.raises(InvalidInput):
        (await api.tools())[tool].accept(arguments)


async def test_a_redirect_is_followed_only_within_the_origin_and_cookies_are_not_kept(api):
    elsewhere = Api()
    async with elsewhere.server:
        tools = await api.tools(headers={"X-Key": "${KEY}"})
        moved = web.Response(status=307, headers={"Location": "/v1/moved", "Set-Cookie": "user=1"})
        api.answers = [moved, web.Response(status=307, headers={"Location": elsewhere.url})]

        settlement = await send(tools["getOrder"], id="7")
        await send(tools["getOrder"], id="8")

    assert (settlement.outcome, settlement.result.code, elsewhere.seen) == ("refused", "http_307", [])
    assert ["Cookie" in seen.headers for seen in api.seen] == [False] * 3


async def test_only_credentials_are_taken_out_of_a_result_and_in_any_encoding(api):
    tools = await api.tools(headers={"X-Account": "${ACCOUNT}"}, query={"token": "${ODD}"})
    api.answers = [web.json_response({"account": "100200", "balance": 51002007, "next": "/p?token=a%2Bb%2Fc%3D%3D"})]

    settlement = await send(tools["getOrder"], id="7")

    assert settlement.result.data == {"account": "100200", "balance": 51002007, "next": "/p?token=${ODD}"}


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (201, "landed"),
        (303, "unknown"),
        (408, "unknown"),
        (499, "unknown"),
        (404, "refused"),
        (422, "refused"),
        (401, "unsent"),
        (429, "unsent"),
        (307, "unknown"),
        (500, "unknown"),
        (504, "unknown"),
    ],
)
async def test_only_a_4xx_proves_that_a_write_failed_and_no_secret_comes_back(api, status, outcome):
    api.answers = [
        web.Response(status=status, text="your key is very-secret", headers={"Retry-After": "7", "Location": "/v1/x"})
    ]

    settlement = await send((await api.tools())["refund"], id="7", amount=1)

    assert (settlement.outcome, len(api.seen), settlement.retry_after) == (
        outcome,
        1,
        None if outcome in ("landed", "refused") else 7,
    )
    assert ("your key is ${KEY}" in settlement.model_dump_json()) == (status not in (303, 307))


async def test_a_token_is_fetched_once_and_again_when_it_is_refused_or_expires(api):
    oauth = {
        "token_url": api.url.replace("v1", "token"),
        "client_id": "me",
        "client_secret": "${KEY}",
        "scopes": ["a", "b"],
    }
    look = (await api.tools(oauth=oauth))["getOrder"]

    await send(look, id="1")
    await send(look, id="2")
    api.answers, api.lifetime = [web.Response(status=401)], 0.000001
    await send(look, id="3")
    await send(look, id="4")

    assert [seen.headers["Authorization"] for seen in api.seen] == [f"Bearer token-{n}" for n in (1, 1, 1, 2, 3)]
    assert api.token_request.body == "grant_type=client_credentials&scope=a+b"
    assert api.token_request.headers["Authorization"] == "Basic bWU6dmVyeS1zZWNyZXQ="


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("swagger: '2.0'", "not an OpenAPI 3.0 or 3.1"),
        ("a: [", "cannot be read"),
        ("{openapi: 3.0.0, paths: {/a: {get: 5}}}", "GET /a"),
    ],
)
async def test_a_document_that_cannot_be_used_says_why(api, tmp_path, text, complaint):
    (tmp_path / "bad.yaml").write_text(text)

    with pytest.raises(InvalidInput, match=complaint):
        await api.tools("bad.yaml")


async def test_a_long_number_is_ruled_on_edited_and_sent_with_all_its_digits(rig, api):
    source = {"openapi": {"spec": "billing.yaml", "url": api.url}}
    policy = {"tools": {"refund": "write"}, "rules": [{"tool": "refund", "when": "args.amount > 1", "then": "ask"}]}
    asked = call("refund", id="7", amount="1.000000000000000001")
    task = await rig.run([asked, "Done."], tools=[source], policy=policy)

    await task.approve((await task.pending("approval")).id, arguments={"id": "7", "amount": "0.999999999999999999"})

    await task.completes()
    assert [seen.body for seen in api.seen] == ['{"amount":0.999999999999999999}']


async def test_a_task_resends_a_write_under_its_key_and_waits_for_a_202s_callback(rig, api):
    api.answers = [web.Response(status=503), web.json_response({"job": 1}, status=202)]
    source = {"openapi": {"spec": "billing.yaml", "url": api.url}}
    terms = {"risk": "high", "recovery": "key", "completes_within": "1h"}
    task = await rig.run(
        [call("refund", id="7", amount=5), "Done."], tools=[source], policy={"tools": {"refund": terms}}
    )

    await task.approve((await task.pending("approval")).id)
    await task.pending("callback")
    (key,) = {seen.headers["Idempotency-Key"] for seen in api.seen}
    await task.handle.signal("complete", {"id": key, "result": "paid"})

    await task.completes()
    assert (len(api.seen), rig.model.requests[1].results[0]["data"]) == (2, "paid")
