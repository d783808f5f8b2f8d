"""Approvals in chat apps. Each app is one file that implements `ChatApp`, and is listed here."""

import re
from collections.abc import Mapping
from importlib import import_module

from stewardry_cockpit.chat_apps.interface import ChatApp

_APPS = ("slack",)
"""Each is a module here, a key of a `notify` channel, and the prefix of its settings."""


def configured(environ: Mapping[str, str]) -> list[ChatApp]:
    """The apps that have a token set. The others' SDKs are not imported. Raises `InvalidInput` for a bad setting."""
    return [
        import_module(f"{__name__}.{app}").from_environment(environ)
        for app in _APPS
        if any(
            value and re.fullmatch(rf"STEWARDRY_{app.upper()}_(BOT|APP)_TOKEN", name) for name, value in environ.items()
        )
    ]
