"""Whatever can be called is a tool, and what cannot be one is an error."""

import asyncio
import functools
import sys
import textwrap
import threading
from contextlib import asynccontextmanager
from typing import Annotated
from unittest.mock import MagicMock
from uuid import uuid4

import pytest
from fastapi import Depends, Header, HTTPException
from pydantic import Field
from typing_extensions import TypeAliasType

from harness.python_tools import CONTEXT, runner_for
from stewardry import Inject, InvalidInput, ToolContext, ToolError, tool
from stewardry.config.policy import Policy
from stewardry_activities.tools.python.importing import Code
from stewardry_activities.tools.python.setups import Setups
from stewardry_activities.tools.python.source import PythonSource
from stewardry_activities.tools.runner import ToolRunner
from stewardry_policies import tool_policy


class Books:
    """What the application has, and the model must never be asked for."""


class Billing:
    def __init__(self, currency):
        self.currency = currency

    @tool(risk="read")
    def marked(self, amount: int):
        return f"{amount} {self.currency}"

    def plain(self, amount: int):
        return f"{amount} {self.currency}"

    async def awaited(self, amount: int):
        return f"{amount} {self.currency}"


class PriceIn:
    def __call__(self, amount: int):
        return f"{amount} EUR"


def price(currency: str, amount: int):
    return f"{amount} {currency}"


@functools.lru_cache
@tool(risk="read")
def cached_outside(amount: int):
    return f"{amount} EUR"


@tool(risk="read")
@functools.lru_cache
def cached_inside(amount: int):
    return f"{amount} EUR"


def by_position(amount: int, /):
    return f"{amount} EUR"


def with_currency(function):
    @functools.wraps(function)
    def wrapper(*arguments, **named):
        return function("EUR", *arguments, **named)

    return wrapper


@with_currency
async def decorated(currency: Annotated[Books, Inject()], amount: int):
    return f"{amount} {currency}"


async def runners(owner, setups=None):
    source = PythonSource(owner, setups or Setups())
    await source.start()
    policy = Policy.model_validate({"tools": {"*": "read"}})
    return {each.name: ToolRunner(tool_policy.permit(each, policy), source, each) for each in await source.list_tools()}


async def data_of(runner, **arguments):
    return (await runner.send(runner.accept(arguments), CONTEXT)).result.data


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Write some files, and import what `python:` names. `APP` in them stands for a package's name."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    app = f"app_{uuid4().hex[:8]}"

    def write(text, reference="tools.py", **others):
        for name, content in {reference.partition(":")[0]: text, **others}.items():
            (path := tmp_path / name.replace("APP", app)).parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(content).replace("APP", app))
        return Code(reference=reference.replace("APP", app), folder=tmp_path).imported()

    return write


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("marked", Billing("EUR")),
        ("marked", Billing("EUR").marked),
        ("plain", Billing("EUR").plain),
        ("quote", tool(name="quote")(Billing("EUR").plain)),
        ("awaited", tool(risk="read")(Billing("EUR").awaited)),
        ("price", functools.partial(price, "EUR")),
        ("price", functools.partial(price, currency="EUR")),
        ("in_euros", tool(name="in_euros")(functools.partial(price, currency="EUR"))),
        ("cached_outside", cached_outside),
        ("cached_inside", cached_inside),
        ("price_in", PriceIn()),
        ("by_position", by_position),
        ("decorated", decorated),
    ],
)
async def test_a_callable_is_a_tool_that_takes_only_what_is_the_models_to_give(name, given):
    runner = (await runners(given))[name]

    assert (list(runner.listed.parameters["properties"]), await data_of(runner, amount=3)) == (["amount"], "3 EUR")


async def test_the_model_cannot_replace_what_a_partial_has_bound():
    (runner,) = (await runners(functools.partial(price, currency="EUR"))).values()

    with pytest.raises(InvalidInput, match="currency"):
        runner.accept({"amount": 3, "currency": "GBP"})


