"""Database URLs and roles work as they do with psql."""

import asyncio
import ssl
from contextlib import suppress
from urllib.parse import quote, urlsplit
from uuid import uuid4

import asyncpg
import pytest
from cryptography.hazmat.primitives import hashes

from harness.polling import eventually
from harness.postgres import own_postgres, self_signed
from stewardry import InvalidInput, Unavailable
from stewardry.store.database import Database
from stewardry_cli.runtime import apply_migrations
from stewardry_workers.embedded.throwaway import isolated

NEONS = "sslmode=require&channel_binding=require"


async def ask(url, question="select true"):
    async def asking(sql):
        return await (await sql.connection()).fetchval(question)

    database = await Database.connect(url, size=1)
    try:
        return await database.read(asking)
    finally:
        await database.close()


async def administer(url, *statements):
    connection = await asyncpg.connect(url)
    for statement in statements:
        await connection.execute(statement)
    await connection.close()


def as_role(url, role, password):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{role}:{quote(password, safe='')}@127.0.0.1:{parts.port}").geturl()


@pytest.mark.parametrize(
    "options",
    [
        "connect_timeout=3&channel_binding=prefer&gssencmode=disable&sslsni=1&client_encoding=LATIN1&sslcompression=0",
        "keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=9000",
        "connect_timeout=0&target_session_attrs=read-write&load_balance_hosts=random&sslcertmode=allow&sslmode=",
        "require_auth=scram-sha-256",
        "require_auth=!password,!md5&sslmode=disable",
        "host=unresolved.invalid&hostaddr=127.0.0.1",
    ],
)
async def test_libpqs_parameters_are_taken(servers, options):
    assert await ask(f"{servers.database_url}?{options}")


@pytest.mark.parametrize(
    ("options", "name"),
    [("fallback_application_name=a+b", "a+b"), ("options=-c%20application_name%3Dc", "c")],
)
async def test_settings_reach_the_server(servers, options, name):
    assert await ask(f"{servers.database_url}?{options}", "show application_name") == name


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ("connect_timeout=soon", InvalidInput, "connect_timeout should be a whole number"),
        ("channel_binding=required", InvalidInput, "channel_binding should be one of"),
        ("sslmode=strict", InvalidInput, "sslmode"),
        ("sslmode", InvalidInput, "key=value"),
        ("port=99999", InvalidInput, "should read"),
        ("gssencmode=require", InvalidInput, "gssencmode is not supported"),
        ("sslrootcert=system&sslmode=require", InvalidInput, "needs sslmode=verify-full"),
        ("sslmode=verify-ca&sslrootcert=missing.pem", InvalidInput, "certificate or key"),
        ("conect_timeout=3", Unavailable, "conect_timeout"),
        ("channel_binding=require", Unavailable, "needs TLS"),
        ("require_auth=md5", Unavailable, "require_auth rules out"),
        ("target_session_attrs=standby", Unavailable, "not standby"),
        ("password=wrong", Unavailable, "password authentication failed"),
        ("password=wrong&require_auth=scram-sha-256", Unavailable, "password authentication failed"),
    ],
)
async def test_what_cannot_be_honoured_is_named_and_the_password_is_not(servers, options, error, words):
    with pytest.raises(error, match=words) as raised:
        await ask(f"{servers.database_url}?{options}")

    assert urlsplit(servers.database_url).password not in str(raised.value)


async def test_a_scratch_database_is_used_though_the_query_names_another(servers):
    named = servers.model_copy(update={"database_url": f"{servers.database_url}?dbname=postgres&sslmode=disable"})

    scratch = await isolated(named)

    assert await ask(scratch.database_url, "select current_database()") == scratch.task_queue


async def test_a_role_that_owns_only_the_schema_migrates_and_one_without_it_is_told_what_to_run(servers):
    url, role = (await isolated(servers)).database_url, f"role_{uuid4().hex}"
    limited = as_role(url, role, "a#b?c")
    await administer(
        url,
        f"create role {role} login password 'a#b?c'",
        f"revoke temp on database {urlsplit(url).path[1:]} from public",
    )
    with pytest.raises(Unavailable, match="create schema stewardry authorization"):
        await apply_migrations(limited)

    await administer(url, f"create schema stewardry authorization {role}")

    assert "0001_journal" in await apply_migrations(limited)


@pytest.fixture(scope="module")
async def with_tls(tmp_path_factory):
    with own_postgres(tmp_path_factory.mktemp("tls")) as server:
        server.certificate = self_signed(server.process.folder / "server.crt", hashes.SHA384)
        rules = server.process.folder / "pg_hba.conf"
        rules.write_text(f"host all trusted all trust\nhost all plain all password\n{rules.read_text()}")
        roles = (f"create role {role} login password 'pw'" for role in ("trusted", "plain"))
        settings = ("alter system set ssl = on", "alter system set ssl_key_file = 'server.crt'")
        await administer(server.url, *roles, *settings, "select pg_reload_conf()")
        await eventually(lambda: ask(server.url, "select ssl from pg_stat_ssl where pid = pg_backend_pid()"))
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("password", ["plain", "\u2168\u00a0é\u00ad", "\u2168\u0007"])
@pytest.mark.parametrize("negotiation", ["postgres", "direct"])
async def test_channel_binding_works_with_a_certificate_that_nobody_vouches_for(with_tls, password, negotiation):
    role = f"role_{uuid4().hex}"
    await administer(with_tls.url, f"create role {role} login password '{password}'")

    url = f"{as_role(with_tls.url, role, password)}?{NEONS}&sslnegotiation={negotiation}"

    assert await ask(url, "select current_user") == role


@pytest.mark.slow
@pytest.mark.parametrize(("role", "words"), [("trusted", "no proof"), ("plain", "does not offer SCRAM")])
async def test_channel_binding_refuses_a_server_that_would_do_without(with_tls, role, words):
    url = as_role(with_tls.url, role, "pw")
    assert await ask(url)

    with pytest.raises(Unavailable, match=words):
        await ask(f"{url}?{NEONS}")


@pytest.mark.slow
async def test_channel_binding_fails_through_a_proxy_that_has_a_certificate_of_its_own(with_tls, tmp_path):
    inward, outward = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=with_tls.certificate)
    inward.load_cert_chain(self_signed(tmp_path / "proxy.pem"))
    outward.set_alpn_protocols(["postgresql"])

    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def serve(from_client, to_client):
        from_server, to_server = await asyncio.open_connection(
            "127.0.0.1", with_tls.process.port, ssl=outward, server_hostname="localhost"
        )
        await asyncio.gather(carry(from_client, to_server), carry(from_server, to_client))

    async with await asyncio.start_server(serve, "127.0.0.1", ssl=inward) as proxy:
        url = f"{with_tls.url}?port={proxy.sockets[0].getsockname()[1]}&sslmode=require&sslnegotiation=direct"
        assert await ask(url)

        with pytest.raises(Unavailable, match="channel binding check failed"):
            await ask(f"{url}&channel_binding=require")


@pytest.mark.slow
async def test_the_systems_authorities_verify_the_server_and_its_name(with_tls, monkeypatch):
    url = f"{with_tls.url}?sslrootcert=system"
    with pytest.raises(Unavailable, match="certificate verify failed"):
        await ask(f"{url}&host=localhost")

    monkeypatch.setenv("SSL_CERT_FILE", str(with_tls.certificate))

    assert await ask(f"{url}&host=localhost")
    with pytest.raises(Unavailable, match="mismatch"):
        await ask(url)
