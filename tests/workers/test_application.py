"""A `Worker` in an application's own process."""

import logging
import signal
import sys
import textwrap

import pytest
from pydantic import BaseModel, field_validator

from harness import commands
from stewardry import Agent, AgentFileError, InvalidInput, Worker, tool
from stewardry.testing import ScriptedModel, Stack, call


class Receipt(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def _even(cls, amount):
        assert amount % 2 == 0, "should be even"
        return amount


class Billing:
    def __init__(self):
        self.paid = []

    @tool(risk="write")
    def refund(self, amount: int):
        """Pay money back."""
        self.paid.append(amount)


def agent_at(rig, **keys):
    return Agent(name="refunds", instructions="Settle it.", model={"name": "played", "base_url": rig.model.url}, **keys)


async def test_a_services_method_runs_and_the_answer_is_held_to_the_class_that_it_comes_back_as(rig):
    rig.model.script, billing = [call("refund", amount=80), '{"amount": 81}', '{"amount": 80}'], Billing()
    agent = agent_at(rig, tools=[billing.refund], output=Receipt)

    async with Worker([agent], settings=rig.settings) as worker:
        result = await worker.client.result(await worker.client.start(agent, "Refund it."), Receipt)

    assert (result.output, billing.paid) == (Receipt(amount=80), [80])
    assert "amount should be even" in rig.model.requests[-1].body["messages"][-1]["content"]


async def test_a_result_that_does_not_fit_the_class_is_an_error_that_names_the_field(rig):
    await (task := await rig.run(["Done."])).completes()

    with pytest.raises(InvalidInput, match="The output is no Receipt"):
        await task.result(Receipt)


async def test_it_leaves_logging_output_and_signals_alone_and_keeps_secrets_out_of_its_own_lines(
    rig, caplog, monkeypatch
):
    def state():
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
        return sys.stdout, sys.stderr, logging.getLogRecordFactory(), [*logging.root.handlers], handlers

    @tool(risk="write")
    def refund():
        raise KeyError("hunter2-hunter2")

    monkeypatch.setenv("SHOP_TOKEN", "hunter2-hunter2")
    rig.model.script, before = [call("refund")], state()

    async with Worker(agent_at(rig, tools=[refund]), settings=rig.settings):
        await (task := await rig.start()).pending("unknown_outcome")
        assert state() == before

    (settled,) = await task.events("write_settled")
    assert ("KeyError: '${SHOP_TOKEN}'" in caplog.text, "hunter2" in caplog.text) == (True, False)
    assert settled.traceback.endswith("KeyError: '${SHOP_TOKEN}'")


async def test_a_missing_key_is_an_error_before_anything_starts(rig):
    with pytest.raises(AgentFileError, match="OPENAI_API_KEY is not set"):
        await Worker(Agent(name="a", instructions="Help.", model="gpt-5-mini"), settings=rig.settings).__aenter__()


async def test_a_stack_takes_an_agent_and_its_sub_agent(servers):
    billing = Billing()
    payer = Agent(name="payer", instructions="Pay.", model="gpt-5-mini", tools=[billing])
    agent = Agent(
        name="desk", instructions="Ask.", model="gpt-5-mini", tools=[{"agent": {"file": payer, "delegate": True}}]
    )
    scripts = {"Go": [call("payer", goal="Pay"), "Done."], "Pay": [call("refund", amount=2), "Paid."]}

    async with Stack(agent, model=ScriptedModel(lambda r: scripts[r.goal][r.turn]), servers=servers) as stack:
        await stack.client.result(await stack.client.start(agent, "Go"))

    assert billing.paid == [2]


SCRIPT = """
    import asyncio
    from stewardry import Agent, Worker

    async def main():
        async with Worker(Agent(name="greeter", instructions="Greet.", model="played")) as worker:
            print((await worker.client.result(await worker.client.start("greeter", "Hello"))).output)

    asyncio.run(main())
"""


@pytest.mark.slow
async def test_with_nothing_set_it_runs_on_the_embedded_servers_and_stops_them(rig):
    rig.model.script, home = ["Hello to you."], rig.folder / "home"
    env = {"STEWARDRY_HOME": str(home), "OPENAI_BASE_URL": rig.model.url}

    ran = (await commands.execute(sys.executable, "-c", textwrap.dedent(SCRIPT), env=env)).ok()

    assert (ran.out, ran.err, (home / "addresses.json").exists()) == ("Hello to you.\n", "", False)
