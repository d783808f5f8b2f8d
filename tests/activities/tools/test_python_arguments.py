"""What a Python tool gets, and what its approver sees, with no servers."""

import json
from collections.abc import Iterable
from dataclasses import InitVar, dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    Base64Bytes,
    Base64Str,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    Json,
    SecretStr,
    computed_field,
    field_serializer,
)
from pydantic_core import core_schema
from typing_extensions import TypedDict

from harness.python_tools import CONTEXT, runner_for
from stewardry import InvalidInput
from stewardry.records import coercion
from stewardry.records.argument_defaults import with_defaults


async def passed(kind, text):
    """What an approver sees and what the tool gets, when a model writes this JSON for a parameter of this type."""
    got = []

    def take(value: kind):
        got.append(value)

    taker = await runner_for(take)
    shown = taker.accept(coercion.parse(f'{{"value": {text}}}', 1000))
    assert taker.final_arguments(shown) == shown
    await taker.send(shown, CONTEXT)
    return shown["value"], got[0]


class Patch(BaseModel):
    email: str | None = None
    phone: str | None = None
    newsletter: bool = True
    tags: list[str] = Field(default_factory=list)


async def test_what_a_call_leaves_out_of_a_model_stays_unset():
    shown, got = await passed(list[Patch], '[{"email": "a@example.com"}, {"phone": null, "newsletter": true}]')

    assert shown == [{"email": "a@example.com"}, {"phone": None, "newsletter": True}]
    assert [each.model_dump(exclude_unset=True) for each in got] == shown


async def test_policy_sees_every_default_of_a_python_tool():
    def update(changes: Patch, note: str | None = None, limit: int = None): ...  # noqa: RUF013

    updater = await runner_for(update)

    assert with_defaults(updater.tool, updater.accept({"changes": {}})) == {
        "changes": {"email": None, "phone": None, "newsletter": True, "tags": []},
        "note": None,
        "limit": None,
    }


async def test_a_default_that_a_factory_makes_anew_is_the_same_on_the_card_and_in_the_run():
    class Order(BaseModel):
        id: UUID = Field(default_factory=uuid4)
        day: date = Field(default_factory=date.today)

    shown, got = await passed(Order, "{}")

    assert shown == {"id": str(got.id), "day": str(got.day)}


async def test_a_default_that_is_secret_or_has_no_json_form_is_left_to_the_function():
    unset, token = object(), SecretStr("hunter2")

    def update(phone: str | None = unset, limit: int = None, key: SecretStr = token):  # noqa: RUF013
        return [phone is unset, limit, key.get_secret_value()]

    with pytest.warns(UserWarning, match="not JSON serializable"):
        updater = await runner_for(update)

    assert updater.accept({}) == {}
    assert (await updater.send({}, CONTEXT)).result.data == [True, None, "hunter2"]


Unset = Enum("Unset", {"TOKEN": "unset"})
KEEP = "keep as it is"


@dataclass
class Changes:
    phone: str | None = Unset.TOKEN


async def test_a_sentinel_that_could_pass_for_a_value_is_still_the_sentinel():
    def update(changes: Changes, phone: str | None = Unset.TOKEN, email: str = KEEP):
        return [changes.phone is Unset.TOKEN, phone is Unset.TOKEN, email is KEEP]

    updater = await runner_for(update)

    assert (await updater.send(updater.accept({"changes": {}}), CONTEXT)).result.data == [True, True, True]


async def test_a_default_from_a_constant_factory_or_an_excluded_field_stays_unset():
    class Update(BaseModel):
        note: str = Field(default_factory=str)
        fee: Decimal = Field(default_factory=lambda: Decimal("1.50"))
        token: UUID = Field(default_factory=uuid4, exclude=True)

    shown, got = await passed(Update, "{}")

    assert (shown, got.model_fields_set) == ({}, set())


@pytest.mark.parametrize(
    ("text", "shown", "got"),
    [
        ('"80.10"', "80.10", "80.10"),
        ("80.10", "80.10", "80.10"),
        ('"80.00"', "80.00", "80.00"),
        ("1.234567890123456789", "1.234567890123456789", "1.234567890123456789"),
        ("12345678901234567890123", "12345678901234567890123", "12345678901234567890123"),
        ('"0.00000010"', "0.00000010", "1.0E-7"),
        ('"80.1"', 80.1, "80.1"),
        ("80.0", 80, "80"),
    ],
)
async def test_a_decimal_keeps_its_digits_and_is_a_number_where_that_is_exact(text, shown, got):
    assert repr(await passed(Decimal, text)) == repr((shown, Decimal(got)))


class Login(BaseModel):
    password: SecretStr


class Transfer(BaseModel):
    source: str = Field(validation_alias="from", serialization_alias="origin")
    memo: str = Field("", exclude=True)

    @field_serializer("source")
    def last_digits(self, source):
        return source[-2:]


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str = ""


@dataclass
class Parcel:
    weight: int
    fragile: InitVar[bool] = False

    def __post_init__(self, fragile):
        self.care = fragile


Speed = Enum("Speed", {"SLOW": 1, "FAST": 2})


