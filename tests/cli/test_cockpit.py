import re
from contextlib import AsyncExitStack

import pytest

from harness.cockpit import Caller, refusal
from harness.polling import eventually
from harness.rig import REFUND

pytestmark = pytest.mark.slow


@pytest.fixture
async def calling():
    async with AsyncExitStack() as stack:
        yield lambda url, token: stack.enter_async_context(Caller(url, token, stack))


def link_in(output):
    return re.search(r"(http://127.0.0.1:\d+)/#/\S+\?token=(\S+)", output).groups()


@pytest.mark.release
async def test_serve_takes_the_tokens_that_the_command_makes_and_stops_cleanly(rig, calling):
    task = await rig.run([REFUND])
    printed = (await rig.stewardry("token", "create", "ana", "--role", "admin", "--role", "finance")).ok().out
    server = await rig.spawn("serve", "--port", "0")
    url = re.search(r"http://\S+", server.output())[0]
    ana = await calling(url, printed.removesuffix("\n"))
    stream = ana.follow(f"/tasks/{task.id}/events")
    await stream.got("asked")

    taken = await rig.stewardry("serve", "--port", url.rpartition(":")[2])
    (listed,) = (await rig.stewardry("token", "list", "--json")).json
    server.terminate()

    assert (await server.wait(), "Traceback" in server.output()) == (0, False)
    await stream.ended()
    assert (taken.status, "already in use" in taken.err) == (1, True)
    assert (listed["name"], listed["roles"]) == ("ana", ["admin", "finance"])
    revoked = (await rig.stewardry("token", "revoke", "ana")).ok()
    assert ("Revoked 1 token" in revoked.out, "No admin's token is left" in revoked.err) == (True, True)


@pytest.mark.release
async def test_devs_link_signs_in_with_the_roles_that_the_agent_names_until_dev_ends(rig, calling):
    rig.model.script = [REFUND, "Refunded."]
    dev = await rig.spawn("dev", rig.agent(approval={"roles": ["finance"], "signed": True}), "--port", "0")
    await eventually(lambda: "token=" in dev.output())
    url, token = link_in(dev.output())
    me = await calling(url, token)
    task = rig.task(await me.start())

    await me.do(f"/tasks/{task.id}/approve", id=(await task.pending("approval")).id)

    await task.completes()
    dev.terminate()
    assert await dev.wait() == 0
    refusal(await (await rig.cockpit()).caller(token).get("/me"), 401)


async def test_the_demos_refund_can_be_approved_in_the_cockpit(rig, calling):
    demo = await rig.spawn("demo", "--port", "0", ready="Approve?", env={"OPENAI_BASE_URL": ""})
    me = await calling(*link_in(demo.output()))
    (entry,) = (await me.read("/inbox"))["items"]

    await me.do(f"/tasks/{entry['task']}/approve", id=entry["item"]["id"])

    assert await demo.wait() == 0
    assert "books show 1 refund: 48.50" in demo.output()
