"""How much of the prompt a ceiling saves on recorded conversations, and what the model could then no longer see.

    python benchmarks/airline_context.py FOLDER [TOKENS/HISTORY_PERCENT...]

FOLDER has the τ-bench airline recordings. Each recorded turn goes through the prompt code that workers run, with no
server and no model. A value of the next recorded call counts if it has a digit or is a code in capitals, and the full
transcript has it as a whole word: that leaves out what the model worked out for itself.
"""

import asyncio
import json
import re
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

from stewardry.config.agent import AgentSettings, Context
from stewardry.prompts import format_1
from stewardry.records.calls import Call, Result, Verdict
from stewardry.records.events import Observed, WriteClaimed
from stewardry.records.steps import Allowance, Step
from stewardry.records.tasks import Terms
from stewardry.records.values import as_text, leaves
from stewardry.records.versions import AgentVersion, Tool
from stewardry.records.working_state import WorkingState
from stewardry.store.steps import LatestStep
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.tokens import tokens_in
from stewardry_activities.prompt import transcript
from stewardry_activities.prompt.builder import PromptBuilder, Reader
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.runtime.agents import DeployedAgent
from stewardry_activities.runtime.secrets import Secrets
from stewardry_activities.runtime.task_context import TaskContext

UNBOUNDED = (1_000_000, 50)
CEILINGS = [(32_000, 2), (10_000, 50), (9000, 50), (8000, 50), (7500, 50)]
ALLOWED = Verdict(action="allow", rule="")


def scope_for(folder, ceiling):
    settings = AgentSettings(name="airline", instructions=(folder / "policy.md").read_text("utf-8"), model="gpt-4o")
    listed = json.loads((folder / "tools.json").read_text("utf-8"))
    tools = {t["function"]["name"]: Tool(**t["function"], risk="write" if t["writes"] else "read") for t in listed}
    version = AgentVersion(
        **dict(settings) | {"tools": tools, "context": Context(tokens=ceiling[0], split={"history": ceiling[1]})}
    )
    task = SimpleNamespace(key=uuid4(), phase=None, step=0, terms=Terms(), has_grant=lambda tool: False)
    runtime = SimpleNamespace(transport=SimpleNamespace(endpoints=Endpoints({})))
    return TaskContext(
        runtime,
        task,
        version,
        DeployedAgent(
            version=version, listed={}, places={}, down=[], policy=settings.policy, secrets=Secrets(settings, {})
        ),
    )


def result_of(text):
    try:
        return Result(status="ok", data=json.loads(text))
    except ValueError:
        return (
            Result(status="error", code="tool_error", message=text)
            if text.startswith("Error")
            else Result(status="ok", data=text)
        )


async def prompts_of(scope, messages):
    """Each request, with the recorded reply to it."""
    task = SimpleNamespace(first_message=messages[0]["content"], attachments=(), step=0)
    step, calls, unread, window, lead, state = None, [], {}, [], None, WorkingState()
    for message, following in zip(messages[1:], [*messages[2:], None], strict=True):
        if message["role"] == "user":
            unread = {"said": message["content"]}
        if message["role"] != "assistant":
            continue
        redactor = Redactor(scope)
        latest = LatestStep(
            parked=[],
            task=task,
            step=step,
            calls=calls,
            decisions={},
            unread=unread,
            transcript=window,
            lead=lead,
            state=state,
        )
        whole = transcript.window(latest, redactor)
        prompt = await PromptBuilder(scope, redactor, None, whole, lead, state).fit(
            Reader(scope.version.model, scope.version.context.tokens)
        )
        yield prompt, message
        lead = prompt.request.content.lead
        number = step.number + 1 if step else 1
        step, calls, unread = (
            Step(number=number, prompt=prompt.stored, text=None, ending=None, allowance=Allowance()),
            [],
            {},
        )
        body = {key: message[key] for key in ("role", "content", "tool_calls") if key == "content" or message.get(key)}
        reply = transcript.reply_message(format_1.parts(body), prompt.head.origin, None, whole.messages[-1].number + 1)
        window = [*prompt.window.messages, reply]
        for made in message.get("tool_calls") or []:
            place = {"step": number, "position": 0, "tool": made["function"]["name"]}
            arguments, result = json.loads(made["function"]["arguments"]), result_of(following["content"])
            calls = [Call(**place, id=made["id"], arguments=arguments, verdict=ALLOWED, result=result)]
            claim = WriteClaimed(**place, arguments=arguments, idempotency_key="", basis="first", approvers=[])
            if scope.version.tools[place["tool"]].writes:
                state = state.after([claim, Observed(**place, result=result)])


def history(prompt):
    return as_text(prompt.request.body["messages"][1:])


def continues(before, after):
    start = before.request.body["messages"][: -1 if before.request.content.tail else None]
    return after.request.body["messages"][: len(start)] == start and after.head == before.head


def values_of(reply):
    given = (leaves(json.loads(made["function"]["arguments"])) for made in reply.get("tool_calls") or [])
    texts = {as_text(value).removesuffix(".0") for each in given for value in each}
    return [text for text in texts if re.fullmatch(r"[\w.-]*\d[\w.-]*|[A-Z]{6}", text) and len(text) > 1]


def has(text, value):
    return re.search(rf"(?:(?<!\w)|(?<=\\n)){re.escape(value)}(?!\w)", text) is not None


async def measure(folder, ceilings, stride=1):
    totals = {ceiling: Counter() for ceiling in (UNBOUNDED, *ceilings)}
    scopes = {ceiling: scope_for(folder, ceiling) for ceiling in totals}
    for line in (folder / "episodes.jsonl").read_text("utf-8").splitlines()[::stride]:
        messages = json.loads(line)["messages"]
        full = [history(prompt) async for prompt, _ in prompts_of(scopes[UNBOUNDED], messages)]
        for ceiling, total in totals.items():
            turns = [turn async for turn in prompts_of(scopes[ceiling], messages)]
            total["cached"] += sum(continues(before, after) for (before, _), (after, _) in pairwise(turns))
            total["later"] += len(turns) - 1
            for (prompt, reply), whole in zip(turns, full, strict=True):
                ours, needed = history(prompt), [value for value in values_of(reply) if has(whole, value)]
                total.update(prompt=prompt.tokens, history=tokens_in(ours), over=prompt.tokens > ceiling[0], requests=1)
                total.update(values=len(needed), visible=sum(has(ours, value) for value in needed))
    return totals


def main():
    totals = asyncio.run(
        measure(Path(sys.argv[1]), [tuple(map(int, each.split("/"))) for each in sys.argv[2:]] or CEILINGS)
    )
    full = totals.pop(UNBOUNDED)
    print(
        f"{full['requests']:,} requests, {full['values']:,} values; in full, {full['prompt']:,} prompt tokens, ", end=""
    )
    print(f"{full['history']:,} of them history")
    print("tokens/history  prompt saved  history saved  values visible  same start  requests over")
    for ceiling, total in totals.items():
        prompt, past = (1 - total[part] / full[part] for part in ("prompt", "history"))
        visible, cached = total["visible"] / total["values"], total["cached"] / total["later"]
        print(
            f"{ceiling[0]:10}/{ceiling[1]:<3}{prompt:14.1%}{past:15.1%}{visible:16.1%}{cached:12.1%}{total['over']:15}"
        )


if __name__ == "__main__":
    main()
