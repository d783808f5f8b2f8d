"""Models and tools that fail for a while. Tasks wait by themselves, and people are asked only if it lasts."""

import asyncio

import pytest

from harness.cockpit import SECRET
from harness.rig import LOOK, NOTE, REFUND
from stewardry import InvalidInput
from stewardry.testing import HttpError

OVERLOADED = HttpError(503, "overloaded")


def down_until(mended, script, error=OVERLOADED):
    return lambda request: script[request.turn] if mended.is_set() else error


async def all_finish(tasks):
    return [result["output"] for result in await asyncio.gather(*(task.handle.result() for task in tasks))]


@pytest.mark.slow
async def test_a_task_waits_for_its_model_on_a_timer_says_so_and_goes_on_by_itself(rig):
    mended = asyncio.Event()
    task = await rig.run(down_until(mended, [LOOK, "Done."]))

    outage, status = await task.pending("outage"), await task.get()
    assert (outage.subject, outage.error) == ("the model played", "HTTP 503: overloaded")
    assert (status.state, status.reason) == ("running", "Waiting for the model played: HTTP 503: overloaded")
    assert await rig.client.inbox() == []
    mended.set()

    assert (await task.completes())["output"] == "Done."
    assert [event.item.kind for event in await task.events("asked")] == ["outage"]
    assert await task.history("timer_started")


async def test_tasks_share_an_outage_and_after_the_limit_people_get_one_card_and_one_notification(rig):
    mended = asyncio.Event()
    rig.model.script, channel = down_until(mended, ["Done."]), {"webhook": {"url": rig.model.url, "secret_env": "HOOK"}}
    await rig.worker(rig.agent(limits={"outage": "1s"}, notify=channel), env={"HOOK": SECRET})
    tasks = await asyncio.gather(*(rig.start() for _ in range(8)))

    handovers = [await task.pending("handover") for task in tasks]

    assert {(each.cause, each.outage) for each in handovers} == {("model", "the model played")}
    assert len(rig.model.requests) < 2 * len(tasks)  # Alone, each would have made five.
    for entries in (await rig.client.inbox(), (await rig.client.browse.inbox()).items):
        assert [(entry.item.outage, entry.others) for entry in entries] == [("the model played", 7)]
    assert (await rig.sql("select count(*) from stewardry.notices"))[0][0] == 1
    with pytest.raises(InvalidInput, match="Some are for the model played"):
        await rig.client.resume_all(outage="played")
    mended.set()
    assert len(await rig.client.resume_all(outage="the model played")) == 8
    assert await all_finish(tasks) == ["Done."] * 8


async def test_one_tasks_failing_request_holds_up_no_other(rig):
    rig.model.script = lambda request: OVERLOADED if request.goal == "Cursed" else "Done."
    await rig.worker(rig.agent())
    await (await rig.start("Cursed")).pending("outage")

    await (task := await rig.start()).completes()

    assert await task.events("asked") == []


async def test_a_fallback_is_asked_at_once_while_other_tasks_find_the_model_down(rig):
    rig.model.script = lambda request: OVERLOADED if request.body["model"] == "first" else "Done."
    await rig.worker(rig.agent(model={"name": "first", "fallback": "second"}))
    tasks = await asyncio.gather(*(rig.start() for _ in range(3)))

    assert await all_finish(tasks) == ["Done."] * 3
    assert sum(request.body["model"] == "first" for request in rig.model.requests) < 2 * len(tasks)


async def test_failed_requests_spend_no_active_time_and_a_prompt_504_costs_nothing(rig):
    async def slowly(request):
        await asyncio.sleep(0.3 * (failing := len(rig.model.requests) <= 2))
        return HttpError(504) if failing else [LOOK, "Done."][request.turn]

    task = await rig.run(slowly, limits={"active_time": "550ms"})

    await task.completes()
    assert await task.events("charged", "asked") == []


@pytest.mark.parametrize("dispatch", ["queued", "local"])
@pytest.mark.slow
@pytest.mark.release
async def test_reads_and_writes_wait_for_a_closed_port(rig, dispatch):
    rig.model.script = lambda request: "Done." if request.turn else {"Look": LOOK, "Note": NOTE}[request.goal]
    await rig.worker(rig.agent(dispatch=dispatch))
    await rig.shop.stop()
    tasks = [await rig.start("Look"), await rig.start("Note")]

    assert [(await task.pending("outage")).subject for task in tasks] == ["the MCP server at tools[0]"] * 2
    await rig.shop.start()

    assert await all_finish(tasks) == ["Done."] * 2
    assert sorted(request.tool for request in rig.shop.received) == ["add_note", "get_order"]


