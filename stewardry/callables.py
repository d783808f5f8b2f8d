"""The marks that `@tool` and `@setup` leave, and seeing through a callable to the function behind it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic.alias_generators import to_snake

from stewardry.config.policy import ToolPolicy
from stewardry.errors import InvalidInput

TOOL_MARK = "__stewardry_tool__"
SETUP_MARK = "__stewardry_setup__"
DECLARED = "__stewardry_declared__"
"""A module's global with the name of each tool that it has marked, and the class whose method that is, if any."""
_MOST_LAYERS = 100


@dataclass(frozen=True)
class Declaration:
    """What `@tool` says about a callable."""

    name: str
    policy: ToolPolicy


def layers(function: Callable[..., Any]) -> list[Any]:
    """A callable, and then what it calls in turn: through partials, decorators, methods and `__call__`."""
    found: list[Any] = [function]
    while len(found) < _MOST_LAYERS:
        if isinstance(outer := found[-1], partial):
            found.append(outer.func)
        elif inspect.ismethod(outer):
            found.append(outer.__func__)
        elif hasattr(outer, "__wrapped__"):
            found.append(outer.__wrapped__)
        elif inspect.isfunction(call := type(outer).__call__):
            found.append(call)
        else:
            break
    return found


def own_name(function: Callable[..., Any]) -> str:
    """The name of a tool that is given none: its function's, or else its class's. Raises `InvalidInput`."""
    for layer in layers(function):
        name = getattr(layer, "__name__", None)
        if name == "<lambda>":
            raise InvalidInput("is a lambda, which has no name; give it one with tool(name=…)")
        if name == "__call__":
            return to_snake(layer.__qualname__.split(".")[-2])
        if isinstance(name, str):
            return name
    return to_snake(type(function).__name__)
