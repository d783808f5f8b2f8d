from harness.commands import ROOT
from stewardry.testing import ScriptedModel, Stack, call


async def test_a_stack_runs_an_agent_on_the_scripted_model_whatever_its_file_says(servers, tmp_path):
    path = tmp_path / "agent.yaml"
    path.write_text("{name: a, instructions: b, model: {name: m, base_url: 'http://127.0.0.1:1', api_key_env: UNSET}}")

    async with Stack(path, model=ScriptedModel(["Hello."]), servers=servers) as stack:
        result = await stack.client.result(await stack.client.start("a", "Greet"))

    assert result.output == "Hello."


async def test_a_script_that_runs_out_hands_the_task_over_and_says_so(servers, tmp_path):
    model = ScriptedModel([call("get_ticket", ticket_id="T-1003")])
    shop = {"SHOP_DB": str(tmp_path / "shop.db")}

    async with Stack(ROOT / "examples/after-sales", model=model, servers=servers, env=shop) as stack:
        task = await stack.client.wait(await stack.client.start("after-sales", "Settle T-1003"))

    assert "the script has 1 turns" in task.reason
    assert model.requests[1].results[0]["data"]["order_id"] == "A-9"
