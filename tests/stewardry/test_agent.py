"""Agents that are written in Python."""

import json
import sys
import textwrap
from datetime import timedelta
from typing import is_typeddict

import pytest
from pydantic import BaseModel

from harness import commands
from stewardry import Agent, AgentFileError, tool
from stewardry.agent import load_agents
from stewardry.config import keys
from stewardry.config.agent import json_schema
from stewardry_activities.runtime.agents import load_deployed

PLAIN = {"name": "refunds", "instructions": "Settle it.", "model": "gpt-5-mini"}
SHOP = """
    from stewardry import Agent, tool

    @tool(risk="high")
    def refund(order_id: str):
        "Pay money back."

    agent = Agent(name="refunds", instructions="Settle it.", model="gpt-5-mini", tools=[refund])
"""


class Receipt(BaseModel):
    amount: int


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package in the working directory, with an agent at shop_app.agents:agent."""
    (tmp_path / "shop_app").mkdir()
    (tmp_path / "shop_app/__init__.py").touch()
    (tmp_path / "shop_app/agents.py").write_text(textwrap.dedent(SHOP))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path / "shop_app"
    for name in [name for name in sys.modules if name.startswith("shop_app")]:
        del sys.modules[name]


def mistakes(make):
    with pytest.raises(AgentFileError) as raised:
        make()
    return [line.partition(": ")[2] for line in str(raised.value).splitlines()]


def test_the_typed_keys_are_those_of_the_file():
    schema = json_schema()
    described = {"AgentKeys": schema, **schema["$defs"]}
    typed = {name: each for name, each in vars(keys).items() if is_typeddict(each)}

    assert {name: (set(each.__annotations__), set(each.__required_keys__)) for name, each in typed.items()} == {
        name: (set(each["properties"]), set(each.get("required", []))) for name, each in described.items()
    }


async def test_the_same_agent_has_one_version_in_python_and_in_a_file(package):
    more = {"policy": {"tools": {"refund": {"once_per": "order_id"}}}}
    written = more | {"tools": [{"python": "shop_app.agents"}], "limits": {"deadline": "4h"}}
    (package.parent / "agent.yaml").write_text(json.dumps(PLAIN | written | {"output": Receipt.model_json_schema()}))
    in_file = await load_deployed(Agent.load("agent.yaml"))
    refund = sys.modules["shop_app.agents"].refund

    agent = Agent(**PLAIN, **more, tools=[refund], limits={"deadline": timedelta(hours=4)}, output=Receipt)

    assert (await load_deployed(agent)).version.id == in_file.version.id


@pytest.mark.parametrize(
    "wrong",
    [
        {"limit": {}},
        {"limits": {"step": 3}},
        {"limits": {"steps": True}},
        {"policy": {"tools": {"refund": "hihg"}}},
        {"policy": {"tools": {"refund": None}}},
        {"instructions": ""},
        {"model": {"name": "m", "base_url": "${NOT_SET_ANYWHERE}"}},
        {"tools": [{"mcp": {}}]},
    ],
    ids=str,
)
def test_a_mistake_gets_the_same_words_as_in_a_file(tmp_path, wrong):
    (path := tmp_path / "agent.yaml").write_text(json.dumps(PLAIN | wrong))

    assert mistakes(lambda: Agent(**PLAIN | wrong)) == mistakes(lambda: Agent.load(path))


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"output": dict}, "output should be a Pydantic class or a JSON Schema, not dict"),
        ({"output": list[Receipt]}, "output should be a Pydantic class or a JSON Schema, not list"),
        ({"tools": print}, "tools should be a list"),
        ({"tools": ["tools.py"]}, 'tools[0] should be a callable, or a source such as {"python": "tools.py"}'),
        ({"secrets": {"A", "B"}}, "secrets should be a list, since a set's order would change the version"),
        ({"model": object()}, "model holds a value of the type object, which has no JSON form"),
    ],
)
def test_what_only_python_can_get_wrong_is_named(wrong, said):
    assert mistakes(lambda: Agent(**PLAIN | wrong)) == [said]


@pytest.mark.parametrize("reference", ["shop_app.agents:agent", "shop_app/agents.py:agent"])
def test_a_reference_names_an_agent(package, reference):
    agent = Agent.load(reference)

    assert (agent.name, agent.objects) == ("refunds", {0: sys.modules["shop_app.agents"].refund})


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("shop_app.agents:agnet", "names agnet, which is not there; did you mean agent?"),
        ("shop_app.agents:refund", "should name an Agent after a colon; those in it are agent"),
        ("shop_app/agents.py", "should name an Agent after a colon; those in it are agent"),
        ("shop_app.agnets:agent", "cannot be imported: ModuleNotFoundError: No module named 'shop_app.agnets'"),
        ("shop_app.agents", "there is no such file; an agent in a module is named as module:attribute"),
        ("shop_app/missing.py:agent", "there is no such file"),
        ("shop_app.broken:agent", "cannot be imported: ZeroDivisionError: division by zero (broken.py, line 1)"),
    ],
)
def test_a_wrong_reference_says_why(package, reference, said):
    (package / "broken.py").write_text("1 / 0")

    assert mistakes(lambda: Agent.load(reference)) == [said]


async def test_an_agent_among_the_tools_is_a_sub_agent_and_is_served_once():
    helper = Agent(**PLAIN | {"name": "helper"})
    agent = Agent(**PLAIN, tools=[helper, {"agent": {"file": helper, "delegate": True}, "prefix": "free_"}])

    tools = (await load_deployed(agent)).version.tools

    assert {name: each.subagent.delegate for name, each in tools.items()} == {"helper": False, "free_helper": True}
    assert [each.name for each in load_agents([agent, helper])] == ["refunds", "helper"]


def test_two_agents_may_not_share_a_name():
    assert "is also the name in" in mistakes(lambda: load_agents([Agent(**PLAIN), Agent(**PLAIN)]))[0]


async def test_a_callable_that_is_listed_with_no_risk_is_an_error_and_the_policy_can_give_it_one():
    def look(order_id: str):
        """Look an order up."""

    with pytest.raises(AgentFileError, match=r"tools\[0\] has look, which has no risk"):
        await load_deployed(Agent(**PLAIN, tools=[look]))
    assert list((await load_deployed(Agent(**PLAIN, tools=[look], policy={"tools": {"look": "read"}}))).listed) == [
        "look"
    ]


async def test_an_input_schema_that_a_requester_could_never_meet_is_an_error():
    with pytest.raises(AgentFileError, match=r'requesters would start tasks with no input, and then "amount" is'):
        await load_deployed(
            Agent(**PLAIN, tools=[tool(risk="read", name="t")(lambda: 1)], input=Receipt, requesters=True)
        )


async def test_a_policy_that_reads_a_field_which_the_input_lacks_is_an_error():
    rule = {"when": "input.amount > input.amonut || 'input.quoted' == user.input.other", "then": "handover"}

    with pytest.raises(AgentFileError, match=r"^[^\n]*input.amonut, which input does not have; did you mean amount\?$"):
        await load_deployed(Agent(**PLAIN, input=Receipt, policy={"rules": [rule]}))


@pytest.mark.slow
@pytest.mark.release
async def test_a_type_checker_takes_the_manuals_forms_and_finds_a_wrong_key_at_any_depth(tmp_path):
    (tmp_path / "typed.py").write_text(
        textwrap.dedent("""
        from stewardry import Agent
        class Billing: ...
        helper = Agent(name="a", model="m", tools=[Billing(), print, {"mcp": {"url": "u"}}], limits={"steps": 3})
        Agent(name="b", model={"name": "m", "fallback": "n"}, tools=[helper], policy={"tools": {"x": "read"}})
        Agent(name="c", model="m", limits={"step": 3})
        Agent(name="d", model="m", tools=[{"mcp": {"uri": "u"}}])
    """)
    )

    ran = await commands.execute(sys.executable, "-m", "mypy", tmp_path / "typed.py", cwd=commands.ROOT)

    assert {line.split(":")[1] for line in ran.out.splitlines() if ": error" in line} == {"6", "7"}
