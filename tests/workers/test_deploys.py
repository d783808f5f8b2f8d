import asyncio
import base64
import os
import signal
import ssl
from contextlib import closing, suppress

import pytest

from harness import commands
from harness.commands import ROOT
from harness.polling import eventually
from harness.postgres import pgbouncer
from harness.rig import LOOK, NOTE, REFUND, Rig
from stewardry import Client, Refused
from stewardry.testing import HttpError, call
from stewardry_workers.embedded.throwaway import isolated

RELEASED = "25f8445"
TOOLS = """
    from pathlib import Path

    def did(line):
        with Path(__file__).with_name("done.txt").open("a") as file:
            print(line, file=file)

    @tool(risk="high")
    def refund(order_id: str, amount: Decimal, express: bool = False):
        did(f"refund {order_id} {amount} {express}")

    @tool(risk="write")
    def ship(order_id: str):
        did(f"ship {order_id}")
        if order_id == "lost":
            raise ConnectionError("no answer")
"""
SCRIPTS = {
    "approval": [call("refund", order_id="7", amount=80), call("refund", order_id="8", amount=5), "Done."],
    "unknown_outcome": [call("ship", order_id="lost"), "Done."],
    "question": [call("ship", order_id="A-1"), call("ask_user", question="Where to?"), "Done."],
    "handover": [call("escalate", reason="It is beyond me."), "Done."],
    "subtask": [call("clerk", goal="clerk"), "Done."],
}


@pytest.mark.slow
@pytest.mark.parametrize("dispatch", ["queued", "local"])
async def test_tasks_that_wait_in_each_way_under_the_release_finish_after_an_upgrade(rig, servers, dispatch):
    unpack = f"mkdir earlier && git -C {ROOT} archive {RELEASED} -o $PWD/earlier.tar && tar -xf earlier.tar -C earlier"
    if (await commands.execute("bash", "-c", unpack, cwd=rig.folder)).status:
        pytest.skip(f"This clone lacks the commit {RELEASED}.")
    folders = ("", "cli", "workers", "workflows", "activities", "policies", "cockpit", "evals")
    old_code = {"PYTHONPATH": os.pathsep.join(str(rig.folder / "earlier" / name) for name in folders)}
    rig.settings = (await isolated(servers)).model_copy(update={"task_queue": rig.settings.task_queue})
    rig.env["STEWARDRY_DATABASE_URL"] = rig.settings.database_url
    scripts = SCRIPTS | {
        "clerk": [call("refund", order_id="9", amount=1), "Done."],
        "again": [call("ship", order_id="a-1")],
    }
    rig.model.script = lambda request: scripts[request.goal][request.turn]
    rig.agent(name="clerk", python=TOOLS, dispatch=dispatch)
    tools = [{"python": "tools_0.py"}, {"agent": {"file": "clerk.yaml"}}]
    path = rig.agent(tools=tools, policy={"tools": {"ship": {"once_per": ["order_id"]}}}, dispatch=dispatch)
    old = await rig.spawn("worker", path, env=old_code)

    async def stewardry(*arguments, env):
        return (await commands.stewardry(*arguments, env=rig.env | env)).ok()

    names = [f"{rig.settings.task_queue}-{kind}" for kind in SCRIPTS]
    for name, goal in zip(names, SCRIPTS, strict=True):
        await stewardry("start", "refunds", goal, "--id", name, env=old_code)
    await eventually(lambda: _counts(rig.sql("select from stewardry.items where open"), len(SCRIPTS) + 1))
    token = (await stewardry("token", "create", "ana", "--role", "operator", env=old_code)).out.strip()
    assert "0008" in (await stewardry("migrate", env={})).out
    await stewardry("approve", names[0], env=old_code)  # The release goes on beside the new schema.
    await eventually(lambda: _counts(rig.sql("select from stewardry.items where open and step = 2"), 2))
    await rig.spawn("worker", path, "--no-migrate")
    old.send_signal(signal.SIGTERM)
    assert await old.wait() == 0

    async with await Client.connect(rig.settings) as client:
        cockpit = await rig.cockpit()
        ana, of_acme = (
            cockpit.caller(token),
            cockpit.caller(await client.tokens.create("ana", ["admin"], tenant="acme")),
        )
        assert await ana.read("/me") == {"name": "ana", "roles": ["operator"]}
        assert {task["id"] for task in (await ana.read("/tasks"))["items"]} > set(names)
        assert (await of_acme.read("/tasks"))["items"] == []
        answers = {
            "approval": lambda task, item: client.approve(task, item.id, by="ana"),
            "unknown_outcome": lambda task, item: client.resolve(task, item.id, landed=True, by="ana"),
            "question": lambda task, item: ana.do(f"/tasks/{task}/message", text="Leeds."),
            "handover": lambda task, item: client.resume(task),
        }
        assert [entry.item.cause for entry in await client.inbox(task=names[3])] == ["escalated"]
        assert await client.watchdog.look(everywhere=True) == []
        assert len(await client.inbox(agent="refunds")) == len(SCRIPTS) - 1  # The clerk's approval is its own.
        for name in names:
            while not (task := await client.wait(name)).closed:
                for entry in await client.inbox(task=name):
                    await answers[entry.item.kind](entry.task, entry.item)
            numbers = [event.seq for event in await client.events(name)]
            assert (task.output, numbers) == ("Done.", list(range(1, len(numbers) + 1)))
            sent = [request.body for request in rig.model.requests if request.goal == task.goal]
            assert [await client.prompt(name, step + 1) for step in range(task.step)] == sent
        (asks,) = (await client.wait(await client.start("refunds", "again"))).pending
        assert "runs once per order_id" in asks.rule
        assert (await client.audit.verify()).problems == []
        claims = (await client.audit.list(action="write_claimed")).items
        assert (
            sorted((entry.tool, entry.backfilled) for entry in claims) == [("refund", False)] * 3 + [("ship", True)] * 2
        )
    done = sorted((rig.folder / "done.txt").read_text().splitlines())
    assert done == ["refund 7 80 False", "refund 8 5 False", "refund 9 1 False", "ship A-1", "ship lost"]
    assert len(rig.model.requests) == sum(map(len, scripts.values()))


