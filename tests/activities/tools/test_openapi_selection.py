"""An agent file chooses among a document's operations."""

import pytest

from harness.apis import Recorded, write_document
from stewardry import InvalidInput

TAGS = {"issues/list": ["issues"], "issues/delete": ["issues"], "repos/get": ["repos", "core"], "meta": []}


def api(folder, more=None, **settings):
    paths = {f"/{name}": {"get": {"operationId": name, "tags": tags}} for name, tags in TAGS.items()}
    write_document(folder, paths | (more or {}))
    return Recorded(folder, **settings)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"operations": ["meta", "issues/*"]}, ["issues/list", "issues/delete", "meta"]),
        ({"tags": ["core"]}, ["repos/get"]),
        ({"tags": ["issues"], "operations": ["meta"], "exclude": ["*/delete"]}, ["issues/list", "meta"]),
        ({"exclude": ["issues/*"]}, ["repos/get", "meta"]),
    ],
)
async def test_operations_are_chosen_by_name_pattern_and_tag(tmp_path, settings, expected):
    assert list(await api(tmp_path, **settings).listed()) == expected


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"operations": ["repos/gte"]}, r"repos/gte under operations, .* did you mean repos/get\?"),
        ({"operations": ["isseus/*"]}, r"did you mean issues/\*\?"),
        ({"operations": ["zzz"]}, "the operations are issues/list, "),
        ({"exclude": ["issues/delet"]}, r"under exclude, .* did you mean issues/delete\?"),
        ({"tags": ["Repos", "zzz"]}, r"did you mean repos\? It also has zzz .* the tags are issues, repos, core"),
        ({"tags": ["issues"], "exclude": ["issues/*"]}, "has no tools, since exclude"),
    ],
)
def test_a_choice_that_matches_nothing_is_refused(tmp_path, settings, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        api(tmp_path, **settings)


def test_an_operation_that_is_not_chosen_is_not_read(tmp_path):
    broken = {"/broken": {"get": {"parameters": 5}, "trace": {}}}

    assert api(tmp_path, broken, operations=["meta"]).source.left_out == []
    with pytest.raises(InvalidInput, match="GET /broken"):
        api(tmp_path, broken)
