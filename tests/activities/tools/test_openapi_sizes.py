import json

import pytest

from stewardry import InvalidInput
from stewardry.config.tool_sources import OpenApiSettings
from stewardry_activities.tools.openapi import operations
from stewardry_activities.tools.openapi.source import OpenApiSource


def reference(number):
    return {"$ref": f"#/components/schemas/S{number}"}


def source(folder, text, name="api.yaml"):
    (folder / name).write_text(text)
    return OpenApiSource(OpenApiSettings(spec=name, url="http://127.0.0.1:1"), folder, {})


def posting(folder, schemas, count):
    bodies = ({"content": {"application/json": {"schema": reference(n)}}} for n in range(count))
    paths = {f"/{n}": {"post": {"requestBody": body}} for n, body in enumerate(bodies)}
    named = {f"S{n}": schema for n, schema in enumerate(schemas)}
    return source(
        folder, json.dumps({"openapi": "3.1.0", "paths": paths, "components": {"schemas": named}}), "api.json"
    )


def ring(count):
    return [{"properties": {"size": {"type": "integer"}, "next": reference((n + 1) % count)}} for n in range(count)]


def test_nested_aliases_are_refused(tmp_path):
    levels = "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))

    with pytest.raises(InvalidInput, match="counting each alias as a copy"):
        source(tmp_path, f"openapi: 3.1.0\nx-0: &a0 [x]\n{levels}")


async def test_operations_may_share_an_anchor(tmp_path):
    text = "openapi: 3.1.0\npaths:\n  /a: &item {get: {parameters: [{name: q, in: query}]}}\n  /b: {<<: *item}"

    assert [list(tool.parameters["properties"]) for tool in await source(tmp_path, text).list_tools()] == [["q"], ["q"]]


async def test_schemas_that_all_refer_to_each_other_are_copied_only_so_far_and_that_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr(operations, "MAX_GATHERED", 1000)
    api = posting(tmp_path, ring(60), 60)

    tools = await api.list_tools()

    assert max(len(tool.parameters["$defs"]) for tool in tools) < 40
    assert "the nearest are checked" in api.unread[tools[0].name][0]
    with pytest.raises(InvalidInput, match=r"next\.next\.size"):
        api.final_arguments(tools[0], {"next": {"next": {"size": "big"}}})


async def test_one_operation_keeps_all_of_many_schemas(tmp_path):
    api = posting(tmp_path, ring(400), 1)

    assert (len((await api.list_tools())[0].parameters["$defs"]), api.unread) == (400, {})


async def test_schemas_that_each_name_the_next_twice_are_read_once(tmp_path):
    doubling = [{"anyOf": [reference(n + 1), reference(n + 1)]} for n in range(50)]

    (tool,) = await posting(tmp_path, [*doubling, {"type": "string"}], 1).list_tools()

    assert list(tool.parameters["properties"]) == ["body"]
