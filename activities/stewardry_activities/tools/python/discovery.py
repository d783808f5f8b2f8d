"""Finding the tools and the `@setup` function in a module, an object or a callable."""

import inspect
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from stewardry.callables import DECLARED, SETUP_MARK, TOOL_MARK, Declaration, layers, own_name
from stewardry.config.policy import ToolPolicy
from stewardry.config.python_values import name_of
from stewardry.errors import InvalidInput

Function = Callable[..., Any]


def tools_in(owner: object) -> list[tuple[Function, Declaration]]:
    """Return each tool, with what is declared of it. Raises `InvalidInput` if one that is marked cannot be had."""
    found = [(member, getattr(member, TOOL_MARK)) for member in _marked(owner, TOOL_MARK)]
    if isinstance(owner, ModuleType):
        _ensure_none_is_lost(owner, {declaration.name for _, declaration in found})
    elif isinstance(owner, type) and (
        methods := [name for name, raw in _members(owner, TOOL_MARK) if _needs_self(raw)]
    ):
        raise InvalidInput(f"is the class {owner.__name__}, and its tool {methods[0]} is a method; give an instance")
    if found:
        return found
    if isinstance(owner, ModuleType):
        raise InvalidInput("has no function marked with @tool")
    if isinstance(owner, type) or not callable(owner):
        raise InvalidInput(f"is {name_of(owner)}, which has no method marked with @tool; mark some, or list each one")
    marks = (mark for layer in layers(owner) if isinstance(mark := getattr(layer, TOOL_MARK, None), Declaration))
    return [(owner, next(marks, None) or Declaration(own_name(owner), ToolPolicy()))]


def setup_of(owner: object) -> Function | None:
    """Return the `@setup` function of a module or an object, or else of the module that defines it."""
    is_module, instance = isinstance(owner, ModuleType), getattr(owner, "__self__", owner)
    hooks = _marked(owner if is_module else instance, SETUP_MARK)
    if not hooks and not is_module and (module := inspect.getmodule(layers(owner)[-1] if callable(owner) else owner)):
        hooks = _marked(module, SETUP_MARK)
    if len(hooks) > 1:
        raise InvalidInput("has more than one @setup function; let one return all that the tools share")
    return next(iter(hooks), None)


def _marked(owner: object, mark: str) -> list[Function]:
    """The members that have a mark. Those of a module include the methods of the objects in it."""
    if not isinstance(owner, ModuleType):
        return list(_methods(owner, mark))
    found: list[Function] = []
    for member in list(vars(owner).values()):
        for each in [member] if _has(member, mark) else _methods(member, mark):
            found += [each] if each not in found else []
    return found


def _has(member: object, mark: str) -> bool:
    """Whether something is marked. It asks only a function, since a mock or a lazy proxy answers to any name."""
    if inspect.isroutine(member):
        return hasattr(getattr(member, "__func__", member), mark)
    return inspect.getattr_static(member, mark, None) is not None


def _members(kind: type, mark: str) -> Iterator[tuple[str, object]]:
    members = {name: raw for parent in reversed(kind.__mro__) for name, raw in vars(parent).items()}
    return ((name, raw) for name, raw in members.items() if _has(raw, mark))


def _methods(owner: object, mark: str) -> Iterator[Function]:
    is_class = isinstance(owner, type)
    for name, raw in _members(owner if isinstance(owner, type) else type(owner), mark):
        if not (is_class and _needs_self(raw)):
            yield getattr(owner, name)


def _needs_self(raw: object) -> bool:
    return hasattr(type(raw), "__get__") and not isinstance(raw, staticmethod | classmethod)


def _ensure_none_is_lost(module: ModuleType, found: set[str]) -> None:
    for name, owner in vars(module).get(DECLARED, {}).items():
        if name in found:
            continue
        if owner:
            raise InvalidInput(
                f"has the tool {name}, which is a method of {owner}, and no instance of that at its top level; make one"
            )
        raise InvalidInput(
            f"marks {name} with @tool, but has no such tool at its top level; assign what tool(…) returns to a name, "
            "and put @tool above any decorator that does not use functools.wraps"
        )