async def test_marking_a_function_again_leaves_its_first_mark():
    first = tool(name="first")(lambda: 1)
    second = tool(name="second")(first)

    assert [list(await runners(each)) for each in (first, second)] == [["first"], ["second"]]


async def test_a_module_gives_its_objects_methods_and_passes_over_mocks(module):
    tools = module("""
        from functools import cache, partial
        from unittest.mock import MagicMock
        from stewardry import tool

        class Billing:
            @tool(risk="read")
            def method(self): return "method"
            @tool(risk="read")
            @staticmethod
            def static(): return "static"
            @classmethod
            @tool(risk="read")
            def of_class(cls): return "of_class"
            def plain(self): return "plain"

        billing, mock = Billing(), MagicMock()
        again = billing.method
        plain = tool(risk="read")(billing.plain)
        bound = tool(risk="read", name="bound")(partial(lambda text: text, "bound"))

        @tool(risk="read")
        @cache
        def cached(): return "cached"
    """)

    found = {name: await data_of(runner) for name, runner in (await runners(tools)).items()}

    assert found == {name: name for name in ["method", "static", "of_class", "plain", "bound", "cached"]}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("class Billing:\n @tool\n def pay(self): ...", "pay, which is a method of Billing, and no instance"),
        ("@(lambda inner: lambda: inner())\n@tool\ndef pay(): ...", "marks pay with @tool, but has no such tool"),
        ("class Billing:\n def pay(self): ...\ntool(Billing().pay)", "assign what tool\\(…\\) returns to a name"),
        ("import io\n@tool\ndef pay(log: io.StringIO): ...", "a model cannot give log, .* mark it with Inject"),
        ("@tool\ndef pay(amount: 'Money'): ...", "the type of amount has Money, which is not defined"),
        ("from stewardry import ToolContext\n@tool\ndef pay(all: list[ToolContext]): ...", "is inside its type"),
        ("from fastapi import Header\n@tool\ndef pay(who: str = Header()): ...", "takes who from a request"),
        (
            "from typing import *\nfrom stewardry import *\n@tool\ndef pay(db: 'Annotated[int, Inject(local)]'): ...",
            "dependency of db is not defined",
        ),
        ("@tool\ndef pay(*amounts): ...", "every parameter must have a name of its own"),
    ],
)
async def test_what_cannot_be_a_tool_is_an_error_beside_one_that_can(module, text, said):
    tools = module(f"from stewardry import tool\n@tool\ndef fine(): ...\n{text}")

    with pytest.raises(InvalidInput, match=said):
        await runners(tools)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (Billing, "give an instance"),
        (Billing.plain, "take it from an instance"),
        (Books(), "no method marked"),
        (lambda: 1, "is a lambda"),
    ],
)
async def test_an_object_that_gives_no_tool_is_an_error(given, said):
    with pytest.raises(InvalidInput, match=said):
        await runners(given)


async def test_types_that_are_imported_only_for_checkers_work_and_need_not_exist_where_the_model_gives_none(module):
    tools = module(f"""
        {"from __future__ import annotations" * (sys.version_info < (3, 14))}
        from typing import TYPE_CHECKING, Annotated
        from stewardry import Inject, tool
        if TYPE_CHECKING:
            import datetime as dt
            from decimal import Decimal as Money
            from only_stubs import Slip, Session
            from stewardry import ToolContext

        @tool(risk="read")
        def pay(ctx: ToolContext, db: Annotated[Session[int], Inject(lambda: "")], amount: Money, on: dt.date) -> Slip:
            return [type(amount).__name__, on.year, ctx.task_id, db]
    """)

    assert await data_of((await runners(tools))["pay"], amount=1, on="2030-01-31") == ["Decimal", 2030, "t", ""]


