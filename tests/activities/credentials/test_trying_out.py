"""Credentials in `check`, `doctor`, evaluations and a `Stack`."""

import json

import pytest

from harness.rig import LOOK
from stewardry import Agent, AgentFileError
from stewardry.errors import Unavailable
from stewardry.records.credentials import Owner
from stewardry.testing import ScriptedModel, Stack
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.runtime.agents import load_deployed
from stewardry_evals.runner import evaluate
from stewardry_workers import doctor


@pytest.fixture
def path(rig):
    """An agent whose MCP server and model both take a credential."""
    tools = [{"mcp": {"url": rig.shop.url, "headers": {"Authorization": "Bearer ${credential:shop}"}}}]
    return lambda **more: rig.agent(tools=tools, model={"name": "played", "api_key": "${credential:llm}"}, **more)


async def test_a_policy_is_checked_against_the_tools_that_an_owner_is_shown(rig, path):
    await rig.client.credentials.set("shop", "sk-of-acme", tenant="acme")
    agent = Agent.load(path(risks={"refnd": "high"}))

    assert (await load_deployed(agent)).listed_per_task == [0]
    with pytest.raises(AgentFileError, match="did you mean refund"):
        await load_deployed(agent, CallCredentials.beside(rig.client, Owner(tenant="acme")))


async def test_doctor_names_a_key_that_is_lacking_and_a_credential_that_nobody_has(rig, path):
    await rig.client.credentials.set("shop", "sk-of-acme", tenant="acme")
    agents = [Agent.load(path())]

    assert await doctor._credentials(rig.settings, agents) == "1 stored. Nobody has llm yet."
    with pytest.raises(Unavailable, match=r"lacks the key .*, so 1 cannot be read"):
        await doctor._credentials(rig.settings.model_copy(update={"credential_keys": None}), agents)


async def test_an_evaluation_uses_its_own_credentials(rig, path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "sk-of-the-set")
    case = {"name": "a", "goal": "Look", "script": [{"get_order": {"order_id": "7"}}, "Done."]}
    document = {"agent": path().name, "credentials": {"shop": "${TEST_KEY}"}}
    (rig.folder / "set.yaml").write_text(json.dumps(document | {"cases": [case | {"expect": {"output": "Done."}}]}))

    await evaluate(rig.folder / "set.yaml", scripted=True, servers=rig.settings)

    assert [request.headers["authorization"] for request in rig.shop.received] == ["Bearer sk-of-the-set"]


async def test_a_stack_gives_its_credentials_to_a_task_that_has_none(rig, path, servers):
    model = ScriptedModel([LOOK, "Done."])
    async with Stack(path(), model=model, servers=servers, credentials={"shop": "sk-of-any"}) as stack:
        await stack.client.credentials.set("shop", "sk-of-acme", tenant="acme")
        for tenant in (None, "acme"):
            await stack.client.result(await stack.client.start("refunds", "Look", tenant=tenant))

    assert [request.headers["authorization"] for request in rig.shop.received] == [
        "Bearer sk-of-any",
        "Bearer sk-of-acme",
    ]
