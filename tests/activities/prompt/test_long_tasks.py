"""What long tasks cost. `-rP` prints the figures, of which time is never asserted."""

import json
import runpy
import statistics
from itertools import pairwise

import pytest

from harness.commands import ROOT
from stewardry.testing import call

AIRLINE = ROOT.parent / "shared/data/airline"
TOOLS = """
    @tool(risk="read")
    async def get_page(number: int):
        '''Read one page of the register.'''
        rows = [{"id": f"R-{number}-{row}", "amount": number * 7 + row, "note": "lorem " * 16} for row in range(15)]
        return {"page": number, "seal": f"S{number * 7919:08}", "rows": rows}
"""
STORED = """
    select {step} as step, pg_column_size(stored.*) as size from stewardry.{table} stored
"""
STEP_OF = {
    "steps": "number",
    "calls": "step",
    "events": "(body ->> 'step')::integer",
    "messages": "number / 2",
    "texts": """(
        select min(number) from stewardry.steps
        where stored.id in (body -> 'prompt' ->> 'lead', body -> 'prompt' ->> 'tail')
    )""",
}


def size(value):
    return len(json.dumps(value, ensure_ascii=False).encode())


def reading(pages, *then):
    """Reads page after page, and then plays the other turns."""
    return lambda request: (
        call("get_page", number=request.turn + 1) if request.turn < pages else then[request.turn - pages]
    )


async def test_a_hundred_steps_send_a_quarter_of_the_bytes_and_mostly_repeat_the_last_request(rig):
    task = await rig.run(reading(100, "Done."), python=TOOLS, context={"tokens": 8000}, limits={"steps": 200})
    await task.completes()

    bodies = [request.body for request in rig.model.requests]
    step = size(bodies[2]["messages"]) - size(bodies[1]["messages"])
    full = sum(size(bodies[0]) + number * step for number in range(len(bodies)))
    sent = sum(map(size, bodies))
    repeats = [
        after["messages"][: len(before["messages"]) - 1] == before["messages"][:-1]
        and after["tools"] == before["tools"]
        for before, after in pairwise(bodies)
    ]
    print(f"{step} bytes a step; sent {sent:,} of {full:,} ({sent / full:.1%}); {statistics.mean(repeats):.0%} repeat")
    assert (step > 2000, max(map(size, bodies)) <= 3 * 8000) == (True, True)
    assert sent <= full / 4
    assert statistics.mean(repeats) >= 0.7
    assert [await task.prompt(number) for number in range(1, 102)] == bodies


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.timeout(1200)
async def test_step_one_thousand_costs_what_step_fifty_does(rig):
    seal, largest = f"S{3 * 7919:08}", 0
    play = reading(998, [call("read_result", step=3), call("read_result", search=seal)], "Done.")

    def model(request):
        nonlocal largest
        largest, rig.model.requests[:] = max(largest, size(request.body)), [request]
        return play(request)

    rig.model.script = model
    await rig.spawn("worker", rig.agent(python=TOOLS, context={"tokens": 8000}, limits={"steps": 1000}))
    task = await rig.start()
    assert (await task.handle.result())["usage"]["steps"] == 1000

    page, search = rig.model.requests[-1].results[-2:]
    assert (seal in page["data"]["text"], [found["step"] for found in search["data"]]) == (True, [3])
    assert largest <= 3 * 8000
    runs, run = [], None
    while run != "":
        history = await rig.temporal.get_workflow_handle(task.id, run_id=run).fetch_history()
        runs.append(sum(event.ByteSize() for event in history.events))
        run = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    rows = [row for table, step in STEP_OF.items() for row in await rig.sql(STORED.format(table=table, step=step))]
    early, late = range(50, 150), range(899, 999)
    stored = [sum(row["size"] for row in rows if row["step"] in steps) / 100 for steps in (early, late)]
    at = {event.step: event.at for event in await task.events("planned")}
    took = [(at[steps.stop] - at[steps.start]).total_seconds() * 10 for steps in (early, late)]
    print(f"{len(runs)} runs, {sum(runs) / 1000:.0f} bytes of history a step; largest request {largest} bytes")
    print(f"ms {took[0]:.1f}, {took[1]:.1f} ({took[1] / took[0]:.2f}); bytes {stored} ({stored[1] / stored[0]:.2f})")
    assert (len(runs) > 1, sum(runs) / 1000 < 2500, stored[1] <= 1.2 * stored[0]) == (True, True, True)


@pytest.mark.skipif(not AIRLINE.exists(), reason=f"the recordings are not in {AIRLINE}")
async def test_recorded_conversations_keep_their_ids_and_amounts_in_digests():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/airline_context.py"))

    full, digested, tight = (await benchmark["measure"](AIRLINE, [(32_000, 2), (8000, 50)], stride=10)).values()

    assert tight["history"] < digested["history"] < full["history"]
    assert (digested["visible"] >= 0.99 * full["values"] > 0, tight["over"]) == (True, 0)


async def test_read_result_holds_no_connection_while_it_works_on_a_large_result(rig, monkeypatch):
    held = []

    async def off_loop(function, *arguments):
        held.extend(
            await rig.sql("select from pg_stat_activity where datname = current_database() and state ~ 'in trans'")
        )
        held.append("called")
        return function(*arguments)

    monkeypatch.setattr("stewardry_activities.builtin_tools.read_result.off_loop", off_loop)
    tools = '@tool(risk="read")\ndef dump(): return "x" * 2_000_000 + "needle"'
    task = await rig.run([call("dump"), call("read_result", step=1, search="needle"), "Done."], python=tools)
    await task.completes()

    assert (set(held), rig.model.requests[2].results[-1]["data"][0]["text"][-6:]) == ({"called"}, "needle")
