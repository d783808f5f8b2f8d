"""The programs and documents that come from npm."""

import shutil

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
