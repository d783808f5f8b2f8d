"""A tool's docstring, as its description and those of its parameters."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from docstring_parser import DocstringMeta, DocstringParam, ParseError, parse

from stewardry.callables import layers


def described(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """Return the docstring without its section on parameters, and what that says of each by name."""
    own = (layer for layer in layers(function) if not isinstance(layer, partial) or "__doc__" in vars(layer))
    text = next(filter(None, map(inspect.getdoc, own)), "")
    with suppress(ParseError):
        parsed = parse(text)
        if parameters := {each.arg_name: each.description or "" for each in parsed.params}:
            others = [_section(each) for each in parsed.meta if not isinstance(each, DocstringParam)]
            return "\n\n".join(filter(None, [(parsed.description or "").strip(), *others])), parameters
    return text, {}


def _section(section: DocstringMeta) -> str:
    """Such as `Returns: The total.`, or `Raises: KeyError: If there is none.`"""
    said = [getattr(section, "type_name", None), getattr(section, "snippet", None), section.description]
    return ": ".join(filter(None, [section.args[0].capitalize(), *said]))
