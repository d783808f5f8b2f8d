"""A tool that is too large for the prompt is shown shortened, and is still validated whole."""

import json

import pytest

from stewardry import InvalidInput
from stewardry.records import schemas
from stewardry.records.values import as_text
from stewardry.testing import call
from stewardry_activities.models.tokens import tokens_in
from stewardry_activities.prompt.short_schemas import shortened

PROSE = "It is described at some length, as in a real document. " * 12


def fields(count, **more):
    return {f"field_{n}": {"type": "string", "description": PROSE} for n in range(count)} | more


def closed(properties, *required):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


ADDRESS = closed(fields(30, country={"enum": [f"C{n}" for n in range(250)]}), "country")
CARD, BANK = (closed({"kind": {"const": kind}, f"{kind}_id": {"type": "integer"}}, "kind") for kind in ("card", "bank"))
PAYMENT = closed(
    fields(
        10,
        amount={"type": "integer", "description": "In cents."},
        shipping={"anyOf": [closed(fields(30, address={"$ref": "#/$defs/address"})), {"enum": [""]}]},
        methods={"type": "array", "items": {"oneOf": [CARD, BANK]}},
        follows={"$ref": "#"},
    ),
    "amount",
) | {"$defs": {"address": ADDRESS}}
VALID = {
    "amount": 5,
    "shipping": {"address": {"country": "C249"}},
    "methods": [{"kind": "bank", "bank_id": 7}],
    "follows": {"amount": 1, "shipping": ""},
}


@pytest.mark.parametrize("tokens", [100, 150, 250, 400, 600, 1000, 2000, 4000, 8000, 16000])
def test_a_shortened_schema_fits_and_accepts_what_the_whole_one_does(tokens):
    short = shortened(PAYMENT, PAYMENT, tokens)

    schemas.validate(PAYMENT, VALID)
    schemas.validate(short, VALID)
    assert tokens / 8 < tokens_in(short) <= tokens
    assert (short["required"], short["properties"]["amount"]["type"]) == (["amount"], "integer")


def test_an_object_that_is_not_shown_names_its_keys_and_a_required_argument_keeps_its_description():
    shown = shortened(PAYMENT, PAYMENT, 400)["properties"]

    assert shown["methods"] == {"type": "array", "items": {}, "description": "Keys: kind, card_id, bank_id."}
    assert (shown["amount"]["description"], shown["field_0"]) == ("In cents.", {"type": "string"})


def test_of_more_arguments_than_fit_the_required_ones_are_shown_and_the_rest_are_counted():
    schema = closed(fields(500), "field_499")

    short = shortened(schema, schema, 500)

    assert "field_499" in short["properties"]
    assert short["description"] == f"{500 - len(short['properties'])} more keys are not shown."


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"shipping": {"adress": {}}}, r"^shipping: .*'adress'.*; the keys are field_0, .*address"),
        ({"shipping": {"address": {}}}, r'^shipping.address: "country" is a required property; the keys are field_0'),
        ({"methods": [{"kind": "bank", "bank_id": "x"}]}, r"^methods\[0\].bank_id: should be integer"),
    ],
)
def test_a_mistake_inside_a_union_is_named_where_it_is(arguments, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        schemas.validate(PAYMENT, {"amount": 1} | arguments)


def offered(request):
    return {tool["function"]["name"]: tool["function"] for tool in request.body["tools"]}


async def test_large_tools_fit_the_ceiling_and_the_model_reads_the_part_that_it_needs(rig):
    secret = PAYMENT | {"properties": PAYMENT["properties"] | {"account": {"type": "string"}}}
    rig.shop.schemas |= {f"pay_{n}": secret for n in range(5)} | {"get_small": closed(fields(3))}
    asking = [
        call("describe_tool", tool="pay_0", argument="shipping.address.country"),
        call("describe_tool", tool="pay_0", argument="account"),
        call("describe_tool", tool="pay_4"),
        call("pay_0", amount=5, shipping={"address": {"country": "C250"}}),
    ]
    risks = {"pay_*": {"risk": "write", "bind": {"account": "user.id"}}, "pay_4": {"withheld": True}}
    rig.model.script = [asking, "Done."]
    await rig.worker(rig.agent(risks=risks, context={"tokens": 12_000}))

    await (await rig.start(user={"id": "u1"})).completes()

    first, last = rig.model.requests
    tools = offered(first)
    assert tokens_in(first.body) < 6000 < tokens_in(PAYMENT)
    assert ("shortened" in tools["pay_0"]["description"], "describe_tool" in tools) == (True, True)
    assert (tools["get_small"]["parameters"], "shortened" in as_text(tools["get_small"])) == (closed(fields(3)), False)
    part, hidden, withheld, refused = last.results
    assert part["data"]["schema"] == ADDRESS["properties"]["country"]
    assert [each["code"] for each in (hidden, withheld, refused)] == ["invalid_arguments"] * 3
    assert (refused["message"].partition(":")[0], rig.shop.received) == ("shipping.address.country", [])


async def test_a_large_tool_that_fits_is_shown_whole(rig):
    rig.shop.schemas["get_large"] = closed(fields(40))

    await (await rig.run(["Done."])).completes()

    tools = offered(rig.model.requests[0])
    assert (json.dumps(tools["get_large"]["parameters"]), "describe_tool" in tools) == (
        json.dumps(closed(fields(40))),
        False,
    )