@pytest.mark.parametrize(
    ("kind", "text", "holds"),
    [
        (SecretStr, '"hunter2"', lambda got: got.get_secret_value() == "hunter2"),
        (list[Login], '[{"password": "a"}]', lambda got: got[0].password.get_secret_value() == "a"),
        (bytes, '"héllo"', lambda got: got == "héllo".encode()),
        (Base64Bytes, '"/wA="', lambda got: got == b"\xff\x00"),
        (Base64Str, '"aGk="', lambda got: got == "hi"),
        (Json[list[int]], '"[1, 2]"', lambda got: got == [1, 2]),
        (set[int], "[3, 1, 2]", lambda got: got == {1, 2, 3}),
        (Iterable[int], "[2, 1]", lambda got: list(got) == [2, 1]),
        (Speed, "2", lambda got: got is Speed.FAST),
        (int, "12345678901234567890123", lambda got: got == 12345678901234567890123),
        (datetime, '"2030-01-02T03:04:05+05:30"', lambda got: got.isoformat() == "2030-01-02T03:04:05+05:30"),
        (Transfer, '{"from": "DE89", "memo": "rent"}', lambda got: (got.source, got.memo) == ("DE89", "rent")),
        (Open, '{"colour": "red"}', lambda got: got.model_dump(exclude_unset=True) == {"colour": "red"}),
        (Parcel, '{"weight": 2, "fragile": true}', lambda got: got.care),
    ],
)
async def test_the_approver_sees_and_the_tool_gets_what_was_given(kind, text, holds):
    shown, got = await passed(kind, text)

    assert shown == coercion.parse(text, 1000)
    assert holds(got)


async def test_a_parameter_is_given_by_its_alias():
    def move(source: Annotated[str, Field(alias="from")]):
        return source

    mover = await runner_for(move)

    assert (await mover.send(mover.accept({"from": "a"}), CONTEXT)).result.data == "a"


class Address(TypedDict):
    street: str


class Total(BaseModel):
    cents: int

    @computed_field
    def euros(self) -> float:
        return self.cents / 100


@pytest.mark.parametrize(
    ("kind", "text", "complaint"),
    [
        (Patch, '{"phnoe": "1"}', "value.phnoe is not a known key; did you mean phone?"),
        (list[Address], '[{"street": "a"}, {"street": "b", "postcode": "1"}]', r"value\[1\].postcode is not a known"),
        (Login | Total, '{"cents": 1, "password": "a"}', "is not a known key"),
        (SecretStr, '"**********"', "the mask that is shown in place of a secret"),
        (float, "1.234567890123456789", "1.234567890123456789 would become 1.2345678901234567"),
        (float, "9007199254740993", "would become 9007199254740992"),
        (dict, '{"amount": 0.12345678901234567890}', "value.amount: should be number with no more digits"),
        (datetime, '"20300102"', "should start with a date"),
        (datetime, '"2030-01-02T03:04:05.123456789Z"', "keeps six digits"),
        (timedelta, '"P1M"', "no fixed length"),
        (dict[int, str], '{"1": "a", "01": "b"}', "two keys that mean the same"),
        (Annotated[int, AfterValidator(lambda euros: euros * 100)], "5", "validators change value each time"),
    ],
)
async def test_what_would_not_reach_the_tool_as_it_was_given_is_refused(kind, text, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        await passed(kind, text)


async def test_arguments_that_were_stored_with_all_their_defaults_are_still_final():
    cents = AfterValidator(lambda amount: amount.quantize(Decimal("0.01")))

    def pay(changes: Patch, total: Total, amount: Annotated[Decimal, cents], fee: Decimal = Decimal("0.10")): ...

    stored = {
        "changes": {"email": "a", "phone": None, "newsletter": True, "tags": []},
        "total": {"cents": 50, "euros": 0.5},
        "amount": 80.1,
        "fee": 0.1,
    }

    assert (await runner_for(pay)).final_arguments(stored) == stored


async def test_arguments_that_were_stored_as_pydantic_dumps_them_still_run():
    class Line(BaseModel):
        count: int = Field(validation_alias=AliasChoices("quantity", "count"))

    def order(line: Line): ...

    assert (await runner_for(order)).would_run_with({"line": {"count": 4}}) == {"line": {"count": 4}}


async def test_a_write_is_refused_if_a_default_that_it_relies_on_has_changed_since_its_task_began():
    class Today(Patch):
        newsletter: bool = False

    def before(changes: Patch): ...
    def after(changes: Today): ...

    changed = await runner_for(after, parameters=(await runner_for(before)).tool.parameters)

    with pytest.raises(InvalidInput, match=r"the default of changes\.newsletter is now false"):
        changed.final_arguments({"changes": {}})


class ObjectId:
    def __init__(self, digits):
        self.digits = digits


_AS_TEXT = core_schema.plain_serializer_function_ser_schema(lambda found: found.digits, when_used="json")
_FROM_TEXT = core_schema.no_info_plain_validator_function(
    ObjectId, json_schema_input_schema=core_schema.str_schema(), serialization=_AS_TEXT
)
Id = Annotated[ObjectId, GetPydanticSchema(lambda *_: _FROM_TEXT)]


class Document(BaseModel):
    id: Id
    total: Decimal = Decimal("1.5")


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (ZoneInfo, "Europe/Berlin"),
        (Id, "5f1"),
        (list[Document], [{"id": "5f1"}]),
        (set[Id], ["5f1"]),
        (dict[Id, int], {"5f1": 1}),
    ],
)
async def test_an_argument_of_a_type_with_its_own_parser_is_shown_as_it_was_given(kind, given):
    shown, _ = await passed(kind, json.dumps(given))

    assert shown == given


async def test_a_model_in_a_result_may_hold_a_type_that_only_it_can_write():
    class Found(BaseModel):
        documents: list[Document]

    def find():
        return Found(documents=[{"id": "5f1"}])

    settlement = await (await runner_for(find, "read")).send({}, CONTEXT)

    assert settlement.result.data == {"documents": [{"id": "5f1", "total": 1.5}]}
