"""The model. It plays each task's job, reports what it was told is done, and keeps its own count of usage."""

import asyncio
import json
import time

from benchmarks.chaos.agent_files import OUTPUT_TOKENS, PRICE, WORKER_HEADER
from benchmarks.chaos.evidence import Evidence, Money
from benchmarks.chaos.interventions import Interventions
from benchmarks.chaos.mishaps import HANG, LATENCY, Mishaps
from benchmarks.chaos.playbook import Call, done, next_calls
from benchmarks.chaos.saboteur import Saboteur
from benchmarks.chaos.workload import FRUGAL, Job
from stewardry.records.values import JsonObject
from stewardry.testing.model import HttpError, Request, ScriptedModel, Turn

STEP_COST = 0.0015
"""Roughly, for sizing the budget."""


class ModelServer(ScriptedModel):
    def __init__(self, evidence: Evidence, saboteur: Saboteur, interventions: Interventions) -> None:
        super().__init__(self._play)
        self._interventions = interventions
        self._evidence, self._saboteur, self._mishaps = evidence, saboteur, Mishaps(evidence)
        self._jobs = {job.id: job for job in evidence.jobs}

    async def _play(self, request: Request) -> Turn:
        job, worker = self._jobs[request.goal], request.headers[WORKER_HEADER]
        if self._saboteur.turns_model_call_away():
            return HttpError(503, "down for everyone")
        mishap = self._mishaps.now(job, "model") if request.turn == job.mishap_turn else None
        if mishap == "fails":
            return HttpError(503, "overloaded")
        usage = self._bill(job, request)
        with self._evidence.serving(worker):
            await self._saboteur.passing("model call", worker)
            await asyncio.sleep(HANG if mishap else LATENCY)
        calls = next_calls(job, request.messages)
        for ref in (str(arguments["ref"]) for _, arguments in calls if "ref" in arguments):
            await self._interventions.passing("model call", ref)
            await self._interventions.returned(job)
            self._evidence.proposed.setdefault(ref, time.monotonic())
        if job.poison:
            self._evidence.poisoned = min(self._evidence.poisoned, time.monotonic())
        message = _message(calls, request)
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        return {"object": "chat.completion", "model": "played", "choices": [choice], "usage": usage}

    def _bill(self, job: Job, request: Request) -> JsonObject:
        """On arrival, whether or not the reply is ever read. Replies are as long as allowed, to leave little slack."""
        prompt = len(json.dumps(request.body)) // 4
        if job.agent == FRUGAL:
            self._evidence.bills.append(Money((prompt * PRICE["input"] + OUTPUT_TOKENS * PRICE["output"]) / 1e6))
        return {"prompt_tokens": prompt, "completion_tokens": OUTPUT_TOKENS}


def _message(calls: list[Call], request: Request) -> JsonObject:
    if not calls:
        return {"role": "assistant", "content": " ".join(["Done:", *done(request.messages)])}
    made = [
        {"id": f"call_{position}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for position, (tool, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}