async def _counts(rows, count):
    return len(await rows) == count


async def test_phases_in_another_order_are_another_version(rig):
    phases = {"look": {"tools": ["get_order"]}, "pay": {"tools": ["refund"]}}
    rig.model.script = ["Done."]
    for order in (dict(reversed(phases.items())), phases):
        stop = await rig.worker(rig.agent(policy={"phases": order}))
        await (await rig.start()).completes()
        await stop()

    assert ["refund" in request.tools for request in rig.model.requests] == [True, False]


@pytest.mark.slow
async def test_an_upgrade_frees_a_task_whose_model_is_retired_and_a_waiting_call_runs_as_it_was_planned(rig):
    script = [LOOK, REFUND, "Done."]
    rig.model.script = lambda r: (
        HttpError(404) if (r.goal, r.turn, r.body["model"]) == ("Stuck", 1, "played") else script[r.turn]
    )
    await rig.worker(rig.agent())
    stuck, waiting = await rig.start("Stuck"), await rig.start()
    await stuck.pending("handover")
    approval, before = await waiting.pending("approval"), (await waiting.get()).version
    await rig.stop_worker()
    await rig.worker(rig.agent(instructions="New rules.", model={"name": "newer"}, risks={"get_*": None}))

    assert await stuck.upgrade() == [stuck.id]
    assert "their next step: 1" in (await rig.stewardry("upgrade", "--all")).ok().out
    await stuck.resume()
    await stuck.pending("approval")
    await waiting.approve(approval.id)
    await waiting.completes()

    last = rig.model.requests[-1]
    assert (last.body["model"], last.messages[0]["content"], "get_order" in last.tools) == (
        "newer",
        "New rules.",
        False,
    )
    landed, upgraded = await waiting.events("write_settled", "upgraded")
    assert (landed.version, upgraded.before, upgraded.version) == (before, before, (await stuck.get()).version)
    assert await rig.client.controls.upgrade_all() == []


@pytest.mark.slow
async def test_a_new_build_gets_tasks_only_once_it_is_made_current_and_then_the_waiting_ones_too(rig):
    async def deploy(build):
        rig.settings = rig.settings.model_copy(update={"build_id": build})
        return await rig.worker(rig.agent())

    async def promote(build):
        command = ("worker", "deployment", "set-current-version", "--deployment-name", rig.settings.task_queue)
        ran = await commands.execute(commands.temporal_cli(), *command, "--build-id", build, "--yes", env=rig.env)
        return ran.status == 0

    async def builds():
        return [each.deployment_version.build_id for each in await task.history("workflow_task_completed")]

    rig.model.script = [REFUND, "Done."]
    stop_first = await deploy("one")
    assert "set-current-version --deployment-name" in (await rig.stewardry("doctor")).out
    await eventually(lambda: promote("one"))
    await deploy("two")
    approval = await (task := await rig.start()).pending("approval")
    assert set(await builds()) == {"one"}

    await eventually(lambda: promote("two"))
    await stop_first()
    await task.approve(approval.id)
    await task.completes()
    assert (await builds())[-1] == "two"


