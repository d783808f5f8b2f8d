"""GitHub's own document, against a server that records what it is asked."""

import asyncio
import json
import random
import re
from base64 import b64encode

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from harness import node
from harness.apis import Recorded
from stewardry.testing import call

pytestmark = [pytest.mark.slow, node.needs(node.GITHUB, "openapi-backend")]

REPO = {"owner": "octo", "repo": "shop"}
SAMPLE, SEED = 200, 7
FORMS = [
    "a",
    "1",
    "1.2.3",
    "a" * 40,
    "a" * 64,
    f"sha256:{'a' * 64}",
    "refs/heads/a",
    "ssh-rsa a",
    "YQ==",
    "https://a.example",
]
"""Texts for the fields that have a pattern or a length."""


async def test_a_task_fetches_a_file_by_its_path_and_pages_through_its_history(rig):
    seen, content = [], b64encode(b"# Shop").decode()

    async def github(request):
        seen.append((request.raw_path, request.headers["Authorization"]))
        if "/contents/" in request.path:
            return web.json_response({"type": "file", "encoding": "base64", "content": content})
        page = int(request.query.get("page", 1))
        # GitHub's links name the repository by its number.
        link = request.url.with_path("/repositories/42/commits").with_query({**request.query, "page": page + 1})
        headers = {"Link": f'<{link}>; rel="next"'} if page < 3 else {}
        return web.json_response([{"sha": f"sha{page}", "url": "unwanted"}], headers=headers)

    def model(request):
        history = REPO | {"path": "docs/README.md", "per_page": 1}
        if request.turn == 0:
            return call("repos/get-content", **REPO, path="docs/README.md", ref="heads/main")
        if request.turn == 1:
            return call(next(name for name in request.tools if "list-commits" in name), **history)
        told = re.search("{.*}", request.results[-1].get("suggestion", ""))
        return call("repos/list-commits", **history | json.loads(told[0])) if told else "Three commits."

    async with RawTestServer(github) as server:
        source = {
            "spec": str(node.GITHUB),
            "url": str(server.make_url("")),
            "headers": {"Authorization": "Bearer ghp_made_up"},
            "operations": ["repos/get-content", "repos/list-commits"],
        }
        paged = {"pick": ["sha"], "facts": {"newest": "result[0].sha"}, "requires": ["repos/get-content"]}
        policy = {
            "tools": {"repos/*": "read", "repos/list-commits": paged},
            "rules": [{"tool": "repos/list-commits", "when": "args.repo != 'shop'", "then": "deny"}],
        }
        await (await rig.run(model, tools=[{"openapi": source}], policy=policy)).completes()

    commits = "/repos/octo/shop/commits?path=docs%2FREADME.md&per_page=1"
    file = "/repos/octo/shop/contents/docs/README.md?ref=heads%2Fmain"
    assert seen == [(path, "Bearer ghp_made_up") for path in (file, commits, f"{commits}&page=2", f"{commits}&page=3")]
    fetched, *pages = (result["data"] for result in rig.model.requests[-1].results)
    assert (fetched["content"], pages) == (content, [[{"sha": f"sha{page}"}] for page in (1, 2, 3)])
    assert all(re.fullmatch(r"[\w-]+", name) for name in called_names(rig.model.requests[-1]))


def called_names(request):
    return [made["function"]["name"] for message in request.messages for made in message.get("tool_calls", [])]


