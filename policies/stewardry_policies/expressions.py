"""CEL, in which rules are written. It has no side effects, and every expression ends."""

import operator
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import cache, lru_cache

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from stewardry.values import Json, JsonObject, as_text, clean, cut

_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_TYPES = {
    **dict.fromkeys(["args", "user", "facts", "event"], _OBJECT),
    **dict.fromkeys(["phase", "tool"], cel.Type.STRING),
    "result": cel.Type.DYN,
    "now": cel.Type.TIMESTAMP,
}
_ARITHMETIC = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}
_MIXED = [[cel.Type.INT, cel.Type.DOUBLE], [cel.Type.DOUBLE, cel.Type.INT]]
_NOT_CEL = {"and": "&&", "or": "||", "not": "!", "=": "==", "len": "size", "True": "true", "False": "false"}
_NOT_CEL |= {"None": "null", "startswith": "startsWith", "endswith": "endsWith", "lower": "lowerAscii"}
_STRING = re.compile(r"""(["'])(?:\\.|(?!\1).)*\1""")


class Unevaluable(Exception):
    """An expression does not compile, or has no value for these variables."""


@cache
def _environment(variables: frozenset[str]) -> cel.Env:
    # JSON has one kind of number. In plain CEL, `args.amount + 0.5` would work for 80.5 and fail for 80.
    mixed = [
        cel.FunctionDecl(
            name, [cel.Overload(f"{name}{i}", cel.Type.DYN, pair, impl=function) for i, pair in enumerate(_MIXED)]
        )
        for name, function in _ARITHMETIC.items()
    ]
    cents = cel.FunctionDecl("cents", [cel.Overload("cents", cel.Type.INT, [cel.Type.DYN], impl=_cents)])
    extensions = [cel.CelExtension("numbers", [*mixed, cents]), ext_strings.ExtStrings()]
    return cel.NewEnv(variables={name: _TYPES[name] for name in variables}, extensions=extensions)


def _cents(amount: object) -> int:
    try:
        return round(Decimal(str(amount)) * 100)
    except (ArithmeticError, ValueError):
        raise ValueError("cents takes a number, or one written as a string") from None


@lru_cache(maxsize=4096)
def _compiled(source: str, variables: frozenset[str]) -> cel.Expression:
    try:
        return _environment(variables).compile(source)
    except RuntimeError as error:
        raise Unevaluable(_plain(str(error))) from None


def _plain(error: str) -> str:
    said = re.sub(r"^[A-Z_]+: (ERROR: )?| \(in container ''\)| \[[A-Z_]+\]$", "", error.splitlines()[0])
    said = re.sub(r"<input>:\d+:(\d+): (.*)", r"\2, at column \1", said)
    said = re.sub(r"No matching overloads found : _(\S+)_\((\w+), (\w+)\)", r"there is no \1 for \2 and \3", said)
    said = said.replace("Applying SELECT to non-message type", "it takes a field of something that is not an object")
    return cut(clean(said.replace("Key not found in map :", "there is no")), 300)


def fault(source: str, variables: Collection[str], *, condition: bool = False) -> str | None:
    """What is wrong with an expression, as far as can be told without values."""
    try:
        kind = _compiled(source, frozenset(variables)).return_type()
    except Unevaluable as error:
        known = f"; the variables here are {', '.join(variables)}" if "undeclared" in str(error) else ""
        bare = _STRING.sub("''", source)
        remedies = [f"; write {ours} for {word}" for word, ours in _NOT_CEL.items() if re.search(_token(word), bare)]
        return f"is not valid CEL: {error}{''.join(remedies) or known}"
    if condition and kind not in (cel.Type.BOOL, cel.Type.DYN):
        return f"should be true or false, and is of the type {kind.name().lower()}"
    return None


def _token(word: str) -> str:
    return r"(?<![=!<>])=(?!=)" if word == "=" else rf"\b{word}\b"


def literals(source: str, name: str) -> list[str]:
    """The strings, numbers and switches, as they are written, that an expression compares a name with."""
    literal = r"""'[^']*'|"[^"]*"|-?\d+(?:\.\d+)?\b|true\b|false\b"""
    return re.findall(rf"(?<![\w.]){re.escape(name)}\s*[=!]=\s*({literal})(?!\s*[.+])", source)


def fields(source: str, variable: str) -> dict[str, bool]:
    """The fields of a variable that an expression names, and whether it tests for each with `has` or `in`."""
    named = re.findall(rf"(?<![\w.]){variable}\.([A-Za-z_]\w*)\b(?!\()", _STRING.sub("''", source))
    named += re.findall(rf"""["'](\w+)["']\s+in\s+{variable}\b(?![.\[])""", source)
    tested = rf"""has\(\s*{variable}\.NAME\s*\)|["']NAME["']\s+in\s+{variable}\b"""
    return {name: bool(re.search(tested.replace("NAME", name), source)) for name in named}


def _evaluate(source: str, variables: Mapping[str, object]) -> object:
    data = {name: _within_64_bits(value) for name, value in variables.items() if name in source}
    value = _compiled(source, frozenset(variables)).eval(data=data)
    if value.type() == cel.Type.ERROR:
        raise Unevaluable(_plain(str(value.plain_value())))
    return value.plain_value()


def _within_64_bits(value: Json) -> Json:
    """One larger number would make all of its variable unreadable. As text it is still exact."""
    if isinstance(value, dict):
        return {key: _within_64_bits(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_within_64_bits(item) for item in value]
    return str(value) if isinstance(value, int) and not -(2**63) <= value < 2**63 else value


def value(source: str, variables: Mapping[str, object]) -> Json:
    """Raises `Unevaluable`."""
    return clean(_evaluate(source, variables))


def values(sources: Mapping[str, str], variables: Mapping[str, object]) -> JsonObject:
    return {name: value(source, variables) for name, source in sources.items()}


def holds(source: str, variables: Mapping[str, object]) -> bool:
    """Raises `Unevaluable`, also if the value is neither true nor false."""
    answer = _evaluate(source, variables)
    if not isinstance(answer, bool):
        raise Unevaluable(f"it gives {cut(as_text(clean(answer)), 60)}, which is neither true nor false")
    return answer
