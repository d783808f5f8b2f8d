"""Reading a person's message as the answer to a server's form."""

import pytest

from stewardry.errors import InvalidInput
from stewardry.records.continuations import ToolAnswer, ToolQuestion
from stewardry_activities.tools import forms

FISH = {"anyOf": [{"const": "fish-1", "title": "Tuna"}, {"const": "fish-2", "title": "Trout"}]}
FIELDS = {
    "name": {"type": "string"},
    "site": {"type": "string", "format": "uri"},
    "agree": {"type": "boolean"},
    "seats": {"type": "integer", "default": 1},
    "fish": {"type": "array", "items": FISH},
}


def form(*names):
    schema = {"type": "object", "properties": {name: FIELDS[name] for name in names}, "required": list(names[:1])}
    return ToolQuestion(id="q", key="q", message="Well?", form=schema)


LINK = ToolQuestion(id="q", key="q", message="Sign in.", url="https://bank.example@bänk.example/login")


@pytest.mark.parametrize(
    ("question", "text", "content"),
    [
        (form("name"), "007", {"name": "007"}),
        (form("name"), "no", {"name": "no"}),
        (form("agree"), "No.", {"agree": False}),
        (form("seats"), "seats: 3", {"seats": 3}),
        (form("fish"), "trout, fish-1", {"fish": ["fish-2", "fish-1"]}),
        (form("name", "seats"), '{"name": "Ana"}', {"name": "Ana", "seats": 1}),
        (
            form("name", "site"),
            "name: Ana; Bo\nsite: https://a.example",
            {"name": "Ana; Bo", "site": "https://a.example"},
        ),
        (form("seats", "name"), "ok", {"seats": 1}),
        (form(), "yes", {}),
        (LINK, "Done!", None),
    ],
)
def test_what_a_person_types_is_read_as_the_fields(question, text, content):
    assert forms.answer_from(question, text) == ToolAnswer(accepted=True, content=content)


@pytest.mark.parametrize(
    ("question", "text", "why"),
    [
        (form("seats"), "a few", "seats: should be integer"),
        (form("site"), "my blog", "site: "),
        (form("name", "agree"), "Ana", "should name each field"),
        (form("name", "agree"), "agree: yes", '"name" is a required'),
        (form("name", "agree"), "name: Ana; agre: yes", "did you mean agree"),
        (form("name", "agree"), "name: Ana; name: Bo", "a field twice"),
        (LINK, "What is this?", "should be done or /decline"),
    ],
)
def test_an_answer_that_does_not_fit_is_refused_with_the_reason(question, text, why):
    with pytest.raises(InvalidInput, match=why):
        forms.answer_from(question, text)


@pytest.mark.parametrize(("question", "text"), [(form("name"), "/decline"), (form(), "no"), (LINK, "no")])
def test_a_question_can_be_declined(question, text):
    assert forms.answer_from(question, text) == ToolAnswer(accepted=False)


def test_an_address_is_shown_whole_and_with_its_real_host():
    assert f"at xn--bnk-qla.example: {LINK.url}" in forms.text_of("pay", LINK)
