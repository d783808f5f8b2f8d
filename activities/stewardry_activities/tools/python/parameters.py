"""Who fills each parameter of a callable: the model, the runtime or the application."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from stewardry.callables import layers
from stewardry.config.python_values import name_of
from stewardry.tools import Inject, ToolContext
from stewardry_activities.tools.python.type_hints import hint_of, signature_of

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
        for name, parameter in signature_of(function).parameters.items():
            if name in bound:
                continue
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                if depth:
                    continue
                raise TypeError(
                    f"every parameter must have a name of its own, and {parameter} has not. If that is a decorator's, "
                    "have it use functools.wraps"
                )
            if name in ("self", "cls") and parameter.annotation is parameter.empty:
                raise TypeError(f"it takes {name}, so it is a method; take it from an instance, and not from the class")
            hint, unknown = hint_of(function, parameter)
            marker = _marker(hint, parameter.default)
            if marker and getattr(marker.dependency, "__name__", None) in unknown:
                raise TypeError(f"the dependency of {name} is not defined at the top of its module")
            if marker and marker.dependency is None:
                continue
            if marker and marker.dependency:
                injected[name] = cls.of(marker.dependency, depth + 1)
            elif _is_context(hint) or (name == "ctx" and parameter.annotation is parameter.empty):
                context.append(name)
            elif _is_from_a_request(hint, parameter.default) or (depth and _is_from_fastapi(parameter.default)):
                raise TypeError(f"{name_of(function)} takes {name} from a request, and there is none")
            elif any(map(_is_not_the_models, _parts(hint))):
                raise TypeError(f"what marks {name} as the application's is inside its type, and must be on the whole")
            elif depth and parameter.default is parameter.empty:
                raise TypeError(f"its dependency {name_of(function)} takes {name}, which nothing gives it here")
            elif depth:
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
    """How a parameter is marked as the application's. Of several marks the last counts, as in FastAPI."""
    kind, notes = _unwrapped(hint)
    for note in (default, *reversed(notes)):
        if isinstance(note, Inject):
            return note
        if _is_from_fastapi(note) and hasattr(note, "dependency"):
            return Inject(note.dependency or kind)
    return None


def _unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """A type without its aliases, `Annotated` and `| None`; and its annotations, the innermost first."""
    notes: list[Any] = []
    for _ in range(_DEEPEST):
        origin, parts = get_origin(hint), [part for part in get_args(hint) if part is not NoneType]
        if origin is Annotated:
            hint, notes = hint.__origin__, [*hint.__metadata__, *notes]
        elif origin in (Union, UnionType) and len(parts) == 1:
            hint = parts[0]
        elif _is_alias(origin or hint):
            hint = (origin or hint).__value__
        else:
            break
    return hint, notes


def _parts(hint: Any, aliases: tuple[Any, ...] = ()) -> Iterator[Any]:
    """A type, and every type and annotation inside it."""
    yield hint
    if _is_alias(alias := get_origin(hint) or hint) and alias not in aliases:
        yield from _parts(alias.__value__, (*aliases, alias))
    for part in get_args(hint):
        yield from _parts(part, aliases)


def _is_alias(hint: Any) -> bool:
    return type(hint).__name__ == "TypeAliasType"  # That of `typing`, or of `typing_extensions`.


def _is_not_the_models(part: Any) -> bool:
    is_marker = isinstance(part, Inject) or (_is_from_fastapi(part) and hasattr(part, "dependency"))
    return is_marker or (get_origin(part) or part) is ToolContext


def _is_from_a_request(hint: Any, default: object) -> bool:
    """Whether FastAPI would take it from a request's headers or cookies, which say who is calling."""
    return any(
        _is_from_fastapi(part) and type(part).__name__ in ("Header", "Cookie") for part in (default, *_parts(hint))
    )


def _is_from_fastapi(value: object) -> bool:
    return type(value).__module__ == "fastapi.params"


def _is_context(hint: Any) -> bool:
    kind, _ = _unwrapped(hint)
    return (get_origin(kind) or kind) is ToolContext
