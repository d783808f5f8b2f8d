import asyncio

from harness.cockpit import ok
from stewardry.errors import LastAdmin


async def test_the_api_revokes_the_last_admins_tokens_only_by_force(rig):
    await rig.client.tokens.create("bob", ["admin"], expires="1ms")
    await rig.client.tokens.create("ana", ["admin"])
    ana = await (await rig.cockpit()).person("ana", "admin")

    refused = await ana.delete("/tokens/ana")

    assert (refused.status_code, refused.json()["code"]) == (409, "last_admin")
    assert ok(await ana.delete("/tokens/ana", params={"force": True})) == {"revoked": 2}


async def test_of_admins_who_are_all_revoked_at_once_one_is_kept(rig):
    tokens, names = rig.client.tokens, ["ana", "bob", "cy", "di"]
    await asyncio.gather(*(tokens.create(name, ["admin"]) for name in names))

    outcomes = await asyncio.gather(*(tokens.revoke(name, keep_admin=True) for name in names), return_exceptions=True)

    kept = [name for name, outcome in zip(names, outcomes, strict=True) if isinstance(outcome, LastAdmin)]
    assert (len(kept), [token.name for token in await tokens.list()]) == (1, kept)
