"""`ctx.credential`: reading one for a tool, and knowing beforehand which a tool will ask for."""

import ast
import asyncio
import inspect
import re
import textwrap
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future

from stewardry.callables import layers
from stewardry.tools import MissingCredential, ToolError
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.tools.python.parameters import Parameters
from stewardry_activities.tools.source import NoCredential, Unsent

_METHODS = ("credential", "credential_sync")
_ALWAYS_RUN = (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return, ast.With, ast.AsyncWith, ast.withitem, ast.keyword)
_MAY_NOT_RUN = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_CATCHES_MISSING = re.compile(r"\b(MissingCredential|ToolError|Exception|BaseException)\b")


class UnavailableCredential(ToolError):
    """A credential cannot be read for the moment."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="unavailable", then="retry")


async def value_for_tool(credentials: CallCredentials, name: str) -> str:
    """Raises `MissingCredential`, or in an outage `UnavailableCredential`."""
    try:
        return (await credentials.read([name])).found[0].secret.value
    except NoCredential as error:
        raise MissingCredential(str(error)) from None
    except Unsent as error:
        raise UnavailableCredential(str(error)) from None


def from_any_thread(read: Callable[[str], Awaitable[str]]) -> Callable[[str], Future[str]]:
    """Make what a `ToolContext` reads credentials with. The reading itself is done on the running event loop."""
    loop = asyncio.get_running_loop()

    async def reading(name: str) -> str:
        return await read(name)

    return lambda name: asyncio.run_coroutine_threadsafe(reading(name), loop)


def always_read(tool: Parameters) -> list[str]:
    """The credentials that a tool or its dependencies ask for by a literal name, whatever its arguments are."""
    return _names(tool, _certain)


def needed_by_write(tool: Parameters) -> list[str]:
    """Those that it asks for by a literal name in any branch, and cannot do without."""
    return _names(tool, _needed)


def ever_read(tool: Parameters) -> list[str]:
    """All that it asks for by a literal name."""
    return _names(tool, lambda body: (node for statement in body for node in ast.walk(statement)))


def _names(tool: Parameters, among: Callable[[Sequence[ast.AST]], Iterator[ast.AST]]) -> list[str]:
    names = [name for dependency in tool.injected.values() for name in _names(dependency, among)]
    if tool.context:
        calls = (node for node in among(_body(layers(tool.function)[-1])) if isinstance(node, ast.Call))
        names += filter(None, (_name_asked(call, tool.context) for call in calls))
    return list(dict.fromkeys(names))


def _name_asked(call: ast.Call, contexts: Sequence[str]) -> str | None:
    match call:
        case ast.Call(ast.Attribute(ast.Name(context), method), [ast.Constant(str(name))]) | ast.Call(
            ast.Attribute(ast.Name(context), method), [], [ast.keyword("name", ast.Constant(str(name)))]
        ):
            return name if context in contexts and method in _METHODS else None
    return None


def _body(function: Callable[..., object]) -> list[ast.stmt]:
    """A function's statements. It has none if its source is not at hand."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return []
    return definition.body if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef) else []


def _copes(node: ast.AST) -> bool:
    """Whether a statement catches `MissingCredential`."""
    match node:
        case ast.Try(handlers=handlers) | ast.TryStar(handlers=handlers):
            return any(each.type is None or _CATCHES_MISSING.search(ast.unparse(each.type)) for each in handlers)
        case ast.With(items):
            return any("suppress(" in text and _CATCHES_MISSING.search(text) for text in map(ast.unparse, items))
    return False


def _needed(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes from which a `MissingCredential` would end the call."""
    for node in nodes:
        yield node
        caught = getattr(node, "body", []) if _copes(node) else []
        yield from _needed([child for child in ast.iter_child_nodes(node) if child not in caught])


def _certain(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in every call that does not raise."""
    for node in nodes:
        if isinstance(node, (*_ALWAYS_RUN, ast.expr)) and not isinstance(node, _MAY_NOT_RUN) and not _copes(node):
            yield node
            yield from _certain(list(ast.iter_child_nodes(node)))
        if any(isinstance(inner, ast.Return) for inner in ast.walk(node)):
            return