class Examples:
    """Makes values from the document's own schemas, with nothing of Stewardry's reading of them."""

    def __init__(self, document, chance):
        self._document, self._chance = document, chance

    def followed(self, node):
        while "$ref" in node:
            _, _, kind, name = node["$ref"].split("/")
            node = self._document["components"][kind][name]
        return node

    def value(self, schema):
        schema, chance = self.followed(schema), self._chance
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            return self.value(self._merged(schema, chance.choice(choices), "oneOf", "anyOf"))
        if parts := schema.get("allOf"):
            return self.value(self._merged(schema | {"allOf": parts[1:]}, parts[0]))
        if "enum" in schema:
            return chance.choice([choice for choice in schema["enum"] if choice is not None])
        match schema.get("type", "object" if "properties" in schema else "string"):
            case "object":
                fields, required = schema.get("properties", {}), schema.get("required", [])
                wanted = [name for name in fields if name in required or chance.random() < 0.5]
                return {name: self.value(fields[name]) for name in wanted if not fields[name].get("readOnly")}
            case "array":
                return [self.value(schema.get("items", {})) for _ in range(min(2, schema.get("maxItems", 2)))]
            case "integer" | "number":
                return chance.randint(schema.get("minimum", 1), schema.get("maximum", 99))
            case "boolean":
                return chance.random() < 0.5
        if "pattern" in schema or "minLength" in schema:
            fitting = (text for text in FORMS if re.search(schema.get("pattern", ""), text))
            return next(
                text for text in fitting if schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", 99)
            )
        return chance.choice(["a b", "退款", "a&b=c", "5%", "a?b#c", "a+b"]) + str(chance.randrange(100))

    def _merged(self, schema, part, *without):
        schema, part = {key: value for key, value in schema.items() if key not in without}, self.followed(part)
        fields = schema.get("properties", {}) | part.get("properties", {})
        joined = {"properties": fields, "required": schema.get("required", []) + part.get("required", [])}
        return schema | part | (joined if fields else {})


async def validated(document, requests):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        "node", node.FOLDER / "validate-requests.js", stdin=pipe, stdout=pipe
    )
    printed, _ = await process.communicate(json.dumps({"document": document, "requests": requests}).encode())
    return json.loads(printed)


def for_validator(request):
    body = {"body": json.loads(request.content)} if request.content else {}
    path, _, query = request.url.raw_path.decode().partition("?")
    return {"method": request.method, "path": path, "query": query, "headers": dict(request.headers)} | body


@pytest.mark.release
async def test_an_independent_validator_accepts_requests_for_a_sample_of_operations(tmp_path):
    document, chance = json.loads(node.GITHUB.read_text()), random.Random(SEED)
    operations = {each["operationId"]: each for item in document["paths"].values() for each in item.values()}
    names = chance.sample(sorted(operations.keys() - {"repos/upload-release-asset", "markdown/render-raw"}), SAMPLE)
    api, examples = Recorded(tmp_path, spec=str(node.GITHUB), operations=names), Examples(document, chance)
    tools, requests, meant = await api.listed(), [], []
    for name in names:
        declared = map(examples.followed, operations[name].get("parameters", []))
        given = {p["name"]: examples.value(p["schema"]) for p in declared if p.get("required") or chance.random() < 0.5}
        content = operations[name].get("requestBody", {}).get("content")
        schema = examples.followed(content["application/json"]["schema"]) if content else {}
        body = examples.value(schema) if content else {}
        is_whole = "body" in tools[name].parameters["properties"] and "body" not in schema.get("properties", {})
        requests.append(for_validator(await api.request(given | ({"body": body} if is_whole else body), name)))
        meant.append((name, [], as_texts(given), body))
    for operation in operations.values():
        operation["responses"] = {}
    wrong = {"method": "GET", "path": "/repos/octo/shop/issues", "query": "state=ajar", "headers": {}}

    *verdicts, control = await validated(document, [*requests, wrong])

    assert control["errors"]
    arrived = [
        (verdict["operation"], verdict["errors"], as_texts(verdict["values"]), request.get("body", {}))
        for verdict, request in zip(verdicts, requests, strict=True)
    ]
    assert [pair for pair in zip(arrived, meant, strict=True) if pair[0] != pair[1]] == []


def as_texts(values):
    """Parameters as a query holds them: each is one text or several."""
    listed = {name: value if isinstance(value, list) else [value] for name, value in values.items()}
    return {name: [item if isinstance(item, str) else json.dumps(item) for item in listed[name]] for name in listed}
