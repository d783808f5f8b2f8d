import re
import sys
from uuid import uuid4

import pytest

from stewardry_activities.tools.python.importing import import_tools


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports the same files from three folders. `conf` and `lib` get names that no other test has used."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    unique = uuid4().hex

    def named(text):
        return re.sub(r"\b(conf|lib)", rf"\g<1>{unique}", text)

    def load(reference, files):
        modules = []
        for folder in "abc":
            for name, text in files.items():
                path = tmp_path / folder / named(name).replace("FOLDER", folder)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(named(text).replace("FOLDER", folder))
            modules.append(import_tools(named(reference), tmp_path / folder))
        return modules

    return load


CONF = {"conf.py": "NAME = 'FOLDER'"}
PACKAGE = {"lib/names.py": "from conf import NAME"}


@pytest.mark.parametrize(
    ("source", "others"),
    [
        ("import conf\ndef name(): return conf.NAME", {}),
        ("def name():\n from conf import NAME\n return NAME", {}),
        ("import lib_FOLDER as own\ndef name(): return own.NAME", {"lib_FOLDER.py": "from conf import NAME"}),
        ("import lib.names\ndef name(): return lib.names.NAME", PACKAGE),
        ("from lib import NAME\ndef name(): return NAME", PACKAGE | {"lib/__init__.py": "from .names import NAME"}),
        ("import importlib.util\ndef name(): return importlib.import_module('conf').NAME", {}),
        ("from importlib import import_module as by\ndef name(): return by('.names', 'lib').NAME", PACKAGE),
    ],
    ids=[
        "at the top",
        "in a function",
        "through another module",
        "a namespace package",
        "a package",
        "by its name",
        "by a relative name",
    ],
)
def test_each_folder_gets_its_own_module_of_a_name_that_they_share(load, source, others):
    modules = load("tools.py", CONF | others | {"tools.py": source})

    assert [module.name() for module in reversed(modules)] == ["c", "b", "a"]


def test_a_folder_that_puts_itself_first_on_the_path_does_not_take_anothers_module(load):
    source = """
import os, sys
if "FOLDER" != "a":
    sys.path.insert(0, os.path.dirname(__file__))
    import conf
def name():
    import conf
    return conf.NAME
"""

    assert [module.name() for module in load("tools.py", CONF | {"tools.py": source})] == ["a", "b", "c"]


def test_tools_that_are_named_as_a_module_come_from_their_own_folder(load):
    assert [module.NAME for module in load("lib.names", CONF | PACKAGE)] == ["a", "b", "c"]


def test_a_file_that_is_named_like_an_installed_module_can_import_it(load):
    modules = load("decimal.py", {"decimal.py": "from decimal import Decimal\nONE = Decimal(1)"})

    assert [module.ONE for module in modules] == [1, 1, 1]
