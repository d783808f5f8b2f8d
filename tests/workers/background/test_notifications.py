import asyncio
import json

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from harness.cockpit import SECRET, SECRETS
from harness.polling import eventually
from harness.rig import REFUND
from stewardry.errors import AgentFileError
from stewardry.testing import call


class Receiver:
    """`/hang` never answers, and `/flaky` refuses each notification once."""

    def __init__(self):
        self.got = {}

    async def take(self, request):
        name, body = request.match_info["name"], await request.read()
        earlier = self.got.setdefault(name, [])
        earlier.append((dict(request.headers), body))
        if name == "hang":
            await asyncio.Event().wait()
        return web.Response(status=500 if name == "flaky" and [b for _, b in earlier].count(body) == 1 else 200)

    def channel(self, name, **more):
        return {"webhook": {"url": f"http://{self.address}/{name}", "secret_env": "HOOK_SECRET"}} | more

    async def notices(self, name, count):
        await eventually(lambda: len(self.got.get(name, [])) >= count)
        return [Webhook(SECRET).verify(body, headers) for headers, body in self.got[name]]


@pytest.fixture
async def receiver():
    made, application = Receiver(), web.Application()
    application.router.add_post("/{name}", made.take)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    made.address = f"127.0.0.1:{runner.addresses[0][1]}"
    yield made
    await runner.cleanup()


async def test_each_channel_hears_once_of_what_it_asked_for_and_a_failing_one_blocks_nothing(rig, receiver):
    rig.settings = rig.settings.model_copy(update={"public_url": "https://cockpit.example"})
    rig.model.script = [REFUND, call("escalate", reason="<!channel> Help"), "Done."]
    channels = [receiver.channel("hang"), receiver.channel("all"), receiver.channel("flaky", about="finished")]
    channels.append({"apprise": "${CHAT}", "about": ["handover"]})
    path = rig.agent(notify=channels, approval={"remind_every": "2s"})
    await rig.worker(path, env=SECRETS | {"CHAT": f"json://{receiver.address}/chat"})
    task = await rig.start()
    approval = await task.pending("approval")
    await receiver.notices("all", 2)
    await task.approve(approval.id)
    await task.pending("handover")
    await task.resume()
    await task.completes()

    first, again = await receiver.notices("flaky", 2)
    reminders = len(await task.events("reminded"))
    notices = await receiver.notices("all", 3 + reminders)

    topics = ["approval", *["reminder"] * reminders, "handover", "finished"]
    assert [notice["type"] for notice in notices] == [f"stewardry.{topic}" for topic in topics]
    assert notices[0]["data"]["link"] == f"https://cockpit.example/#/tasks/{task.id}?item={approval.id}"
    assert notices[0]["data"]["item"]["arguments"] == REFUND.arguments
    assert (first, first["data"]) == (again, notices[-1]["data"])
    assert len({headers["webhook-id"] for headers, _ in receiver.got["flaky"]}) == 1
    ((_, chat),) = await eventually(lambda: receiver.got.get("chat"))
    assert json.loads(chat)["message"].startswith("refunds has handed a task over.\nhttps://cockpit.example/#/tasks/")
    assert b"channel" not in chat
    assert receiver.address not in str(await rig.sql("select to_json(agents)::text from stewardry.agents"))


async def set_spent(rig, amount):
    await rig.sql("delete from stewardry.reservations")
    await rig.sql("update stewardry.spending set spent = $1", amount)


async def test_the_budget_is_announced_when_it_is_nearly_spent_and_once_when_it_holds_tasks(rig, receiver):
    rig.model.script = ["Done."]
    await rig.worker(rig.agent(notify=[receiver.channel("all", about=["budget", "finished"])]), env=SECRETS)
    await (await rig.start()).completes()

    await set_spent(rig, 60)
    for _ in range(2):
        await (await rig.start()).completes()
    await set_spent(rig, 70)
    for _ in range(2):
        await (held := await rig.start()).pending("handover")
    await held.cancel()

    assert [notice["data"]["text"].removeprefix("refunds ") for notice in await receiver.notices("all", 6)] == [
        "has ended a task, which is completed.",
        "warns: 60 of the daily budget of 70 for refunds is spent.",
        "has ended a task, which is completed.",
        "has ended a task, which is completed.",
        "has spent its budget for today.",
        "has ended a task, which is cancelled.",
    ]


@pytest.mark.parametrize(
    ("channel", "said"),
    [
        ({"apprise": "pigeon://loft"}, "not a URL that Apprise knows"),
        ({"webhook": {"url": "http://127.0.0.1:1", "secret_env": "UNSET"}}, "UNSET is not set"),
    ],
)
async def test_a_worker_refuses_a_channel_that_could_never_work(rig, channel, said):
    with pytest.raises(AgentFileError, match=said):
        await rig.worker(rig.agent(notify=[channel]))
