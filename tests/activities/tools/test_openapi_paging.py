"""A `Link` header reaches the model as the arguments for the next page."""

import httpx2
import pytest

from harness.apis import URL, one_operation
from stewardry.records.large_values import LARGE

TYPES = {"page": "integer", "q": "string", "before": "string", "after": "string", "key": "string"}
PARAMETERS = [
    *({"name": name, "in": "query", "schema": {"type": kind}} for name, kind in TYPES.items()),
    {"name": "ids", "in": "query", "explode": False, "schema": {"type": "array", "items": {"type": "integer"}}},
    {"name": "at", "in": "query", "style": "deepObject", "schema": {"properties": {"n": {"type": "integer"}}}},
]


async def result(folder, link, arguments=None, data=(1, 2), risk="read"):
    settings = {"query": {"key": "very-secret"}}
    api = one_operation(folder, "/lists/{part}", "get", settings, parameters=PARAMETERS)
    api.answers = [httpx2.Response(200, json=data, headers={"Link": link})]
    return (await api.call({"part": "a"} | (arguments or {}), risk=risk)).result


@pytest.mark.parametrize(
    ("link", "arguments", "told"),
    [
        (f'<{URL}/lists/a?page=1>; rel="prev", <{URL}/lists/a?q=a+b&page=3>; rel="next"', {"q": "a b"}, '{"page": 3}'),
        ("</api/by-id/7?page=2&key=very-secret&signature=s>; rel=next", {}, '{"page": 2}'),
        ('<?after=Y3%3D%3D>; title="a, b; rel=prev"; REL="last next"', {}, '{"after": "Y3=="}'),
        ("<?after=007>; rel=next", {"before": "x"}, '{"after": "007"}, without before'),
        ("<?ids=1,2>; rel=next", {}, '{"ids": [1, 2]}'),
        ("<?at%5Bn%5D=2>; rel=next", {"at": {"n": 1}}, '{"at": {"n": 2}}'),
        ("<b%20c>; rel=next", {}, '{"part": "b c"}'),
    ],
)
async def test_the_next_page_is_told_as_arguments_and_the_data_keeps_its_shape(tmp_path, link, arguments, told):
    got = await result(tmp_path, link, arguments)

    expected = f"There is a next page. Call this tool again with {told}, and the rest as before."
    assert (got.data, got.suggestion) == ([1, 2], expected)


@pytest.mark.parametrize("link", ["<?cursor=very-secret>; rel=next", "<http://[>; rel=next"])
async def test_a_next_page_that_no_argument_reaches_is_still_mentioned(tmp_path, link):
    told = (await result(tmp_path, link)).suggestion

    assert told == "There is a next page, but this tool has no argument that leads to it."


@pytest.mark.parametrize("link", ["", '<?page=1>; rel="prev"', '<?page=2>; title="rel=next"', "next"])
async def test_the_last_page_has_no_hint(tmp_path, link):
    assert (await result(tmp_path, link)).suggestion is None


async def test_a_write_is_not_said_to_be_worth_repeating(tmp_path):
    assert (await result(tmp_path, "<?page=2>; rel=next", risk="write")).suggestion is None


async def test_a_large_page_has_its_hint_too(tmp_path):
    got = await result(tmp_path, "<?page=2>; rel=next", data=["x" * LARGE])

    assert (len(got.data[0]), '{"page": 2}' in got.suggestion) == (LARGE, True)
