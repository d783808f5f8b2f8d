import base64

import pytest

from stewardry import InvalidInput, Refused, Unavailable
from stewardry.client.credentials import Credentials
from stewardry.keyring import Keyring
from stewardry.records.credentials import Owner
from stewardry.store import credentials
from stewardry.store.database import Database

OLD, NEW = (base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2))


@pytest.fixture
async def database(database_settings):
    made = await Database.connect(database_settings.database_url, size=1)
    await made.write(lambda sql: sql.script("delete from stewardry.credentials"))
    yield made
    await made.close()


@pytest.fixture
def under(database, database_settings):
    return lambda keys: Credentials(database, database_settings.model_copy(update={"credential_keys": keys}))


async def values(database, keys, **owner):
    stored = await database.read(credentials.usable, Owner(**owner))
    return sorted(each.decrypt(Keyring(keys, "KEYS")).value for each in stored)


async def test_an_owner_may_use_their_own_and_their_tenants_and_no_others(database, under):
    for tenant, user in [("acme", None), ("acme", "u1"), ("acme", "u2"), ("globex", "u1"), (None, "u1")]:
        await under(OLD).set("shop", f" {tenant}/{user}\r\n", tenant=tenant, user=user)

    assert await values(database, OLD, tenant="acme", user="u1") == ["acme/None", "acme/u1"]
    assert await values(database, OLD, tenant="initech", user="u1") == []
    assert await values(database, OLD, user="u1") == ["None/u1"]
    assert await values(database, OLD) == []


@pytest.mark.parametrize("change", ["tenant = 'globex'", "\"user\" = 'u1'", "name = 'bank'", "encrypted = ''"])
async def test_a_ciphertext_cannot_be_read_in_another_place(database, under, change):
    await under(OLD).set("shop", "sk-acme", tenant="acme")
    await database.write(lambda sql: sql.script(f"update stewardry.credentials set {change}"))

    with pytest.raises(credentials.Unreadable, match="was changed in Postgres, or copied"):
        await values(database, OLD, tenant="globex" if "globex" in change else "acme", user="u1")


async def test_once_all_are_encrypted_again_the_old_key_can_go(database, under):
    await under(OLD).set("shop", "sk-acme", tenant="acme")
    (before,) = await database.read(credentials.usable, Owner(tenant="acme"))
    assert "lacks the key" in (await under(NEW).reencrypt()).unreadable[0]

    assert (await under(f"{NEW},{OLD}").reencrypt()).count == 1

    (after,) = await database.read(credentials.usable, Owner(tenant="acme"))
    assert after.decrypt(Keyring(NEW, "KEYS")) == before.decrypt(Keyring(OLD, "KEYS"))


async def test_deleting_a_users_leaves_the_tenants(under):
    await under(OLD).set("shop", "sk-acme", tenant="acme", by="ana")
    await under(OLD).set("shop", "sk-u1", tenant="acme", user="u1")

    await under(None).delete("shop", tenant="acme", user="u1")

    assert [(each.user, each.set_by) for each in await under(None).list(tenant="acme")] == [(None, "ana")]
    with pytest.raises(Refused, match=r"no credential shops of the tenant acme; did you mean shop\?"):
        await under(None).delete("shops", tenant="acme")


async def test_what_cannot_be_stored_is_refused_without_quoting_the_value(under):
    for keys, name, value, tenant, complaint in [
        (None, "shop", "sk-secret", "acme", "STEWARDRY_CREDENTIAL_KEYS is not set"),
        ("short", "shop", "sk-secret", "acme", "STEWARDRY_CREDENTIAL_KEYS should be keys of 32 bytes"),
        (OLD, "shop=sk-secret", "x", "acme", "name should be"),
        (OLD, "shop", "sk-secret", None, "needs a tenant, a user or both"),
        (OLD, "shop", "sk-secret", "", "tenant's name should be"),
        (OLD, "shop", " \n", "acme", "is empty"),
        (OLD, "shop", "sk-secret\0", "acme", "with no NUL"),
        (OLD, "shop", "sk-secret" * 10_000, "acme", "the limit is 65,536"),
    ]:
        with pytest.raises((InvalidInput, Unavailable), match=complaint) as raised:
            await under(keys).set(name, value, tenant=tenant)
        assert "sk-secret" not in str(raised.value)
