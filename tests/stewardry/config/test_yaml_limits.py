from pathlib import Path

import pytest

from stewardry import AgentFileError
from stewardry.config.files import parse_yaml

MERGES = "a0: &a0 {k: v}\n" + "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 40))
LISTS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        pytest.param(MERGES, "more than 100,000 values at line 16", id="merges"),
        pytest.param(LISTS, "more than 100,000 values at line 17", id="lists"),
        pytest.param(f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 1001}]", "10,000,000 characters", id="a long string"),
        pytest.param("a: &a {<<: *a}", "line 1 has an alias to itself", id="a circle"),
        pytest.param("# !\na: " + "[" * 500_000, "nested more than 64", id="nesting"),
    ],
)
def test_a_small_file_that_stands_for_a_huge_one_is_refused_before_it_is_built(text, complaint):
    with pytest.raises(AgentFileError, match=complaint):
        parse_yaml(Path("set.yaml"), text)


def test_anchors_and_merges_are_written_out():
    text = "a: &a {risk: high, roles: &r [finance]}\nb: {<<: *a, risk: write}\nc: *r"

    document = parse_yaml(Path("set.yaml"), text)

    assert (document["b"], document["c"]) == ({"risk": "write", "roles": ["finance"]}, ["finance"])
