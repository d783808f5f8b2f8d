"""Evaluating annotations that are written as text, also where a name is imported only under `TYPE_CHECKING`."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, get_type_hints

from stewardry.callables import layers


class _Unknown(type):
    """Stands for a name that cannot be had, whatever is done with it in an annotation."""

    def __getitem__(cls, item: object) -> "_Unknown":
        return cls

    def __getattr__(cls, name: str) -> "_Unknown":
        if name.startswith("_"):
            raise AttributeError(name)
        return cls


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A callable's signature, with any annotation that cannot be evaluated yet left for `hint_of`."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def hint_of(function: Callable[..., Any], parameter: inspect.Parameter) -> tuple[Any, list[str]]:
    """Return a parameter's type, `Any` if it has none, and the names in it that cannot be had."""
    if parameter.annotation is parameter.empty:
        return Any, []
    inner = layers(function)[-1]
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    found: dict[str, Any] = {}
    unknown: list[str] = []
    while True:
        try:
            return get_type_hints(holder, getattr(inner, "__globals__", {}), found, include_extras=True)[
                "hint"
            ], unknown
        except NameError as error:
            if not error.name or error.name in found:
                raise
            found |= _imported_for_checkers(inner, error.name)
            if error.name not in found:
                unknown.append(error.name)
                found[error.name] = _Unknown(error.name, (), {})


def _imported_for_checkers(function: Any, name: str) -> dict[str, Any]:
    """Run the import that gives a name under `if TYPE_CHECKING`. The module has loaded, so no circle is in the way."""
    with suppress(OSError, TypeError, ImportError):
        source, _ = inspect.findsource(function)
        for statement in _guarded_imports(ast.parse("".join(source))):
            for alias in [each for each in statement.names if (each.asname or each.name.partition(".")[0]) == name]:
                statement.names, namespace = [alias], dict(function.__globals__)
                exec(compile(ast.Module([statement], []), inspect.getfile(function), "exec"), namespace)
                return {name: namespace[name]}
    return {}


def _guarded_imports(module: ast.Module) -> Iterator[ast.Import | ast.ImportFrom]:
    for block in module.body:
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            yield from (node for node in ast.walk(block) if isinstance(node, ast.Import | ast.ImportFrom))