FLAKY = """
from pathlib import Path
MENDED, LOG = Path(__file__).with_name("mended"), Path(__file__).with_name("keys")

@tool(risk="write", recovery="key")
def refund(order_id: str, amount: int, ctx: ToolContext):
    "Refund an order."
    print(ctx.idempotency_key, file=LOG.open("a", buffering=1))
    if not MENDED.exists():
        raise ConnectionResetError("the bank hung up")

@tool(risk="read")
def get_order(order_id: str):
    "Look an order up."
    return {}[order_id]
"""


@pytest.mark.slow
async def test_a_write_in_doubt_is_sent_again_under_its_key_until_its_service_is_back(rig):
    task = await rig.run([REFUND, "Done."], python=FLAKY)
    await task.pending("outage")
    (rig.folder / "mended").touch()

    await task.completes()

    keys = (rig.folder / "keys").read_text().split()
    assert (len(keys) > 4, len(set(keys))) == (True, 1)


async def test_a_write_that_is_still_in_doubt_at_the_limit_is_a_question_of_its_own(rig):
    task = await rig.run([REFUND, "Done."], python=FLAKY, limits={"outage": "1s"})

    assert "the bank hung up" in (await task.pending("unknown_outcome")).reason


async def test_a_bug_in_a_tool_is_no_outage(rig):
    task = await rig.run([LOOK, "Done."], python=FLAKY)

    handover = await task.pending("handover")
    assert (handover.reason, handover.outage) == ("The tool get_order failed 4 times: KeyError: '7'", None)


async def test_a_task_can_be_paused_and_cancelled_while_it_waits(rig):
    task = await rig.run([HttpError(429, headers={"Retry-After": "0"})])
    await task.pending("outage")

    await task.pause(by="ana")
    await task.reaches("paused")
    await task.cancel()

    assert (await task.reaches("cancelled")).pending == []


async def test_a_models_cap_holds_across_workers(rig):
    at_once, most = 0, 0

    async def slowly(request):
        nonlocal at_once, most
        most = max(most, at_once := at_once + 1)
        await asyncio.sleep(0.2)
        at_once -= 1
        return "Done."

    rig.model.script, path = slowly, rig.agent(model={"name": "played", "max_concurrency": 2})
    await rig.worker(path)
    await rig.worker(path)

    await all_finish(await asyncio.gather(*(rig.start() for _ in range(8))))
    assert most == 2


@pytest.mark.slow
@pytest.mark.release
async def test_a_task_that_people_have_been_asked_about_still_goes_on_by_itself(rig):
    mended = asyncio.Event()
    rig.model.script = down_until(mended, ["Done."])
    await rig.worker(rig.agent(limits={"outage": "1s"}, policy={"approval": {"signed": True}}))
    handover = await (task := await rig.start()).pending("handover")
    mended.set()

    await task.handle.result()

    assert (await task.decision(handover.id)).note == "The task no longer waits for the model played."
    assert await task.events("refused") == []


async def test_writes_that_cannot_be_resent_probe_a_failing_tool_ever_more_rarely(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent(python=FLAKY, risks={"refund": {"recovery": "ask"}}))
    await (await rig.start()).pending("unknown_outcome")
    await rig.sql("update stewardry.circuits set failing_since = now() - interval '100 s'")
    for _ in range(2):
        await (await rig.start()).pending("unknown_outcome")

    await (await rig.start()).pending("outage")

    assert 100 <= (await rig.sql("select gap from stewardry.circuits"))[0][0] <= 240


async def test_a_resend_under_a_key_waits_for_retry_after(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent(risks={"refund": {"risk": "write", "recovery": "key"}}))
    rig.shop.status, rig.shop.headers = 503, {"Retry-After": "30"}

    await (task := await rig.start()).pending("outage")

    assert [event.outcome for event in await task.events("write_settled")] == ["unknown"]


@pytest.mark.slow
async def test_a_write_that_falls_into_doubt_after_the_handover_is_a_question_of_its_own(rig, monkeypatch):
    monkeypatch.setattr("stewardry_policies.outages._MINUTE", 1.0)
    tools = """
        from pathlib import Path
        @tool(risk="write", recovery="key")
        def refund(order_id: str, amount: int, ctx: ToolContext):
            raise ConnectionResetError() if Path(__file__).with_name("worse").exists() else ToolError("", then="retry")
    """
    task = await rig.run([REFUND, "Done."], python=tools, limits={"outage": "1s"})
    await task.pending("handover")
    (rig.folder / "worse").touch()

    await task.pending("unknown_outcome")

    assert [item.kind for item in (await task.get()).pending] == ["unknown_outcome"]
