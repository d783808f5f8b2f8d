"""Importing an agent's Python tools, so that each folder gets its own modules.

Each folder is on `sys.path`, where the first `conf.py` would hide all the others. So the code of every later folder is
given its own `__import__`, which loads a hidden module under a package that is named after the folder.
"""

import ast
import builtins
import importlib
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from stewardry.agent import Agent, load_agents
from stewardry.config import references
from stewardry.errors import InvalidInput
from stewardry.records.values import Record, digest

_IMPORTS = (ast.Import, ast.ImportFrom)


class Code(Record):
    """How any process can import the Python tools of one source."""

    reference: str
    """What `python:` says. With `place`, it is the `module:attribute` of an agent."""
    folder: Path
    place: tuple[str, int] | None = None
    """For an object that is listed in Python: the name of that agent, or of one below it, and the place in `tools`."""

    @classmethod
    def of(cls, agent: Agent, index: int) -> "Code | None":
        """None for an object that only this process has."""
        if index not in agent.objects:
            return cls(reference=agent.settings.tools[index].python or "", folder=agent.folder.resolve())
        path = agent.reference
        return cls(reference=path.name, folder=path.parent, place=(agent.name, index)) if path else None

    def imported(self) -> object:
        """The module, object or callable that holds the tools. Raises `InvalidInput`."""
        if self.place:
            name, index = self.place
            agents = load_agents([self.folder / self.reference])
            return next(agent for agent in agents if agent.name == name).objects[index]
        reference, _, attribute = self.reference.partition(":")
        module = import_tools(reference, self.folder)
        return references.member(module, attribute) if attribute else module


def import_tools(reference: str, folder: Path) -> ModuleType:
    """The module that `python: REFERENCE` means in an agent file in `folder`. Each is imported once."""
    is_file = reference.endswith(".py")
    path = (folder / reference).resolve()
    if is_file and not path.is_file():
        raise InvalidInput(f"names {reference}, but there is no such file in {folder.resolve()}")
    home, name = (path.parent, None) if is_file else (folder.resolve(), reference)
    try:
        if is_file and (package := _package_of(path)):
            home, name = package
        root = _FOLDERS.add(str(home))
        return importlib.import_module(root.full_name(name)) if name else _import_file(path, root)
    except Exception as error:
        raise InvalidInput(f"cannot import {reference}: {references.located(error, str(home))}") from error


def _package_of(file: Path) -> tuple[Path, str] | None:
    """For a file that must be imported as part of its package: the folder to import from, and its name there.

    It must if it imports from that package, or if the application has already imported it in that way.
    """
    root, name = references.in_package(file)
    imports = [node for node in ast.walk(ast.parse(file.read_bytes(), file)) if isinstance(node, _IMPORTS)]
    if root == file.parent:  # With no `__init__.py`, only a relative import shows that its folder is a package.
        levels = max((node.level for node in imports if isinstance(node, ast.ImportFrom)), default=0)
        root = file.parents[min(levels, len(file.parents) - 1)]
        name = ".".join(file.relative_to(root).with_suffix("").parts)
        return (root, name) if levels or _is_imported(name, file) else None
    top = name.partition(".")[0]
    return (root, name) if _is_imported(name, file) or any(_is_from(node, top) for node in imports) else None


def _is_imported(name: str, file: Path) -> bool:
    return Path(getattr(sys.modules.get(name), "__file__", None) or "").resolve() == file


def _is_from(node: ast.Import | ast.ImportFrom, package: str) -> bool:
    if isinstance(node, ast.ImportFrom):
        return bool(node.level) or (node.module or "").partition(".")[0] == package
    return any(alias.name.partition(".")[0] == package for alias in node.names)


def _import_file(path: Path, folder: "_Folder") -> ModuleType:
    # Two agents may each have a tools.py, so the name is made from the whole path.
    name = f"{path.stem}_{digest(str(path), length=8)}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path, loader=_Loader(name, str(path), folder))
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


class _Folder:
    def __init__(self, path: str, *, first: bool) -> None:
        self.path, self.first = path, first
        self._package = f"folder_{digest(path, length=8)}"
        self._hidden: dict[str, bool] = {}

    def full_name(self, name: str) -> str:
        """The name under which this folder's code gets the module that it calls `name`."""
        top = name.partition(".")[0]
        if top not in self._hidden:
            self._hidden[top] = self._is_hidden(top)
        if not self._hidden[top]:
            return name
        if self._package not in sys.modules:
            spec = ModuleSpec(self._package, None, is_package=True)
            spec.submodule_search_locations = [self.path]
            sys.modules[self._package] = importlib.util.module_from_spec(spec)
            _FOLDERS.owners[self._package] = self
        return f"{self._package}.{name}"

    def _is_hidden(self, top: str) -> bool:
        """Whether another tools folder's module of this name hides this folder's own.

        An installed module still comes first, so that a file named `stripe.py` can `import stripe`.
        """
        own = None if self.first else PathFinder.find_spec(top, [self.path])
        if own is None or not (own.origin or any(Path(self.path, top).rglob("*.py"))):
            return False
        usual = _folder_of(sys.modules[top].__spec__ if top in sys.modules else importlib.util.find_spec(top))
        if usual == self.path:
            _FOLDERS.owners[top] = self
        return usual != self.path and usual in _FOLDERS.by_path

    def import_(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        full = name if level else self.full_name(name)
        module = builtins.__import__(full, globals, locals, fromlist, level)
        if module is importlib:
            return self._importlib
        return module if fromlist or full == name else sys.modules[self.full_name(name.partition(".")[0])]

    @cached_property
    def _importlib(self) -> ModuleType:
        """`importlib` as this folder's code gets it. The real `import_module` does not go through `__import__`."""

        def import_module(name: str, package: str | None = None) -> ModuleType:
            return importlib.import_module(self.full_name(importlib.util.resolve_name(name, package)))

        module = ModuleType("importlib")
        vars(module).update(vars(importlib), import_module=import_module, __getattr__=partial(getattr, importlib))
        return module


def _folder_of(spec: ModuleSpec | None) -> str | None:
    place = spec and next(iter(spec.submodule_search_locations or [spec.origin or ""]))
    return str(Path(place).parent.resolve()) if place else None


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, folder: _Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def exec_module(self, module: ModuleType) -> None:
        if not self._folder.first:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._folder.import_}
        super().exec_module(module)


class _Folders:
    """The folders that tools were imported from. As a finder, it gives the modules in them their folder's loader."""

    def __init__(self) -> None:
        self.by_path: dict[str, _Folder] = {}
        self.owners: dict[str, _Folder] = {}
        """The folder that each top-level module belongs to, by the module's name."""

    def add(self, path: str) -> _Folder:
        if path not in sys.path:
            sys.path.append(path)
        if self.by_path and self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        return self.by_path.setdefault(path, _Folder(path, first=not self.by_path))

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        folder = self.owners.get(name.partition(".")[0])
        if path is None and (first := PathFinder.find_spec(name, list(self.by_path))) and first.origin:
            # A later folder's code may have put itself at the front of `sys.path`.
            spec = first if _folder_of(PathFinder.find_spec(name)) in self.by_path else None
        else:
            spec = PathFinder.find_spec(name, path) if folder else None
        if folder and spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, folder)
        return spec


_FOLDERS = _Folders()
