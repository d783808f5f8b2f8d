"""The programs and documents that come from npm."""

import asyncio
import shutil
from contextlib import asynccontextmanager

import pytest

from harness.commands import ROOT

FOLDER = ROOT / "tests/harness/typescript"
GITHUB = FOLDER / "node_modules/.cache/github/api.github.com.json"


def needs(*names):
    """Skip unless Node.js is here, and each of these is under `node_modules`."""
    return pytest.mark.skipif(
        not (shutil.which("node") and all((FOLDER / "node_modules" / name).exists() for name in names)),
        reason="needs Node.js, and `npm install --no-package-lock --prefix tests/harness/typescript`",
    )


@asynccontextmanager
async def server(script, *arguments):
    """Run a script that prints "port N" once it listens, and yield that port."""
    process = await asyncio.create_subprocess_exec("node", FOLDER / script, *arguments, stdout=asyncio.subprocess.PIPE)
    try:
        yield await anext(int(line[5:]) async for line in process.stdout if line[:5] == b"port ")
    finally:
        process.kill()
        await process.wait()
