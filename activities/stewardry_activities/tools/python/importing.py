"""Importing an agent's Python tools, so that each folder gets its own modules.

Each folder is on `sys.path`, where the first `conf.py` would hide all the others. So the code of every later folder is
given its own `__import__`, which loads a hidden module under a package that is named after the folder.
"""

import builtins
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from stewardry.errors import InvalidInput
from stewardry.records.values import Record, digest


class Code(Record):
    """The arguments of `import_tools`."""

    reference: str
    folder: Path


def import_tools(reference: str, folder: Path) -> ModuleType:
    """The module that `python: REFERENCE` means in an agent file in `folder`. Each is imported once."""
    is_file = reference.endswith(".py")
    path = (folder / reference).resolve()
    if is_file and not path.is_file():
        raise InvalidInput(f"names {reference}, but there is no such file in {folder.resolve()}")
    root = _FOLDERS.add(str(path.parent if is_file else folder.resolve()))
    try:
        return _import_file(path, root) if is_file else importlib.import_module(root.full_name(reference))
    except Exception as error:
        raise InvalidInput(f"cannot import {reference}: {located(error, root.path)}") from error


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


def located(error: Exception, root: str) -> str:
    """Describe an exception, with the last line of the user's own code that led to it."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).parent == Path(root)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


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
