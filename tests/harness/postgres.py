"""Postgres as people deploy it: with TLS, with a standby, or behind PgBouncer."""

import asyncio
import os
import shutil
import socket
import subprocess
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stewardry.settings import Settings
from stewardry_workers.embedded.install import programs
from stewardry_workers.embedded.postgres import Postgres


@contextmanager
def own_postgres(home, *, standby_of=None):
    binaries = programs(Settings().cache)
    home.mkdir(exist_ok=True)
    server = Postgres(home, binaries, throwaway=True)
    if standby_of:
        options = ("--checkpoint=fast", "--no-sync", "--write-recovery-conf", "--dbname", standby_of.url)
        subprocess.run([binaries / "pg_basebackup", *options, "--pgdata", server.process.folder], check=True)
        shutil.copy(standby_of.process.folder.with_name("postgres.password"), home)
        owner = standby_of.process.folder.stat()
        for path in (server.process.folder, *server.process.folder.rglob("*")):
            os.chown(path, owner.st_uid, owner.st_gid)
    server.start()
    try:
        server.process.wait_until(server.ready)
        yield server
    finally:
        server.process.stop()


def self_signed(file, algorithm=hashes.SHA256):
    """Write a key and its certificate for localhost into one file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + builder.sign(key, algorithm()).public_bytes(pem))
    file.chmod(0o600)
    os.chown(file, file.parent.stat().st_uid, file.parent.stat().st_gid)
    return file


@asynccontextmanager
async def pgbouncer(database_url, size=2, query_timeout=0):
    """Yield the URL of a PgBouncer in transaction mode."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, url = free.getsockname()[1], urlsplit(database_url)
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={url.port} user={url.username} password={url.password}\n"
            f"[pgbouncer]\nlisten_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_type=any\n"
            f"pool_mode=transaction\ndefault_pool_size={size}\nquery_timeout={query_timeout}\n"
        )
        as_user = ["-u", "nobody"] * (os.geteuid() == 0)
        pooler = await asyncio.create_subprocess_exec(program, *as_user, f"{folder}/pgbouncer.ini", stderr=-1)
        try:
            await pooler.stderr.readuntil(b"process up")
            yield f"postgresql://{url.username}@127.0.0.1:{port}{url.path}?pgbouncer=true"
        finally:
            pooler.kill()
            await pooler.wait()