@pytest.mark.parametrize(
    ("line", "others"),
    [
        ("from .rates import RATE", {"APP/__init__.py": ""}),
        ("from .rates import RATE", {}),
        ("from APP.rates import RATE", {"APP/__init__.py": ""}),
        ("from rates import RATE", {"APP/__init__.py": "raise SystemError"}),
    ],
)
async def test_a_file_in_a_package_imports_its_neighbours(module, line, others):
    text = f"{line}\nfrom stewardry import tool\n@tool\ndef rate(): return RATE"
    tools = module(text, "APP/tools.py", **{"APP/rates.py": "RATE = 7", **others})

    assert await data_of((await runners(tools))["rate"]) == 7


async def test_a_reference_names_one_object_and_tools_of_one_module_share_its_setup(module):
    text = """
        from stewardry import ToolContext, setup, tool
        made = []
        @setup
        def connect():
            made.append(1)
            return made
        def first(ctx: ToolContext): return ctx.shared
        def second(ctx: ToolContext): return ctx.shared
    """
    setups = Setups()
    first, second = [(await runners(module(text, f"tools.py:{name}"), setups))[name] for name in ("first", "second")]

    assert (await data_of(first), await data_of(second)) == ([1], [1])


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    amount: In cents.\n    note: Ignored.\n    ctx: Hidden.",
        "Parameters\n----------\namount : int\n    In cents.\nctx : ToolContext\n    Hidden.",
        ":param amount: In cents.\n:param ctx: Hidden.",
    ],
    ids=["google", "numpy", "sphinx"],
)
async def test_a_docstring_describes_the_parameters(section):
    def pay(ctx, amount: int, note: Annotated[str, Field(description="For the books.")]): ...

    pay.__doc__ = f"Pay the supplier.\n\nIt cannot be undone.\n\n{section}"
    listed = (await runner_for(pay)).listed

    assert listed.description == "Pay the supplier.\n\nIt cannot be undone."
    assert [each["description"] for each in listed.parameters["properties"].values()] == ["In cents.", "For the books."]


async def test_an_alias_is_the_arguments_name_and_a_tuple_has_items():
    def move(start: Annotated[tuple[int, str], Field(alias="from")]):
        return repr(start)

    runner = await runner_for(move)

    assert runner.listed.parameters["properties"]["from"]["items"] == {
        "anyOf": [{"type": "integer"}, {"type": "string"}]
    }
    assert await data_of(runner, **{"from": [1, "a"]}) == "(1, 'a')"


@pytest.mark.parametrize("marker", [Inject, Depends])
@pytest.mark.parametrize(("amount", "ending"), [(1, "commit"), (-1, "roll back")])
async def test_a_dependency_is_made_once_in_the_tools_thread_and_sees_how_it_ends(marker, amount, ending):
    log = []

    def session(ctx: ToolContext):
        try:
            yield [ctx.task_id, threading.get_ident()]
            log.append(("commit", threading.get_ident()))
        except ToolError:
            log.append(("roll back", threading.get_ident()))
            raise

    @asynccontextmanager
    async def repository(db=marker(session)):  # noqa: B008
        yield db

    def pay(amount: int, db: Annotated[Books, marker(session)], books=marker(repository)):  # noqa: B008
        log.append((db is books, db == ["t", threading.get_ident()], threading.get_ident()))
        if amount < 0:
            raise ToolError("No.")

    runner = await runner_for(pay)
    await runner.send({"amount": amount}, CONTEXT)

    assert (list(runner.listed.parameters["properties"]), runner.listed.gets_key) == (["amount"], True)
    assert log == [(True, True, log[0][2]), (ending, log[0][2])]


def unreachable():
    raise ConnectionError("the database is down")


def failing_to_commit():
    yield
    raise ConnectionError("the database is down")


def refusing_to_commit():
    yield
    raise ToolError("conflict", then="retry")


def hiding():
    try:
        yield
    except ConnectionError:
        return


