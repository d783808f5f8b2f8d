"""Naming a Python object as `package.module:attribute`, or as `file.py:attribute`."""

import importlib
import re
import sys
import traceback
from importlib.machinery import PathFinder
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from stewardry.config.files import file_error
from stewardry.config.validation import suggest
from stewardry.errors import AgentFileError, InvalidInput

Wanted = TypeVar("Wanted")

_REFERENCE = re.compile(r".+\.py(:[\w.]*)?|\w+(\.\w+)*:[^\W\d][\w.]*")


def is_reference(path: Path) -> bool:
    """Whether the last part of a path names Python code. The parts before it are where that is looked for."""
    return bool(_REFERENCE.fullmatch(path.name)) and (path.suffix == ".py" or not path.exists())


def is_importable(path: Path) -> bool:
    """Whether a path is a reference to code that is there. A model's name, such as `qwen:latest`, has the same form."""
    top = re.split("[.:]", path.name)[0]
    places = [str(path.parent), str(Path.cwd()), *sys.path]
    return is_reference(path) and (top in sys.modules or PathFinder.find_spec(top, places) is not None)


def imported(path: Path, kind: type[Wanted]) -> Wanted:
    """Import the object that a reference names, from its folder or the working directory. Raises `AgentFileError`."""
    name, _, attribute = path.name.partition(":")
    root = path.parent.resolve()
    if name.endswith(".py"):
        if not (root / name).is_file():
            raise file_error(path, ["there is no such file"])
        root, name = in_package(root / name)
    sys.path[:0] = [folder for folder in dict.fromkeys(map(str, (root, Path.cwd()))) if folder not in sys.path]
    try:
        module = importlib.import_module(name)
    except AgentFileError as error:
        raise file_error(path, str(error).splitlines()) from None
    except Exception as error:
        raise file_error(path, [f"cannot be imported: {located(error, str(root))}"]) from error
    names = [name for name, value in vars(module).items() if isinstance(value, kind)]
    choices = f"those in it are {', '.join(names)}" if names else "it has none at its top level"
    try:
        found = member(module, attribute) if attribute else module
    except InvalidInput as error:
        raise file_error(path, [str(error)]) from None
    if not isinstance(found, kind):
        raise file_error(path, [f"should name an {kind.__name__} after a colon; {choices}"])
    return found


def member(module: ModuleType, attribute: str) -> object:
    """Return an attribute of a module, which may have dots. Raises `InvalidInput`."""
    try:
        return attrgetter(attribute)(module)
    except AttributeError as error:
        remedy = suggest(error.name or "", dir(error.obj))
        raise InvalidInput(f"names {attribute}, which is not there" + (f"; {remedy}" if remedy else "")) from None


def in_package(file: Path) -> tuple[Path, str]:
    """Return the folder that holds a file's topmost package, and the file's name as a module from there."""
    root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
    return root, ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def located(error: Exception, root: str) -> str:
    """Describe an exception, with the last line of the user's own code, under `root`, that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_own(Path(frame.filename), root)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def _is_own(file: Path, root: str) -> bool:
    return file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts
