"""An MCP server with the tasks extension of 2026, written from its specification since the SDK has none.

`Jobs` is an ASGI application, and answers over stdio when this file is run.
"""

import json
import sys

EXTENSION = "io.modelcontextprotocol/tasks"
STAMPS = {"createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z", "ttlMs": None}
REGION = {"type": "object", "properties": {"region": {"type": "string", "enum": ["eu", "us"]}}, "required": ["region"]}
ASKING = {
    "status": "input_required",
    "inputRequests": {
        "where": {"method": "elicitation/create", "params": {"message": "Which region?", "requestedSchema": REGION}}
    },
}


def completed(text, **more):
    return {"status": "completed", "result": {"content": [{"type": "text", "text": text}], **more}}


class Jobs:
    """Every call becomes a task, and every task stands as `state` says. None: it is forgotten."""

    def __init__(self, state):
        self.state, self.received = state, []
        self.closed_region = None

    def got(self, method):
        return [params for name, params in self.received if name == method]

    def answer(self, request):
        method, params = request["method"], request.get("params", {})
        self.received.append((method, params))
        declared = params["_meta"]["io.modelcontextprotocol/clientCapabilities"].get("extensions", {})
        if EXTENSION not in declared:
            body = {"error": {"code": -32021, "message": "Missing required client capability"}}
        elif (
            method == "tasks/update" and {"region": self.closed_region} == params["inputResponses"]["where"]["content"]
        ):
            body = {"error": {"code": -32602, "message": "that region is closed"}}
        elif self.state is None and method.startswith("tasks/"):
            body = {"error": {"code": -32602, "message": "Task not found"}}
        else:
            body = {"result": {"resultType": "complete", **self._result(method, params)}}
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], **body})

    def _result(self, method, params):
        cached = {"ttlMs": 0, "cacheScope": "private"}
        task = {"taskId": f"job-{len(self.got('tools/call'))}", "pollIntervalMs": 200, **STAMPS}
        match method:
            case "server/discover":
                capabilities = {"tools": {}, "extensions": {EXTENSION: {}}}
                return {"supportedVersions": ["2026-07-28"], "capabilities": capabilities, **cached}
            case "tools/list":
                return {"tools": [{"name": "deploy", "inputSchema": {"type": "object"}}], **cached}
            case "tools/call":
                return {"resultType": "task", "status": "working", **task}
            case "tasks/get":
                return task | self.state
            case "tasks/update":
                self.state = completed(f"deployed to {params['inputResponses']['where']['content']['region']}")
        return {}

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request = json.loads((await receive())["body"])
        if request["method"].startswith("tasks/"):
            assert dict(scope["headers"])[b"mcp-name"].decode() == request["params"]["taskId"]
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
        await send({"type": "http.response.body", "body": self.answer(request).encode() if "id" in request else b""})


if __name__ == "__main__":
    jobs = Jobs(ASKING)
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(jobs.answer(message), flush=True)
