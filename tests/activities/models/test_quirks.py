"""Models with rules of their own, each played with the error that its provider is reported to give."""

import re

import pytest

from harness.rig import LOOK
from stewardry.config.models import Model
from stewardry.testing import HttpError, call
from stewardry_activities.models.endpoints import Endpoints

PRICE = {"input": 1, "output": 2}
TOOL = {"name": "lookup", "parameters": {}}


def replies(request):
    return [message for message in request.messages if message["role"] == "assistant"]


def mistral(request):
    """Its chat template leaves calls and results out of the count."""
    counted = [m["role"] for m in request.messages[1:] if m["role"] != "tool" and "tool_calls" not in m]
    if counted != ["user", "assistant"] * (len(counted) // 2) + ["user"] * (len(counted) % 2):
        return HttpError(500, "After the optional system message, conversation roles must alternate user/assistant/...")
    ids = [made["id"] for reply in replies(request) for made in reply.get("tool_calls", [])]
    if not all(re.fullmatch("[A-Za-z0-9]{9}", id) for id in ids):
        return HttpError(400, "Tool call IDs should be alphanumeric strings with length 9!")
    return None


def gemini(request):
    firsts = [reply["tool_calls"][0] for reply in replies(request) if "tool_calls" in reply]
    if not all(made.get("extra_content", {}).get("google", {}).get("thought_signature") for made in firsts):
        return HttpError(400, "Function call is missing a thought_signature in functionCall parts.")
    return None


def deepseek(request):
    if not all(reply.get("reasoning_content") for reply in replies(request)):
        return HttpError(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    return None


def gpt(request):
    if request.tools and request.body.get("reasoning_effort") != "none":
        return HttpError(400, "Function tools with reasoning_effort are not supported for it in /v1/chat/completions.")
    return None


@pytest.mark.parametrize(
    ("rule", "name", "refusals"),
    [
        (mistral, "mistralai/Mistral-Small-3.2", 0),
        (mistral, "ours", 2),
        (gemini, "gemini-3-flash", 0),
        (gemini, "ours", 1),
        (deepseek, "deepseek-v4-pro", 0),
        (deepseek, "ours", 1),
        (gpt, "gpt-5.6", 0),
        (gpt, "ours", 1),
    ],
)
async def test_a_fallback_takes_over_after_a_plan_and_an_answered_question(rig, rule, name, refusals):
    script = [call("set_plan", steps=["Ask."]), LOOK, call("ask_user", question="Which?"), "Done."]

    def play(request):
        if request.body["model"] == "first":
            return script[request.turn] if request.turn < 3 else HttpError(401)
        return rule(request) or "Done."

    model = {"name": "first", "price": PRICE, "fallback": {"name": name, "price": PRICE}}
    task = await rig.run(play, model=model, strategy="plan")
    await task.pending("question")
    await task.message("Seven.")
    await task.until(lambda now: now.step == 4)

    assert len([event for event in await task.events("model_failed") if event.model == name]) == refusals
    assert "Seven." in str((await task.prompt(4))["messages"][-2:])


@pytest.mark.parametrize(
    ("settings", "api", "effort"),
    [
        ({}, "responses", None),
        ({"base_url": "https://proxy.example/v1"}, "chat", "none"),
        ({"parameters": {"seed": 1}}, "chat", "none"),
        ({"name": "gpt-5.5"}, "chat", None),
    ],
)
def test_at_openai_a_model_that_cannot_reason_with_tools_in_a_chat_is_asked_through_responses(settings, api, effort):
    head = Endpoints({}).head(Model(**{"name": "gpt-5.6"} | settings), "", [TOOL])

    assert (head.api, head.parameters.get("reasoning_effort")) == (api, effort)
