import pytest
from hypothesis import given
from hypothesis import strategies as st

from stewardry import InvalidInput
from stewardry.records import coercion, schemas
from stewardry.records.versions import Tool
from stewardry_activities.prompt.offers import Offer

SCHEMA = {
    "type": "object",
    "properties": {
        "count": {"type": "integer"},
        "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "id": {"type": "string"},
        "either": {"type": ["integer", "string"]},
        "urgent": {"type": "boolean"},
        "cabin": {"$ref": "#/$defs/Cabin"},
        "unit": {"enum": ["mW", "MW"]},
        "parts": {"type": "array", "items": {"$ref": "#"}},
    },
    "additionalProperties": False,
    "$defs": {"Cabin": {"type": "string", "enum": ["economy", "business", "first", "premium", "crew"]}},
}


def accepted(arguments):
    meant = coercion.coerce(arguments, SCHEMA)
    schemas.validate(SCHEMA, meant)
    return meant


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"count": " 5 ", "price": "19.90", "urgent": "True"}, {"count": 5, "price": 19.9, "urgent": True}),
        ({"cabin": " Business ", "unit": "MW "}, {"cabin": "business", "unit": "MW"}),
        ({"id": " 007 ", "either": "007"}, {"id": " 007 ", "either": "007"}),
        ({"count": None, "price": None}, {"price": None}),
        ({"parts": '```json\n[{"parts": [{"count": "2"}]}]\n```'}, {"parts": [{"parts": [{"count": 2}]}]}),
        ({"count": "123456789012345678901234567890"}, {"count": 123456789012345678901234567890}),
    ],
)
def test_what_is_certain_is_forgiven(written, meant):
    assert repr(accepted(written)) == repr(meant)


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ({"count": "007"}, 'count: should be integer, not "007"'),
        ({"count": "5.5"}, "count: should be integer"),
        ({"price": "1,000"}, 'price: should be number or null, not "1,000"'),
        ({"price": "0.12345678901234567890123"}, "price: should be number"),
        ({"urgent": "yes"}, "urgent: should be boolean"),
        ({"id": 7}, "id: should be string, not 7"),
        ({"unit": "mw"}, 'unit: should be "mW" or "MW"'),
        (
            {"parts": [{"cabin": "coach"}]},
            'parts[0].cabin: should be "economy" or "business" or "first" or "premium" or "crew"',
        ),
        ({"cuont": 1}, "the keys are count, price"),
    ],
)
def test_what_is_not_is_refused_with_the_field_and_what_it_may_be(written, complaint):
    with pytest.raises(InvalidInput) as error:
        accepted(written)

    assert complaint in str(error.value)


@given(st.text(st.sampled_from(' 0123456789.-"[]{}`\ntrueTRUE订')))
def test_text_is_never_altered(text):
    assert accepted({"id": text, "either": text}) == {"id": text, "either": text}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"a": "b', "not complete"),
        ("[" * 100_000, "nested too deeply"),
        ("[" * 70 + "]" * 70, "64 levels"),
        (" " * 200_001, "limit"),
    ],
    ids=["cut off", "bottomless", "deep", "long"],
)
def test_json_that_is_cut_off_or_past_a_limit_is_refused(text, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        coercion.parse(text, 200_000)


async def test_a_remote_ref_is_never_fetched(rig):
    remote = {"properties": {"a": {"$ref": f"{rig.shop.url}/schema.json"}}}
    rig.shop.status = 500

    with pytest.raises(InvalidInput, match="the schema cannot be used"):
        schemas.validate(remote, coercion.coerce({"a": "5"}, remote))
    assert rig.shop.turned_away == 0


def test_the_options_of_a_recursive_schema_do_not_multiply_with_depth():
    schema = {"anyOf": [{"properties": {"not": {"$ref": "#"}, "kind": {"const": kind}}} for kind in range(8)]}
    options = schemas.branches(schema, schema)

    assert len(schemas.inside(schemas.inside(options, "not", schema), "not", schema)) == 8


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"to": {"id": 1, "id": 2}}', "gives the key id twice"),
        (r'{"path": "a\u0000b"}', r"U\+0000"),
        (r'{"a\ud800": 1}', r"U\+D800"),
        ('{"amount": 1e999}', "1e999 is too large"),
    ],
)
def test_arguments_that_could_only_be_read_as_something_else_are_refused(text, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        coercion.parse(text, 1000, exact=True)


def test_a_number_that_a_float_would_round_keeps_its_digits_where_the_schema_has_a_way():
    written = coercion.parse('{"count": 9007199254740993.0, "either": 1.234567890123456789, "price": 2.50}', 1000)

    assert accepted(written) == {"count": 9007199254740993, "either": "1.234567890123456789", "price": 2.5}


ADDRESS = {"properties": {"street": {}, "zip": {}}}
SHIPMENT = {
    "properties": {
        "to": {"anyOf": [{"$ref": "#/$defs/Address"}, {"type": "null"}]},
        "stops": {"items": {"allOf": [ADDRESS, {"properties": {"day": {}}}]}},
        "labels": ADDRESS | {"additionalProperties": {}},
        "extra": {"type": "object"},
    },
    "$defs": {"Address": ADDRESS},
}


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        ({"to": {"postcode": "1"}}, "to.postcode is not a known key; the keys are street, zip"),
        ({"stops": [{"day": 1}, {"stret": "a"}]}, "stops[1].stret is not a known key; did you mean street?"),
    ],
)
def test_an_unknown_key_is_refused_at_any_depth(edit, complaint):
    with pytest.raises(InvalidInput) as error:
        schemas.refuse_unknown_keys(SHIPMENT, edit, unless_in={})

    assert str(error.value) == complaint


def test_a_key_is_not_unknown_where_the_schema_is_open_or_the_call_had_it():
    edit = {"labels": {"colour": "red"}, "extra": {"any": 1}, "stops": [{}, {"note": "b"}]}

    schemas.refuse_unknown_keys(SHIPMENT, edit, unless_in={"stops": [{"note": "a"}]})


@pytest.mark.parametrize(
    ("parameters", "kept"),
    [
        ({"type": "object"}, True),
        ({"properties": {"id": {}}}, True),
        ({"allOf": [{"properties": {"reason": {}}}], "unevaluatedProperties": False}, True),
        ({"properties": {"id": {}}, "additionalProperties": False}, False),
    ],
)
def test_a_reason_is_the_tools_own_unless_its_schema_rules_one_out(parameters, kept):
    offer = Offer(Tool(name="refund", description="", parameters=parameters, risk="high"), "reason_for_approver", "")

    assert offer.split({"reason": "damaged"}) == (({"reason": "damaged"}, None) if kept else ({}, "damaged"))
