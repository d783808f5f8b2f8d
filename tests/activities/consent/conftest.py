import json
from types import SimpleNamespace

import pytest

from harness import node
from harness.consent import CLIENT, KEY, PAGE, SECRET, Issuer, Shop
from harness.rig import RISKS
from stewardry import Client
from stewardry.store import consents
from stewardry.store.database import Database


@pytest.fixture(scope="session")
async def issuer():
    async with node.server("consent-issuer.js") as port, (made := Issuer(port)).http:
        yield made


class World(SimpleNamespace):
    async def serve(self, script, *, api=False, risks=None, **consent):
        """Start a worker whose one source takes consent. The API's client is registered beforehand."""
        rig, shop, consent = self.rig, self.shop, {"page": PAGE} | consent
        source, terms = {"mcp": {"url": shop.url, "consent": consent}}, RISKS
        if api:
            (rig.folder / "api.json").write_text(json.dumps(shop.document()))
            client = {"client_id": CLIENT, "client_secret": "${SHOP_CLIENT}", "issuer": shop.issuer.url}
            source = {"openapi": {"spec": "api.json", "consent": client | {"resource": f"{shop.origin}/api"} | consent}}
            terms = {"get_*": "read"}
        rig.model.script = script
        policy = {"tools": terms | {"refund": "write"} | (risks or {})}
        self.agent = rig.agent(tools=[source], policy=policy, requesters=bool(consent["page"]))
        await rig.worker(self.agent, env={"SHOP_CLIENT": SECRET})

    async def user(self, name, role="requester", **more):
        return self.cockpit.caller(await self.rig.client.tokens.create(name, [role], **more))

    async def task_of(self, user):
        return self.rig.task(await user.start())

    async def grant(self):
        """The tokens of the one consent."""
        (given,) = await self.client.consents.list()
        return (await self.database.read(consents.find, given.id)).grant(self.rig.settings.credential_keyring())

    async def age_tokens(self):
        await self.rig.sql("update stewardry.consents set issued_at = issued_at - interval '1 hour'")


@pytest.fixture
async def world(rig, issuer):
    rig.settings = rig.settings.model_copy(update={"credential_keys": KEY})
    cockpit = await rig.cockpit(at_own_address=True)
    rig.settings = rig.settings.model_copy(update={"public_url": cockpit.url})
    await issuer.set_up(cockpit)
    database = await Database.connect(rig.settings.database_url, size=1)
    async with Shop(issuer) as shop, await Client.connect(rig.settings) as client:
        yield World(rig=rig, cockpit=cockpit, shop=shop, client=client, database=database)
        if hasattr(rig, "stop_worker"):
            await rig.stop_worker()
    await database.close()
