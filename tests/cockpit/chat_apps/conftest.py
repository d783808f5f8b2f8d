import pytest

from harness.slack import Slack


@pytest.fixture
async def slack(monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):  # The SDK does not read NO_PROXY.
        monkeypatch.delenv(name, raising=False)
    async with Slack() as made:
        yield made
