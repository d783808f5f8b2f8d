"""Keys for the audit log, and changing it as the owner of its tables could."""

import base64
from contextlib import asynccontextmanager

import asyncpg

from stewardry import Client
from stewardry.audit.keys import SigningKeys

KEY, NEXT_KEY = (base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2))
PUBLIC, NEXT_PUBLIC = SigningKeys(f"{KEY},{NEXT_KEY}").public

RECHAIN = """
do $$ declare _each record; _hash bytea := decode(repeat('00', 32), 'hex'); begin
    for _each in select number, entry from audit_log order by number loop
        _hash := sha256(_hash || convert_to(_each.entry::text, 'UTF8'));
        update audit_log set hash = _hash where number = _each.number;
    end loop;
end $$;
"""
_TABLES = ("audit_log", "audit_unsealed", "audit_checkpoints", "writes", "items", "grants", "events")


def signing(rig, keys=KEY):
    """A client that has the audit keys, on the rig's connections."""
    settings = rig.settings.model_copy(update={"audit_keys": keys})
    return Client(settings, rig.client._database, rig.temporal)


async def entries(client, **filters):
    return (await client.audit.list(limit=200, **filters)).items[::-1]


class Owner:
    """Whoever has the database's credentials."""

    def __init__(self, connection):
        self._connection = connection

    async def run(self, statements, triggers=False):
        role = "origin" if triggers else "replica"
        await self._connection.execute(f"set session_replication_role = {role}; {statements}")

    async def back_up(self):
        await self.run("".join(f"create temp table old_{table} as table {table};" for table in _TABLES))

    async def restore(self):
        columns = """
            select string_agg(quote_ident(attname), ',') from pg_attribute
            where attrelid = $1::text::regclass and attnum > 0 and attgenerated = '' and not attisdropped
        """
        for table in _TABLES:
            names = await self._connection.fetchval(columns, table)
            copy = f"insert into {table} ({names}) overriding system value select {names} from old_{table}"
            await self.run(f"delete from {table}; {copy}")


@asynccontextmanager
async def owner(rig):
    connection = await asyncpg.connect(rig.settings.database_url, server_settings={"search_path": "stewardry"})
    try:
        yield Owner(connection)
    finally:
        await connection.close()
