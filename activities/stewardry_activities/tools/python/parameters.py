"""Who fills each parameter of a callable: the model, the runtime or the application."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from stewardry.callables import layers
from stewardry.config.python_values import name_of
from stewardry.tools import Inject, ToolContext
from stewardry_activities.tools.python.type_hints import hint_of

_DEEPEST = 20


@dataclass(frozen=True)
class Parameters:
    function: Callable[..., Any]
    taken: list[inspect.Parameter]
    """The model's, each with its type evaluated."""
    context: list[str]
    """Those that get the `ToolContext`."""
    injected: Mapping[str, "Parameters"]
    """Those that a dependency fills, each with that dependency's own."""
    positional: list[str]
    """Those that cannot be passed by name."""

    @classmethod
    def of(cls, function: Callable[..., Any], depth: int = 0) -> "Parameters":
        """Raises `TypeError` if the callable cannot be a tool, or below `depth` 0 a dependency."""
        if depth > _DEEPEST:
            raise TypeError(f"its dependency {name_of(function)} depends on itself")
        bound = {name for layer in layers(function) if isinstance(layer, partial) for name in layer.keywords}
        taken, context, injected, positional = [], [], {}, []
        for name, parameter in inspect.signature(function).parameters.items():
            if name in bound:
                continue
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                if depth:
                    continue
                raise TypeError(
                    f"every parameter must have a name of its own, and {parameter} has not. If that is a decorator's, "
                    "have it use functools.wraps"
                )
            hint, unknown = hint_of(function, parameter)
            marker = _marker(hint, parameter.default)
            if marker and marker.dependency is None:
                continue
            if marker and marker.dependency:
                injected[name] = cls.of(marker.dependency, depth + 1)
            elif _is_context(hint) or (name == "ctx" and parameter.annotation is parameter.empty):
                context.append(name)
            elif depth and parameter.default is parameter.empty:
                raise TypeError(f"its dependency {name_of(function)} takes {name}, which nothing gives it here")
            elif depth:
                _ensure_plain_default(function, parameter)
                continue
            elif unknown:
                raise TypeError(f"the type of {name} has {unknown[0]}, which is not defined at the top of its module")
            else:
                taken.append(parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hint))
            positional += [name] if parameter.kind is parameter.POSITIONAL_ONLY else []
        return cls(function, taken, context, injected, positional)

    @property
    def gets_context(self) -> bool:
        return bool(self.context) or any(dependency.gets_context for dependency in self.injected.values())

    def call(self, arguments: Mapping[str, Any]) -> Any:
        named = {name: value for name, value in arguments.items() if name not in self.positional}
        return self.function(*(arguments[name] for name in self.positional), **named)


def _marker(hint: Any, default: object) -> Inject | None:
    """How a parameter is marked as the application's, in its annotation or as its default."""
    kind, *notes = get_args(hint) if get_origin(hint) is Annotated else [hint]
    for note in (default, *notes):
        if isinstance(note, Inject):
            return note
        if _is_from_fastapi(note) and hasattr(note, "dependency"):
            return Inject(note.dependency or kind)
    return None


def _ensure_plain_default(function: Callable[..., Any], parameter: inspect.Parameter) -> None:
    if _is_from_fastapi(parameter.default):
        raise TypeError(f"its dependency {name_of(function)} takes {parameter.name} from a request, and there is none")


def _is_from_fastapi(value: object) -> bool:
    return type(value).__module__ == "fastapi.params"


def _is_context(hint: Any) -> bool:
    return (get_origin(hint) or hint) is ToolContext