@pytest.mark.slow
async def test_history_is_encrypted_and_a_task_outlives_a_change_of_key(servers, database_settings, tmp_path):
    first, second = (base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2))
    async with Rig(database_settings.model_copy(update={"payload_keys": first}), tmp_path) as rig:
        rig.model.script = [call("refund", order_id="private", amount=1), "A private answer"]
        await rig.worker(rig.agent())
        approval = await (task := await rig.start("A private goal")).pending("approval")
        await rig.stop_worker()
        rig.settings = rig.settings.model_copy(update={"payload_keys": f"{second},{first}"})
        await rig.worker(rig.agent())
        async with await Client.connect(rig.settings) as client:
            with pytest.raises(Refused, match="private-id"):
                await client.approve(task.id, "private-id", by="ana")
            await client.approve(task.id, approval.id, by="ana", note="private")
            assert (await client.result(task.id)).output == "A private answer"

        assert b"private" not in b"".join(
            [event.SerializeToString() async for event in task.handle.fetch_history_events()]
        )
        for keys in ("", base64.b64encode(bytes(32)).decode()):
            refused = await commands.stewardry("start", "refunds", "x", env=rig.env | {"STEWARDRY_PAYLOAD_KEYS": keys})
            assert (refused.status, "Set it as theirs" in refused.err) == (1, True)
        wrong = await commands.stewardry("start", "refunds", "x", env=rig.env | {"STEWARDRY_PAYLOAD_KEYS": "short"})
        assert (wrong.status, "32 bytes" in wrong.err) == (2, True)


async def test_a_worker_runs_no_more_at_once_than_it_has_slots(rig):
    running, most = 0, 0

    async def slowly(request):
        nonlocal running, most
        running += 1
        await asyncio.sleep(0.2)
        most, running = max(most, running), running - 1
        return "Done."

    rig.model.script, rig.settings = slowly, rig.settings.model_copy(update={"max_activities": 2, "pool_size": 1})
    await rig.worker(rig.agent())
    for task in [await rig.start() for _ in range(6)]:
        await task.completes()

    assert most <= 2


async def test_a_task_runs_through_pgbouncer_in_transaction_mode(rig):
    async with pgbouncer(rig.settings.database_url) as pooled:
        rig.settings = rig.settings.model_copy(update={"database_url": pooled})
        rig.model.script = [LOOK, NOTE, "Done."]
        await rig.worker(rig.agent())
        for task in [await rig.start() for _ in range(5)]:
            await task.completes()
        await rig.stop_worker()
    assert len(rig.shop.requests("add_note")) == 5


@pytest.mark.slow
async def test_temporal_is_reached_with_a_client_certificate_and_an_api_key(rig):
    """As Temporal Cloud is. A proxy demands the certificate, and keeps what it is sent."""
    folder, heard = rig.folder, bytearray()
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    make += " -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem"
    (await commands.execute(*make.split(), cwd=folder)).ok()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "cert.pem")
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def carry(reader, writer, record):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                record.extend(data)
                writer.write(data)

    async def proxy(reader, writer):
        behind = await asyncio.open_connection(*rig.settings.temporal_address.split(":"))
        await asyncio.gather(carry(reader, behind[1], heard), carry(behind[0], writer, bytearray()))

    async with await asyncio.start_server(proxy, "127.0.0.1", 0, ssl=context) as server:
        env = rig.env | {"TEMPORAL_ADDRESS": f"localhost:{server.sockets[0].getsockname()[1]}"}
        env |= {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": f"{folder}/cert.pem", "TEMPORAL_API_KEY": "k" * 5000}
        identity = {
            "TEMPORAL_TLS_CLIENT_CERT_PATH": f"{folder}/cert.pem",
            "TEMPORAL_TLS_CLIENT_KEY_PATH": f"{folder}/key.pem",
        }
        without = await commands.stewardry("start", "refunds", "Hello", env=env)
        assert (without.status, heard) == (1, b"")
        (await commands.stewardry("start", "refunds", "Hello", env=env | identity)).ok()

    assert len(heard) > 4000  # HTTP/2 compresses headers, so the key shows only by its length.


async def test_an_upgrade_follows_a_rollback_and_never_a_trial(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    await rig.stop_worker()
    await (await rig.worker(rig.agent(instructions="A bad prompt.")))()
    await task.upgrade()
    await rig.worker(rig.agent())
    usual, rig.settings = rig.settings, rig.settings.model_copy(update={"preferred_queue": "trial"})
    await (await rig.worker(rig.agent(instructions="A draft.")))()
    rig.settings = usual

    assert await task.upgrade() == [task.id]
    await task.approve(approval.id)
    await task.completes()
    assert rig.model.requests[-1].messages[0]["content"] == "You settle tickets."


@pytest.mark.slow
async def test_a_worker_with_an_unknown_namespace_says_so_and_fails(rig):
    ran = await commands.stewardry("worker", rig.agent(), env=rig.env | {"TEMPORAL_NAMESPACE": "nope"})
    assert (ran.status, "Check TEMPORAL_NAMESPACE" in ran.err) == (1, True)