@pytest.mark.parametrize(
    ("dependency", "error", "outcome"),
    [
        (refusing_to_commit, None, "unknown"),
        (unreachable, None, "unsent"),
        (failing_to_commit, None, "unknown"),
        (hiding, ConnectionError(), "unknown"),
    ],
)
async def test_a_write_whose_dependency_fails_is_in_doubt_only_if_it_ran(dependency, error, outcome):
    ran = MagicMock(side_effect=error, return_value=None)

    def pay(db: Annotated[Books, Inject(dependency)]):
        ran()

    settlement = await (await runner_for(pay)).send({}, CONTEXT)

    assert (settlement.outcome, ran.called) == (outcome, outcome != "unsent")


async def test_a_dependency_stays_open_while_a_tool_that_was_given_up_on_still_runs():
    started, release, closed = threading.Event(), threading.Event(), threading.Event()

    def session():
        yield
        closed.set()

    def look(db: Annotated[Books, Inject(session)]):
        started.set()
        release.wait()

    sending = asyncio.create_task((await runner_for(look, "read")).send({}, CONTEXT))
    await asyncio.to_thread(started.wait)
    sending.cancel()
    await asyncio.wait([sending])

    assert not closed.is_set()
    release.set()
    assert await asyncio.to_thread(closed.wait, 30)


async def test_a_dependency_that_needs_a_request_is_an_error():
    def current_user(token: str = Header()): ...

    def pay(user: Annotated[str, Depends(current_user)]): ...

    with pytest.raises(InvalidInput, match="current_user takes token from a request"):
        await runner_for(pay)


async def test_a_traceback_has_the_tools_frames_and_none_of_the_runtimes():
    def pay():
        return {}["rates"]

    settlement = await (await runner_for(pay)).send({}, CONTEXT)

    assert [line.rpartition(" ")[2] for line in settlement.traceback.splitlines() if "File " in line] == ["pay"]
    assert "Traceback" not in settlement.result.model_dump_json()


Anyone = Annotated[str, Depends(lambda: "anyone")]
Aliased = TypeAliasType("Aliased", Anyone)


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (Aliased, "anyone"),
        (Anyone | None, "anyone"),
        (Annotated[Aliased, Depends(lambda: "admin")], "admin"),
        (ToolContext | None, CONTEXT),
    ],
)
async def test_a_mark_counts_behind_an_alias_or_an_optional_and_the_last_one_wins(hint, given):
    def whoami(user: hint = None):
        return user == given

    runner = await runner_for(whoami)

    assert (runner.listed.parameters["properties"], await data_of(runner)) == ({}, True)


class OrderNotFound(Exception):
    pass


def forbidden():
    raise HTTPException(403, "not an admin")


@pytest.mark.parametrize(
    ("risk", "error", "outcome", "passing"),
    [
        ("read", HTTPException(404), "refused", False),
        ("write", HTTPException(404), "unknown", False),
        ("read", HTTPException(503), "unknown", True),
        ("read", OrderNotFound(), "unknown", False),
        ("read", ConnectionError(), "unknown", True),
    ],
)
async def test_an_exception_that_says_that_the_call_is_wrong_is_no_outage(risk, error, outcome, passing):
    def look():
        raise error

    settlement = await (await runner_for(look, risk)).send({}, CONTEXT)

    assert (settlement.outcome, settlement.passing) == (outcome, passing)


async def test_a_dependency_that_refuses_as_fastapis_do_tells_the_model():
    def pay(admin: Annotated[None, Depends(forbidden)]): ...

    settlement = await (await runner_for(pay)).send({}, CONTEXT)

    assert (settlement.outcome, settlement.result.code) == ("refused", "http_403")


async def test_a_docstrings_other_sections_stay():
    def total(order: str):
        """Add it up.

        Args:
            order: Its id.

        Returns:
            The total.
        """

    assert (await runner_for(total)).listed.description == "Add it up.\n\nReturns: The total."
