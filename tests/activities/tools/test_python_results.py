"""What becomes of what a Python tool returns, with no servers."""

import itertools
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest
import sqlalchemy
import stripe
from pydantic import (
    BaseModel,
    ConfigDict,
)
from sqlalchemy import orm

from harness.python_tools import CONTEXT, runner_for
from stewardry import Pending, ToolResult
from stewardry_activities.act.results import shaped


def steps():
    yield "starting"
    return "deployed"


async def async_steps():
    yield "starting"
    yield "deployed"


async def later():
    return ["starting", "deployed"]


def returns_a_generator():
    return steps()


def returns_an_async_generator():
    return async_steps()


async def forgets_to_await():
    return later()


async def wraps_a_generator():
    return ToolResult(async_steps())


@pytest.mark.parametrize(
    "deploy", [steps, async_steps, returns_a_generator, returns_an_async_generator, forgets_to_await, wraps_a_generator]
)
async def test_a_generator_or_a_coroutine_is_run_to_its_end(deploy):
    settlement = await (await runner_for(deploy)).send({}, CONTEXT)

    assert (settlement.outcome, settlement.result.data) == ("landed", ["starting", "deployed"])


async def test_a_generator_that_ends_as_pending_has_not_landed_yet():
    def deploy():
        yield "starting"
        return Pending()

    assert (await (await runner_for(deploy)).send({}, CONTEXT)).outcome == "accepted"


def fails_halfway():
    yield "starting"
    raise ConnectionError


def holds_a_failing_generator():
    return {"log": fails_halfway()}


def holds_coroutines():
    return [later(), later]


def returns_a_context_manager():
    return contextmanager(steps)()


def never_ends():
    return itertools.count()


@pytest.mark.parametrize(
    "deploy", [fails_halfway, holds_a_failing_generator, holds_coroutines, returns_a_context_manager, never_ends]
)
async def test_a_write_that_did_not_run_to_its_end_has_not_landed(deploy):
    assert (await (await runner_for(deploy)).send({}, CONTEXT)).outcome == "unknown"


def sqlite_rows():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("select 'c1' as id, '1 Elm St' as street").fetchall()


def sqlalchemy_rows():
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as connection:
        return connection.execute(sqlalchemy.text("select 'c1' as id, '1 Elm St' as street")).all()


def stripe_customers():
    return [stripe.Customer.construct_from({"id": "c1", "address": {"line1": "1 Elm St"}}, "sk_test")]


@pytest.mark.parametrize("look", [sqlite_rows, sqlalchemy_rows, stripe_customers])
async def test_rows_and_the_objects_of_sdks_become_their_data(look):
    reader = await runner_for(look, "read", pick=["id"])

    assert shaped(reader.tool, (await reader.read({}, CONTEXT)).result).data == [{"id": "c1"}]


class Table(orm.DeclarativeBase): ...


class Customer(Table):
    __tablename__ = "customers"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

    def __repr__(self):
        return "Ann, 1 Elm St"


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str = ""


@dataclass
class Page:
    items: list


@pytest.mark.parametrize("value", [Customer(), {"found": [Customer()]}, Page([Customer()]), Open(of=Customer())])
async def test_a_read_whose_result_has_no_json_form_is_an_error_that_names_the_type(value):
    def look():
        return value

    result = (await (await runner_for(look, "read")).read({}, CONTEXT)).result

    assert (result.status, result.fault, result.data) == ("error", "tool", None)
    assert "the type Customer" in result.message


async def test_a_result_whose_keys_would_collide_is_an_error():
    def look():
        return {1: "paid", "1": "open"}

    assert "two keys" in (await (await runner_for(look, "read")).read({}, CONTEXT)).result.message


async def test_a_write_whose_result_has_no_json_form_has_landed_and_the_model_is_told_the_type():
    def create():
        return Customer()

    settlement = await (await runner_for(create)).send({}, CONTEXT)

    assert (settlement.outcome, settlement.result.status, settlement.result.data) == ("landed", "ok", None)
    assert "succeeded" in settlement.result.message
    assert "the type Customer" in settlement.result.message
