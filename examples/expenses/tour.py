"""Walks through the expenses process on throwaway servers. A script plays the model and the approvers."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from stewardry import Client, Refused
from stewardry.items import Approval
from stewardry.settings import Addresses
from stewardry.testing import ScriptedModel, Stack, call
from stewardry.testing.model import Request, Turn

AGENT = Path(__file__).with_name("agent.yaml")


def model(request: Request) -> Turn:
    report_id, results = request.goal.split()[-1], request.results
    if not results:
        return call("get_report", report_id=report_id)
    if results[-1]["status"] != "ok":
        return f"I stopped: {results[-1]['message']}"
    money = {"report_id": report_id, "amount": results[0]["data"]["total"]}
    turns: list[Turn] = [
        call("reserve_budget", **money),
        call("pay", **money),
        call("tell_employee", text=f"{report_id} is paid."),
        f"Paid {money['amount']} for {report_id}.",
    ]
    return turns[len(results) - 1]


async def approval(client: Client, task: str, ready: Callable[[Approval], object] = bool) -> Approval:
    while not (task_now := await client.get(task)).closed:
        for item in task_now.pending:
            if isinstance(item, Approval) and ready(item):
                return item
        await asyncio.sleep(0.05)
    raise RuntimeError(f"{task} ended first: {task_now.output or task_now.reason}")


async def vote(client: Client, task: str, by: str, role: str) -> None:
    try:
        await client.approve(task, (await approval(client, task)).id, by=by, roles=[role])
        print(f"  {by} approves as {role}.")
    except Refused as refusal:
        print(f"  Refused: {refusal}")


async def tour(client: Client) -> None:
    print("A small report needs nobody.")
    task = await client.start("expenses", "Reimburse R-1", user={"id": "e-1"})
    print(f"  {(await client.result(task)).output}")

    print("A second one takes the day's total over 200. No manager answers.")
    task = await client.start("expenses", "Reimburse R-2", user={"id": "e-1"})
    print(f"  {(await approval(client, task)).rule}")
    await vote(client, task, "e-1", "manager")
    print(f"  Reminded: it awaits {(await approval(client, task, lambda item: item.reminders)).awaits}.")
    print(f"  Escalated: it awaits {(await approval(client, task, lambda item: item.ballot.escalated)).awaits}.")
    await vote(client, task, "cfo-1", "cfo")
    print(f"  {(await client.result(task)).output}")

    print("A large one needs a manager, and two people in finance.")
    task = await client.start("expenses", "Reimburse R-3", user={"id": "e-2"})
    for by, role in [
        ("manager-1", "manager"),
        ("finance-1", "finance"),
        ("finance-1", "finance"),
        ("finance-2", "finance"),
    ]:
        await vote(client, task, by, role)
    print(f"  {(await client.result(task)).output}")

    print("The conference is cancelled, so that task is undone. That takes the approvals that the payment took.")
    undoing = (await client.undo(task, by="manager-1", roles=["manager"])).task or ""
    for by, role in [("manager-1", "manager"), ("finance-1", "finance"), ("finance-2", "finance")]:
        await vote(client, undoing, by, role)
    outcome = (await client.result(undoing)).output
    for write in outcome["undone"]:
        print(f"  Undone: {write['tool']}, by {write['by']}.")
    for write in outcome["not_undone"]:
        print(f"  Not undone: {write['tool']}, since {write['why']}.")


async def main(servers: Addresses | None = None) -> None:
    timers = {"EXPENSES_REMIND": "2s", "EXPENSES_EXPIRES": "6s"}
    async with Stack(AGENT, model=ScriptedModel(model), servers=servers, env=timers) as stack:
        await tour(stack.client)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.environ["EXPENSES_DB"] = str(Path(folder) / "expenses.db")
        asyncio.run(main())
