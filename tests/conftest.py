import os

import pytest
from hypothesis import settings

from harness.rig import Rig, migrated
from harness.warm_connections import kept_warm
from stewardry.testing import throwaway_servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own servers and keys must never be reached by a test.
for name in list(os.environ):
    if name.startswith(("OPENAI_", "TEMPORAL_", "STEWARDRY_")) and name != "STEWARDRY_CACHE":
        del os.environ[name]
os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # The tests start dozens of processes.


@pytest.fixture(scope="session")
def servers():
    with throwaway_servers() as addresses:
        yield addresses


@pytest.fixture(scope="session")
async def database_settings(servers):
    settings = await migrated(servers)
    async with kept_warm(settings.database_url):
        yield settings


@pytest.fixture
async def rig(database_settings, tmp_path):
    async with Rig(database_settings, tmp_path) as made:
        yield made
