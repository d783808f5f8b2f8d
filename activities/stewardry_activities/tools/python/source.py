"""Tools that are Python callables."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from stewardry.callables import Declaration
from stewardry.errors import InvalidInput
from stewardry.records.values import Json, JsonObject, clean
from stewardry.tools import Pending
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.tools.python import calling, discovery, docstrings
from stewardry_activities.tools.python.credentials import (
    always_read,
    ever_read,
    from_any_thread,
    needed_by_write,
    value_for_tool,
)
from stewardry_activities.tools.python.importing import Code
from stewardry_activities.tools.python.parameters import Parameters
from stewardry_activities.tools.python.setups import Setups
from stewardry_activities.tools.python.signature import Signature
from stewardry_activities.tools.source import Invocation, NoCredential
from stewardry_policies.tool_policy import ToolSpec


class _Function:
    """One tool."""

    def __init__(self, function: Callable[..., Any], declaration: Declaration) -> None:
        description, of_parameters = docstrings.described(function)
        self.parameters = Parameters.of(function)
        self.signature = Signature(self.parameters.taken, of_parameters)
        self.credentials = always_read(self.parameters)
        self.needed_by_write, self.ever_read = needed_by_write(self.parameters), ever_read(self.parameters)
        self.listed = ToolSpec(
            name=declaration.name,
            description=description,
            parameters=self.signature.schema,
            declared=declaration.policy,
            gets_key=self.parameters.gets_context,
            null_defaults=True,
        )


class PythonSource:
    def __init__(self, owner: object, setups: Setups, code: Code | None = None) -> None:
        """`owner` is a module or an object with `@tool` members, or one callable. Raises `InvalidInput`."""
        self.code = code
        """How another process can import the tools, if one can."""
        self._owner, self._setups = owner, setups
        self._functions: dict[str, _Function] = {}
        for member, declaration in discovery.tools_in(owner):
            self._add(member, declaration)
        self._hook = discovery.setup_of(owner)
        self._shared: object = None
        self.read_credential: Callable[[str], Awaitable[str]] | None = None
        """Set in a process of a tool's own, which asks its worker."""

    def _add(self, member: Callable[..., Any], declaration: Declaration) -> None:
        try:
            function = _Function(member, declaration)
        except Exception as error:
            cause = str(error).splitlines()[0]
            raise InvalidInput(f"has the tool {declaration.name}, whose signature cannot be used: {cause}") from error
        if self._functions.setdefault(declaration.name, function) is not function:
            raise InvalidInput(f"has two tools named {declaration.name}")

    async def list_tools(self) -> list[ToolSpec]:
        return [function.listed for function in self._functions.values()]

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        return self._functions[tool.name].signature.final_arguments(arguments)

    def credentials(self, name: str, *, writing: bool) -> list[str]:
        """The credentials without which a tool is not run."""
        return self._functions[name].needed_by_write if writing else self._functions[name].credentials

    def is_async(self, name: str) -> bool:
        function = self._functions[name].parameters.function
        return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)

    def is_full_dump(self, tool: ToolSpec, arguments: JsonObject) -> bool:
        """Whether the arguments equal Pydantic's dump of them once parsed. Journals hold calls in that form too."""
        return bool(clean(self._functions[tool.name].signature.parse(arguments)) == arguments)

    async def start(self) -> None:
        if self._hook:
            self._shared = await self._setups.shared(self._hook)

    async def connect(self, tool: str, credentials: CallCredentials, *, writing: bool) -> None:
        """A write has all that it names read now, since a lookup that fails once it has begun leaves it in doubt."""
        await credentials.read(self.credentials(tool, writing=writing))
        for name in self._functions[tool].ever_read if writing else ():
            with suppress(NoCredential):
                await credentials.read([name])

    async def call(self, invocation: Invocation) -> Json:
        tool = self._functions[invocation.tool]
        reading = from_any_thread(self.read_credential or partial(value_for_tool, invocation.credentials))
        invocation = replace(invocation, context=replace(invocation.context, shared=self._shared, credentials=reading))
        value = await calling.call(tool.parameters, tool.signature.parse(invocation.arguments), invocation)
        return Pending() if value is Pending else value

    async def close(self) -> None:
        """Do nothing: what its `@setup` opened may be shared, and is closed with `Setups`."""
