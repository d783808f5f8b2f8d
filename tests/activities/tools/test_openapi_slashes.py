"""A path parameter may hold slashes where that is allowed, and still cannot leave its operation."""

from contextlib import nullcontext

import pytest

from harness.apis import Recorded, write_document
from stewardry import InvalidInput

BRANCH = {"name": "branch", "in": "path", "required": True, "schema": {"type": "string"}}


def branches(folder, *, documented=True, **settings):
    parameters = [BRANCH | {"x-multi-segment": documented}]
    names = {"": "act", "/protection": "protect", "/protection/keys/{key}": "key"}
    paths = {
        f"/{{repo}}/branches/{{branch}}{ending}": {"delete": {"operationId": name, "parameters": parameters}}
        for ending, name in names.items()
    }
    write_document(folder, paths | {"/{repo}/issues": {"get": {}}, "/{repo}/branches/merged/all": {"get": {}}})
    return Recorded(folder, **settings)


@pytest.mark.parametrize(
    ("documented", "slashes", "expected"),
    [
        (True, {}, "fix/a%20b%3F/issues"),
        (False, {"branch": "keep"}, "fix/a%20b%3F/issues"),
        (False, {"a*.branch": "keep"}, "fix/a%20b%3F/issues"),
        (True, {"branch": "refuse", "act.branch": "encode"}, "fix%2Fa%20b%3F%2Fissues"),
    ],
)
async def test_slashes_are_sent_as_the_document_or_the_agent_file_says(tmp_path, documented, slashes, expected):
    api = branches(tmp_path, documented=documented, slashes=slashes)

    request = await api.request({"repo": "r", "branch": "fix/a b?/issues"})

    assert request.url.raw_path.decode() == f"/api/r/branches/{expected}"


@pytest.mark.parametrize(
    ("documented", "slashes", "arguments"),
    [
        (False, {}, {"branch": "a/b"}),
        (False, {"protect.branch": "keep"}, {"branch": "a/b"}),
        (True, {"branch": "refuse"}, {"branch": "a/b"}),
        (True, {}, {"repo": "a/b"}),
    ],
)
async def test_a_slash_is_refused_anywhere_else(tmp_path, documented, slashes, arguments):
    with pytest.raises(InvalidInput, match="hold a slash"):
        await branches(tmp_path, documented=documented, slashes=slashes).call({"repo": "r", "branch": "b"} | arguments)


@pytest.mark.parametrize("treatment", ["keep", "encode"])
async def test_no_value_climbs_out_of_its_path(tmp_path, treatment):
    api = branches(tmp_path, slashes={"branch": treatment})
    plain = ["", "..", "../a", "a/..", "a/./b", "a//b", "/a", "a/", "a/..;x/b", "a/.. /b", "a/..\\b"]

    for value in [*plain, "a/%2e%2e/b", "a/..%2Fb", "a/%252e%252e/b", "a%2fb", "a/%5Cb"]:
        with pytest.raises(InvalidInput, match="path may not"):
            await api.call({"repo": "r", "branch": value})


@pytest.mark.parametrize("treatment", ["keep", "encode"])
@pytest.mark.parametrize(
    "value", ["main/protection", "fix/a/Protection", "main/protection.json", "main/protection/keys/7", "merged/all"]
)
async def test_slashes_cannot_make_it_another_operation_even_one_that_is_not_chosen(tmp_path, treatment, value):
    api = branches(tmp_path, operations=["act"], slashes={"branch": treatment})

    with pytest.raises(InvalidInput, match="that of another operation"):
        await api.call({"repo": "r", "branch": value})


async def test_a_path_may_go_on_after_the_slashes(tmp_path):
    request = await branches(tmp_path).request({"repo": "r", "branch": "fix/a"}, "protect")

    assert request.url.path == "/api/r/branches/fix/a/protection"


@pytest.mark.parametrize(("key", "meant"), [("brnch", "branch"), ("acts.branch", "act.branch")])
def test_a_key_that_names_no_path_parameter_is_refused(tmp_path, key, meant):
    with pytest.raises(InvalidInput, match=rf"{key} under slashes.*did you mean {meant}\?"):
        branches(tmp_path, slashes={key: "keep"})


@pytest.mark.parametrize(("others", "sent"), [({}, "/api/r/files/"), ({"/{name}/files": {"get": {}}}, None)])
async def test_a_read_may_ask_for_the_top_of_a_tree_unless_that_is_another_operation(tmp_path, others, sent):
    act = {"operationId": "act", "parameters": [BRANCH | {"x-multi-segment": True}]}
    write_document(tmp_path, {"/{repo}/files/{branch}": {"get": act}} | others)

    with nullcontext() if sent else pytest.raises(InvalidInput, match="may not be empty"):
        assert (await Recorded(tmp_path).request({"repo": "r", "branch": ""})).url.path == sent
