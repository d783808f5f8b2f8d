"""OpenAPI documents as tools whose requests are kept, and never leave the process."""

import json
from unittest.mock import patch

import httpx2

from stewardry import ToolContext
from stewardry.config.tool_sources import OpenApiSettings
from stewardry.records.versions import Tool
from stewardry_activities.runtime import http
from stewardry_activities.tools.openapi.source import OpenApiSource
from stewardry_activities.tools.runner import ToolRunner

URL = "https://shop.example/api"
FORM = "application/x-www-form-urlencoded"


def write_document(folder, paths, **rest):
    document = {"openapi": "3.1.0", "servers": [{"url": URL}], "paths": paths} | rest
    (folder / "api.json").write_text(json.dumps(document))


class Recorded:
    """The tools of the `api.json` in a folder."""

    def __init__(self, folder, **settings):
        self.requests, self.answers = [], []
        client = httpx2.AsyncClient(transport=httpx2.MockTransport(self._answer))
        with patch.object(http, "tool_client", lambda: client):
            self.source = OpenApiSource(OpenApiSettings(**{"spec": "api.json"} | settings), folder, {})

    def _answer(self, request):
        self.requests.append(request)
        return self.answers.pop(0) if self.answers else httpx2.Response(200, json={})

    async def listed(self):
        return {each.name: each for each in await self.source.list_tools()}

    async def call(self, arguments, name="act", risk="write"):
        listed = (await self.listed())[name]
        tool = ToolRunner(Tool(risk=risk, **vars(listed)), self.source, listed)
        return await tool.send(tool.accept(arguments), ToolContext(idempotency_key="k", task_id="t", agent="a"))

    async def request(self, arguments, name="act"):
        assert (await self.call(arguments, name)).outcome == "landed"
        return self.requests[-1]

    async def why_left_out(self, name="act"):
        assert name not in await self.listed()
        return next(each.reason for each in self.source.left_out if each.name == name)


def one_operation(folder, path="/things", method="post", settings=None, **operation):
    """Its tool is named `act`."""
    write_document(folder, {path: {method: {"operationId": "act"} | operation}})
    return Recorded(folder, **settings or {})


def body(media_type, schema, **media):
    return {"content": {media_type: {"schema": schema} | media}}
