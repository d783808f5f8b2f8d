"""Running `stewardry`, and Temporal's own CLI, as a user would."""

import asyncio
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from stewardry.settings import Settings
from stewardry_workers.embedded.install import programs

ROOT = Path(__file__).parents[2]
STEWARDRY = str(Path(sys.executable).parent / "stewardry")


def temporal_cli():
    return str(programs(Settings().cache) / "temporal")


@dataclass
class Ran:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.out + self.err
        return self

    @property
    def json(self):
        return json.loads(self.ok().out)


async def execute(*command, env=None, cwd=None, typed=""):
    process = await asyncio.create_subprocess_exec(
        *command, env=os.environ | (env or {}), cwd=cwd, stdin=-1, stdout=-1, stderr=-1
    )
    try:
        out, err = await process.communicate(typed.encode())
    finally:
        if process.returncode is None:
            process.terminate()
    return Ran(process.returncode, out.decode(), err.decode())


async def stewardry(*arguments, **options):
    ran = await execute(STEWARDRY, *arguments, **options)
    assert "Traceback" not in ran.err, ran.err
    return ran
