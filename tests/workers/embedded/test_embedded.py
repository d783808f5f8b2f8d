import os
import socket
import stat
import subprocess
import sys

import asyncpg
import pytest

from harness import commands
from stewardry.settings import Settings
from stewardry_workers.embedded.servers import EmbeddedServers


def at(home):
    return EmbeddedServers(Settings(home=home), throwaway=True)


def processes(servers):
    return [server.process.running() for server in (servers.temporal, servers.postgres)]


@pytest.mark.slow
async def test_servers_are_private_shared_and_stopped_by_the_last_user_and_data_lasts(tmp_path):
    home = tmp_path / "a home, 中文"
    env = {"STEWARDRY_HOME": str(home)}
    servers = at(home)

    with servers as addresses:
        running = processes(servers)
        (await commands.stewardry("start", "refunds", "Wait for me", "--id", "t-1", env=env)).ok()
        assert processes(servers) == running
        listening = {c.laddr.ip for process in running for c in process.net_connections() if c.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        with pytest.raises(asyncpg.InvalidPasswordError):
            await asyncpg.connect(host="127.0.0.1", port=servers.postgres.process.port, user="stewardry", password="x")
        assert stat.S_IMODE((home / "addresses.json").stat().st_mode) == 0o600
        connection = await asyncpg.connect(addresses.database_url)
        await connection.execute("create extension vector")
        await connection.close()

    assert processes(servers) == [None, None]
    assert "database system is shut down" in (home / "postgres.log").read_text()
    with at(home) as addresses:
        assert [task["id"] for task in (await commands.stewardry("list", "--json", env=env)).json] == ["t-1"]
        describe = ["workflow", "describe", "-w", "t-1", "--address", addresses.temporal_address]
        (await commands.execute(commands.temporal_cli(), *describe)).ok()


def test_servers_left_by_a_killed_command_are_adopted_and_stopped_by_the_next(tmp_path):
    dies = (
        "import os; from stewardry.settings import Settings;"
        "from stewardry_workers.embedded.servers import EmbeddedServers as E;"
        "E(Settings(), throwaway=True).start(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", dies], env=os.environ | {"STEWARDRY_HOME": str(tmp_path)}, check=False)
    servers = at(tmp_path)
    orphans = processes(servers)

    with servers:
        assert processes(servers) == orphans

    assert all(orphans)
    assert processes(servers) == [None, None]


def test_a_recorded_pid_that_now_belongs_to_another_process_is_left_alone(tmp_path):
    (tmp_path / "postgres.json").write_text(f'{{"pid": {os.getpid()}, "port": 1}}')

    assert at(tmp_path).postgres.process.running() is None


async def test_half_a_configuration_is_refused():
    ran = await commands.stewardry("list", env={"TEMPORAL_ADDRESS": "127.0.0.1:1"})

    assert (ran.status, "STEWARDRY_DATABASE_URL is not" in ran.err) == (2, True)


async def test_a_server_that_cannot_be_reached_is_named(rig):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{unused.getsockname()[1]}"
        postgres = await commands.stewardry(
            "list", env={"STEWARDRY_DATABASE_URL": f"postgresql://u:secret@{nowhere}/d"}
        )
        temporal = await commands.stewardry("start", "a", "b", env=rig.env | {"TEMPORAL_ADDRESS": nowhere})

    assert (postgres.status, "Postgres cannot be used" in postgres.err, "secret" in postgres.err) == (1, True, False)
    assert (temporal.status, f"Temporal cannot be reached at {nowhere}" in temporal.err) == (1, True)


def test_a_server_whose_port_is_taken_as_it_starts_takes_another(tmp_path, monkeypatch):
    servers, thief = at(tmp_path), socket.socket()
    start = servers.temporal.process.start

    def robbed(command, *arguments, **options):
        def after_the_theft(port):
            thief.bind(("127.0.0.1", port))
            thief.listen()
            return command(port)

        monkeypatch.undo()
        start(after_the_theft, *arguments, **options)

    monkeypatch.setattr(servers.temporal.process, "start", robbed)

    with thief, servers as addresses:
        assert addresses.temporal_address != f"127.0.0.1:{thief.getsockname()[1]}"
        assert all(processes(servers))
