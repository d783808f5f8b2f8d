import json
import signal
import socket
from collections import Counter

import httpx2
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry.testing import HttpError, call


@pytest.fixture
async def collector():
    spans = []

    async def receive(request):
        for resource in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            spans.extend(span for scope in resource.scope_spans for span in scope.spans)
        return web.Response()

    application = web.Application()
    application.router.add_post("/v1/traces", receive)
    await (runner := web.AppRunner(application)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield spans, {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{runner.addresses[0][1]}"}
    await runner.cleanup()


@pytest.fixture
async def probe():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with httpx2.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        client.env = {"STEWARDRY_METRICS_PORT": str(port)}
        yield client


async def samples(probe):
    families = text_string_to_metric_families((await probe.get("/metrics")).text)
    return {
        (s.name.removeprefix("stewardry_"), *dict(sorted(s.labels.items())).values()): s.value
        for f in families
        for s in f.samples
    }


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


@pytest.mark.slow
async def test_with_every_step_replayed_each_metric_span_and_log_line_comes_once(rig, collector, probe):
    (spans, otlp), failures = collector, iter([HttpError(500)])
    rig.model.script = [lambda _: next(failures, LOOK), call("made_up_by_the_model"), REFUND, NOTE, "Secret words."]
    env = otlp | probe.env | {"STEWARDRY_CACHED_WORKFLOWS": "0", "STEWARDRY_LOG_FORMAT": "json"}
    worker, task = await rig.spawn("worker", rig.agent(), env=env), await rig.start("Secret words of the user")
    approval = await task.pending("approval")
    waiting = await samples(probe)
    await task.reject(approval.id)
    usage = (await task.completes())["usage"]
    found = await samples(probe)
    worker.send_signal(signal.SIGTERM)
    assert await worker.wait() == 0

    assert (waiting["tasks", "refunds", "waiting_approval"], waiting["items_waiting", "refunds", "approval"]) == (1, 1)
    assert waiting["oldest_item_seconds", "refunds", "approval"] > 0 == found["items_waiting", "refunds", "approval"]
    expected = {
        ("steps_total", "refunds"): 5,
        ("tasks_ended_total", "refunds", "completed"): 1,
        ("trips_total", "refunds"): 1,
        ("model_errors_total", "refunds", "passing", "played"): 1,
        ("model_seconds_count", "refunds", "played"): 6,
        ("tokens_total", "refunds", "input", "played"): usage["input_tokens"],
        ("cost_total", "refunds", "played"): pytest.approx(usage["cost"]),
        ("tool_seconds_count", "refunds", "get_order"): 1,
        ("tool_errors_total", "refunds", "misuse", "(other)"): 1,
        ("writes_total", "refunds", "landed", "add_note"): 1,
        ("queue_delay_seconds_count", "plan"): 6,
    }
    assert {name: found.get(name) for name in expected} == expected
    assert "made_up" not in str(found)

    key = (await task.get()).key
    ours = [span for span in spans if span.trace_id == key.bytes]
    names, (root,) = Counter(span.name for span in ours), [span for span in ours if not span.parent_span_id]
    assert [names[each] for each in ("plan", "chat played", "act", "execute_tool get_order", "task running")] == [
        6,
        6,
        3,
        1,
        2,
    ]
    assert (root.name, attributes(root)["gen_ai.conversation.id"]) == ("invoke_agent refunds", task.id)
    assert {span.parent_span_id for span in ours} <= {b"", *(span.span_id for span in ours)}
    assert sum(attributes(span).get("gen_ai.usage.input_tokens", 0) for span in ours) == usage["input_tokens"]

    lines = [json.loads(line) for line in worker.output().splitlines()]
    told = [line["message"].removeprefix(task.id) for line in lines if line.get("trace_id") == root.trace_id.hex()]
    assert (told.count(" is completed"), told.count(": the write add_note: landed")) == (1, 1)
    assert "Secret words" not in str(spans) + worker.output()


@pytest.mark.slow
async def test_a_sub_task_shares_the_trace_content_is_there_if_asked_for_and_a_draining_worker_is_not_ready(
    rig, collector, probe
):
    spans, otlp = collector
    turns = {"Note it": [NOTE, "Noted."], "Order 7 came broken": [call("clerk", goal="Note it"), "Done."]}
    rig.model.script = lambda request: turns[request.goal][request.turn]
    rig.agent(name="clerk")
    path = rig.agent(tools=[{"mcp": {"url": rig.shop.url}}, {"agent": "clerk.yaml"}])
    worker = await rig.spawn(
        "worker", path, env=otlp | probe.env | {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
    )
    await (task := await rig.start()).completes()
    assert (await probe.get("/readyz")).status_code == 200
    writing = rig.shop.hold("add_note")
    await rig.start("Note it")
    await rig.shop.got("add_note", 2)

    worker.send_signal(signal.SIGTERM)

    async def draining():
        return "draining" in (await probe.get("/readyz")).text

    await eventually(draining)
    assert [(await probe.get(path)).status_code for path in ("/readyz", "/healthz")] == [503, 200]
    writing.set()
    assert await worker.wait() == 0
    key = (await task.get()).key
    named = {span.name: span for span in spans if span.trace_id == key.bytes}
    assert named["invoke_agent clerk"].parent_span_id == named["invoke_agent refunds"].span_id
    assert json.loads(attributes(named["execute_tool add_note"])["gen_ai.tool.call.arguments"]) == NOTE.arguments
    assert "Order 7 came broken" in attributes(named["chat played"])["gen_ai.input.messages"]


async def test_the_metrics_say_what_tasks_wait_for(rig, probe):
    rig.model.script = [HttpError(503)]
    rig.settings = rig.settings.model_copy(update={"metrics_port": probe.base_url.port})
    await rig.worker(rig.agent())
    await (await rig.start()).pending("outage")

    assert (await samples(probe))["outage_tasks", "refunds", "the model played"] == 1
