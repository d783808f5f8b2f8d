import base64

import pytest

from harness.rig import Rig


@pytest.fixture
async def rig(database_settings, tmp_path):
    """A rig whose client, workers and commands can encrypt credentials."""
    keys = base64.b64encode(bytes(range(32))).decode()
    async with Rig(database_settings.model_copy(update={"credential_keys": keys}), tmp_path) as made:
        made.env["STEWARDRY_CREDENTIAL_KEYS"] = keys
        yield made
