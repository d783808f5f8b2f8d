from typing import Literal

import pytest
from pydantic import BaseModel

from stewardry.records.argument_defaults import defaults_for, with_defaults
from stewardry.records.versions import Tool


class Card(BaseModel):
    kind: Literal["card"]
    fee: int = 3


class Wire(BaseModel):
    kind: Literal["wire"]
    fee: int = 25


class Payments(BaseModel):
    first: Card | Wire | None = None
    others: list[Card | Wire] = []
    by_name: dict[str, Wire] = {}


def tool(parameters, **terms):
    return Tool(name="pay", description="", parameters=parameters, risk="high", **terms)


PAY = tool(Payments.model_json_schema())
GIVEN = {
    "first": {"kind": "wire"},
    "others": [{"kind": "card", "fee": 0}, {"kind": "card"}],
    "by_name": {"ann": {"kind": "wire"}},
}


def test_defaults_are_found_in_lists_in_mappings_and_in_the_choice_of_a_union_that_fits():
    assert defaults_for(PAY, GIVEN) == {
        "first": {"fee": 25},
        "others": [{}, {"fee": 3}],
        "by_name": {"ann": {"fee": 25}},
    }


def test_defaults_never_replace_what_was_given():
    assert with_defaults(PAY, GIVEN)["others"] == [{"kind": "card", "fee": 0}, {"kind": "card", "fee": 3}]


def test_an_argument_whose_default_is_null_stays_absent():
    assert with_defaults(PAY, {}) == {"others": [], "by_name": {}}


def test_the_key_argument_has_no_default_since_the_runtime_fills_it():
    assert defaults_for(tool({"properties": {"key": {"default": ""}}}, key_argument="key"), {}) == {}


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"properties": [], "anyOf": 3}, {"properties": {"a": True}}])
def test_a_schema_that_is_circular_or_odd_has_no_defaults(schema):
    assert with_defaults(tool(schema), {"a": [{}]}) == {"a": [{}]}
